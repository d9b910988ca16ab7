"""Quanvolution as a torch layer."""

import copy
import json
import math
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qpkg.quantum import differentiable, engine, patches
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.gates import BASIC, PART, TIED, Gate
from qpkg.quantum.layer import window_of, with_circuit
from qpkg.quantum.patches import Size

QNODE_FORMAT = "qpkg.qnode"
_with_angles = lru_cache(maxsize=32)(Circuit.with_angles)  # a frozen layer asks at every call


class Quanv2d(nn.Module):
    """A quanvolution from (N, C, H, W) to (N, C·outputs, down, across), with gradients.

    Output channel ``c * outputs + i`` is output i on input channel c. With ``in_channels``, a patch
    holds every channel, and the result is (N, outputs, down, across).

    Parameters
    ----------
    circuit : Circuit or QNode
        The ``state_dict`` holds the whole of a ``Circuit``, so it loads into any layer with as
        many qubits. Of a QNode it holds the weights, and refuses to load into another circuit.
    trainable : bool, optional
        Whether the weights train. By default a QNode's do, and a ``Circuit``'s ``angles`` do not.
    weight_shapes : dict, optional
        The shape of each of the QNode's other arguments, as for ``qml.qnn.TorchLayer``. Each
        becomes a parameter of that name.
    init_method : callable or dict, optional
        As for ``TorchLayer``: a function of ``torch.nn.init``, or a function or a tensor for each
        name. By default weights are uniform in [0, 2π].
    kernel_size, stride, padding, in_channels, wrap
        As in :func:`quanvolve`.
    """

    angles: Tensor

    def __init__(
        self,
        circuit: Any,
        trainable: bool | None = None,
        *,
        kernel_size: Size | None = None,
        weight_shapes: Mapping[str, Any] | None = None,
        in_channels: int | None = None,
        stride: Size | None = None,
        padding: Size | str = 0,
        init_method: Any = None,
        wrap: bool = False,
    ) -> None:
        super().__init__()
        self.window = window_of(circuit, kernel_size, stride, padding, in_channels)
        self.qnode = None if isinstance(circuit, Circuit) else circuit
        self.trainable = self.qnode is not None if trainable is None else trainable
        self.wrap = wrap
        if self.qnode is not None:
            from qpkg.quantum import qnodes

            qnodes.check(circuit, weight_shapes or {})
            weights = {n: _initial(n, s, init_method) for n, s in (weight_shapes or {}).items()}
        elif weight_shapes or init_method:
            raise ValueError("weight_shapes and init_method are for a QNode; a Circuit has angles")
        else:
            self._set_layout(circuit)
            weights = {"angles": torch.tensor(circuit.angles, dtype=torch.float32)}
        self._names = tuple(weights)
        for name, value in weights.items():
            if self.trainable:
                self.register_parameter(name, nn.Parameter(value))
            else:
                self.register_buffer(name, value)

    @property
    def kernel_size(self) -> Any:
        """One number if the kernel is square, and otherwise a pair."""
        return _short(self.window.kernel)

    @property
    def stride(self) -> Any:
        return _short(self.window.stride)

    @property
    def circuit(self) -> Circuit:
        """The ``Circuit`` with its present angles."""
        if self.qnode is not None:
            raise AttributeError("this layer runs a QNode, not a Circuit")
        return _with_angles(self._layout, tuple(self.angles.tolist()))

    @property
    def qnode_weights(self) -> dict[str, Tensor]:
        """The weights by name, as in ``TorchLayer``."""
        return {name: getattr(self, name) for name in self._names}

    @property
    def engine(self) -> str:
        """Whether compiled terms, a state vector or PennyLane computes the outputs, and why."""
        return "compiled terms" if self.qnode is None else str(self.plan())

    def plan(self) -> Any:
        """Trace the QNode as it is now."""
        from qpkg.quantum.qnodes import Plan

        return Plan(self.qnode, self.window.n_pixels, self.qnode_weights)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            raise ValueError(f"expected shape (N, C, H, W) or (C, H, W), not {tuple(x.shape)}")
        if x.is_complex():
            raise TypeError(f"expected real numbers, not {x.dtype}")
        double = x.dtype == torch.float64
        images, batch = self.window.split(x if double else x.float())
        if self.qnode is not None:
            out = self.plan()(images, self.window)
        elif double or (self.angles.requires_grad and torch.is_grad_enabled()):
            patches.check_range(images.detach(), wrap=self.wrap)
            made = engine.of_circuit(self._layout)
            out = differentiable.run(made, images, self.window, self.angles)
        else:
            out = with_circuit(images, self.circuit, self.window, wrap=self.wrap)
        channels = out.shape[1] * (1 if self.window.in_channels else batch[-1])
        shape = *x.shape[:-3], channels, *out.shape[2:]
        return out if out.shape == shape else out.reshape(shape)

    def __deepcopy__(self, memo: dict[int, Any]) -> Quanv2d:
        # A copy of a device would repeat its shots, and some devices cannot be copied.
        if self.qnode is not None:
            memo[id(self.qnode.device)] = self.qnode.device
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__dict__, memo))
        return twin

    def extra_repr(self) -> str:
        shown = {"kernel_size": self.kernel_size, "stride": self.stride}
        shown |= {"padding": self.window.padding} if any(self.window.padding) else {}
        shown |= {"in_channels": self.window.in_channels} if self.window.in_channels else {}
        if self.qnode is not None:
            name = getattr(self.qnode.func, "__name__", "qnode")
            shown |= {"qnode": f"{name}#{self._identity()[1]}", "weight_shapes": self._shapes()}
            shown |= {"device": self.qnode.device.name, "shots": self.qnode.shots.total_shots}
        shown["trainable"] = self.trainable
        return ", ".join(f"{name}={value}" for name, value in shown.items())

    def get_extra_state(self) -> Tensor:
        """Describe the circuit in a tensor, which loads without pickle."""
        if self.qnode is not None:
            record = {"format": QNODE_FORMAT, "version": 2, "window": self.window}
            record |= {"shots": self.qnode.shots.total_shots, "outputs": self._identity()[0]}
        elif self._layout.is_basic:
            gates = [(BASIC.index(g.name), g.wires[0], g.wires[-1]) for g in self._layout.gates]
            return torch.tensor([(1, self._layout.n_qubits, 0), *gates])
        else:
            record = self._layout.with_angles([0.0] * len(self.angles)).record()
        return torch.tensor(list(json.dumps(record).encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        saved = _read(state)
        if isinstance(saved, Circuit) != (self.qnode is None):
            raise ValueError("one of the saved layer and this one has a Circuit, the other a QNode")
        if isinstance(saved, Circuit):
            if saved.n_qubits != self._layout.n_qubits:
                raise ValueError(
                    f"the saved layer has {saved.n_qubits} qubits; this one needs "
                    f"{self._layout.n_qubits} qubits"
                )
            return self._set_layout(saved)
        own = _read(self.get_extra_state())
        outputs = saved["outputs"], own["outputs"]
        # Without outputs on both sides, there is nothing to compare.
        same = not all(outputs) or (
            len(outputs[0]) == len(outputs[1]) and np.allclose(*outputs, rtol=1e-4, atol=1e-4)
        )
        differences = [name for name in ("window", "shots") if saved[name] != own[name]]
        if differences := differences + ([] if same else ["circuit"]):
            raise ValueError(
                f"the saved layer differs from this one in its {' and '.join(differences)}. To "
                "take its weights all the same, delete its _extra_state"
            )

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        extra = prefix + "_extra_state"
        if self.qnode is not None and extra not in state_dict:  # as from a TorchLayer
            state_dict[extra] = self.get_extra_state()
        elif self.qnode is not None:  # refuse before any weight has changed
            self.set_extra_state(state_dict[extra])
        elif extra in state_dict and prefix + "angles" in state_dict:
            # The saved circuit may have more or fewer rotations than this one.
            self.set_extra_state(state_dict[extra])
            self.angles.data = self.angles.new_zeros(len(self._layout.angles))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _set_layout(self, circuit: Circuit) -> None:
        derived = (g for g in circuit.gates if g.name.startswith((TIED, PART)) and g.parameters)
        if self.trainable and (gate := next(derived, None)):
            raise ValueError(
                f"the angle of {gate.name} was derived from an operation's parameters, so training "
                "it would be another experiment: write the circuit as a QNode with weights"
            )
        self._layout = circuit

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(value.shape) for name, value in self.qnode_weights.items()}

    def _identity(self) -> tuple[list[float], str]:
        from qpkg.quantum.qnodes import identity

        return identity(self.qnode, self.window.n_pixels, self._shapes())


def _short(pair: tuple[int, int]) -> Size:
    return pair[0] if pair[0] == pair[1] else pair


def _initial(name: str, size: Any, method: Any) -> Tensor:
    shape = tuple(size) if isinstance(size, Iterable) else () if size == 1 else (size,)
    method = method[name] if isinstance(method, Mapping) else method
    method = partial(nn.init.uniform_, b=math.tau) if method is None else method
    if callable(method):
        return method(torch.empty(shape or 1)).reshape(shape)
    if tuple(method.shape) != shape:
        raise ValueError(
            f"{name} has the shape {shape}, but its initial value {tuple(method.shape)}"
        )
    return torch.as_tensor(method).detach().clone()


def _read(state: Tensor) -> Any:
    """Return the ``Circuit`` that a layer's state describes, or the record of its QNode."""
    if state.dtype == torch.uint8:
        record = json.loads(bytes(state.tolist()))
        is_qnode = (record.get("format"), record.get("version")) == (QNODE_FORMAT, 2)
        return record if is_qnode else Circuit.from_record(record)
    (version, n_qubits, _), *rows = state.tolist()
    if version != 1:
        raise ValueError(f"the saved layer has format version {version}; this qpkg reads 1 and 2")
    gates = (Gate(BASIC[code], (a,) if a == b else (a, b), 0.0) for code, a, b in rows)
    return Circuit(n_qubits, tuple(gates))
