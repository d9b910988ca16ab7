"""Quanvolve with a QNode: trace it, and choose the engine that computes what it would."""

import hashlib
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pennylane as qml

from qpkg.quantum import fallback, patches, randomness, teams, tracing
from qpkg.quantum.engine import Engine
from qpkg.quantum.formulas import Unsupported
from qpkg.quantum.lowering import Lowering
from qpkg.quantum.patches import Window
from qpkg.quantum.tracing import Shapes, Trace

ENGINES_KEPT = 32
MAX_CHECKED = 16  # qubits on which PennyLane checks a new engine
MAX_SIMULATED = 26  # qubits that PennyLane is asked to simulate; a density matrix counts twice
SIMULATORS = "default.qubit", "default.mixed", "lightning.qubit"
_engines: dict[Any, Engine] = {}
_lock = threading.RLock()  # PennyLane records operations in one queue for all threads


class Plan:
    """How a QNode runs, as of now: on an ``engine``, or on PennyLane for a ``reason``.

    Making one traces the QNode again, so it sees whatever has changed in its closure.
    """

    def __init__(self, qnode: Any, n_pixels: int, weights: Mapping[str, Any]) -> None:
        self.qnode, self.n_pixels, self.weights = qnode, n_pixels, weights
        self.trace: Trace | None = None
        self.engine: Engine | None = None
        self.reason = ""
        if qnode.shots.has_partitioned_shots:
            raise ValueError(f"the QNode has a shot vector, {qnode.shots}: give it one number")
        self._shapes = {name: tuple(np.shape(value)) for name, value in weights.items()}
        with _lock:
            try:
                self.trace = tracing.trace(qnode.func, n_pixels, self._shapes)
                self.engine = self._compiled(self.trace)
            except Unsupported as reason:
                self.reason = str(reason)

    def __str__(self) -> str:
        if self.engine is None:
            return f"PennyLane, because {self.reason}"
        return "compiled terms" if self.engine.terms else "state vector"

    def __call__(self, images: Any, window: Window) -> Any:
        """Map an array, or a float tensor, (N, C, H, W) to (N, outputs, down, across)."""
        if isinstance(images, np.ndarray):
            if self.engine:
                return self.engine(images, window, self._flat())
            return np.ascontiguousarray(self._on_pennylane(images, window, self._flat()))
        import torch

        from qpkg.quantum import differentiable

        parts = [torch.as_tensor(value).reshape(-1) for value in self._values()]
        if len(parts) != 1:
            parts = [torch.cat([part.cpu() for part in parts]) if parts else torch.empty(0)]
        tracked = torch.is_grad_enabled() and (images.requires_grad or parts[0].requires_grad)
        if not self.engine:
            weights = parts[0].cpu().double()
            out = self._on_pennylane(images.cpu(), window, weights, tracked)
            return out.contiguous().to(images.device)
        if tracked or not images.is_cpu or images.dtype != torch.float32:
            return differentiable.run(self.engine, images, window, parts[0])
        arrays = images.detach().numpy(), window, self._flat()
        return torch.from_numpy(self.engine(*arrays, teams.beside_torch()))

    def _values(self) -> list[Any]:
        return [*self.weights.values(), *(self.trace.recording.tensors if self.trace else ())]

    def _flat(self) -> np.ndarray:
        values = (v.detach().cpu().double() if hasattr(v, "detach") else v for v in self._values())
        return np.concatenate([[], *(np.asarray(value, float).ravel() for value in values)])

    def _compiled(self, trace: Trace) -> Engine:
        qnode, device = self.qnode, self.qnode.device
        if qnode.shots:
            raise Unsupported(f"it takes {qnode.shots.total_shots} shots")
        if len(qnode.compile_pipeline):
            raise Unsupported("it has transforms")
        kind = type(device)  # that of a transformed device is a local subclass, of the same name
        own = kind.__module__.startswith("pennylane") and "<locals>" not in kind.__qualname__
        if device.name not in SIMULATORS or not own or getattr(device, "readout_err", None):
            raise Unsupported(f"its device, {device.name}, may add noise or transforms")
        key = trace.key, getattr(qnode.func, "__code__", None), device.wires
        engine = _engines.pop(key, None) or self._new_engine(trace)
        if trace.key is not None:
            _engines[key] = engine
            if len(_engines) > ENGINES_KEPT:
                del _engines[next(iter(_engines))]
        return engine

    def _new_engine(self, trace: Trace) -> Engine:
        lowering = Lowering(trace.recording)
        try:
            with randomness.forbidden([self.qnode.func, *{type(op) for op in trace.operations}]):
                nodes, steps = lowering.steps(trace.operations)
            engine = Engine(nodes, steps, list(map(lowering.observable, trace.measurements)))
        except Unsupported:
            raise
        except Exception as error:  # PennyLane's decompositions fail on symbols in many ways
            raise Unsupported(f"compiling it failed ({type(error).__name__}: {error})") from error
        if trace.recording.ended:
            raise Unsupported(trace.recording.ended)
        if self.qnode.device.wires and (extra := set(lowering.wires) - {*self.qnode.device.wires}):
            raise ValueError(f"the QNode uses wires that its device lacks: {extra}")
        if self._width() > MAX_CHECKED:
            agrees = tracing.trace(self.qnode.func, self.n_pixels, self._shapes).key == trace.key
        else:
            # PennyLane can take a sum's eigenvalues from an earlier sum with other wires.
            by_terms = qml.transforms.split_to_single_terms(self.qnode)
            agrees = self._agrees(lambda x: _at_points(engine, x, self._flat()), by_terms, 1)
        if not agrees:
            self.trace = None
            raise Unsupported("its trace does not give PennyLane's results")
        return engine

    def _agrees(self, batch: fallback.Batch, qnode: Any, count: int) -> bool:
        """Check a way to run the QNode against the QNode itself, on some patches."""
        some = np.random.default_rng(0).random((count, self.n_pixels), np.float32)
        with warnings.catch_warnings(action="ignore"):
            expected = fallback.one_by_one(qnode, self._detached())(some)
            if not np.isfinite(expected).all():  # these patches lie outside its domain
                return True
            return np.allclose(batch(some), expected, 0, 1e-4 * max(1, np.abs(expected).max()))

    def _width(self) -> int:
        """Return the qubits that PennyLane would simulate, as far as is known."""
        device = self.qnode.device
        used = [*self.trace.operations, *self.trace.measurements] if self.trace else []
        wires = {wire for op in used for wire in op.wires}
        if device.name != "default.qubit" or not wires:
            wires |= set(device.wires or ())
        return len(wires) * (1 + (device.name == "default.mixed"))

    def _on_pennylane(self, images: Any, window: Window, flat: Any, tracked: bool = False) -> Any:
        qnode = self.qnode
        if qnode.device.name in SIMULATORS and self._width() > MAX_SIMULATED:
            raise ValueError(
                "the QNode is too wide for PennyLane's simulator, and cannot be compiled because "
                f"{self.reason}"
            )
        if self.trace is None and not isinstance(images, np.ndarray):
            qnode = fallback.keeping_gradients(qnode)
        with _lock:
            # PennyLane cannot shift the parameters of a batch, as gradients from shots need.
            if self.trace and not (tracked and qnode.shots) and self.takes_batches():
                batch = fallback.broadcast(qnode, self.trace, flat)
                size = fallback.batch_size(self._width())
            else:
                weights = self.weights if tracked else self._detached()
                batch, size = fallback.one_by_one(qnode, weights), 8
            return fallback.run(batch, size, images, window, self.reason)

    def takes_batches(self) -> bool:
        """Whether PennyLane gives the same for a batch of patches as for each of them."""
        if self.trace is None or self.qnode.device.name not in SIMULATORS:
            return False
        exact = qml.set_shots(self.qnode, None)
        try:
            with _lock, randomness.forbidden(exact.func):
                return self._agrees(fallback.broadcast(exact, self.trace, self._flat()), exact, 3)
        except Exception:  # not every operation or transform takes a batch
            return False

    def _detached(self) -> dict[str, Any]:
        return {name: qml.math.detach(value) for name, value in self.weights.items()}


def _at_points(engine: Engine, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return engine(points.T[None, :, None], patches.points(points.shape[1]), weights)[0, :, 0].T


def check(qnode: Any, names: Any) -> None:
    """Refuse a QNode unless it takes a patch and these weights."""
    parameters = dict(tracing.parameters(qnode.func))
    parameters.pop("inputs" if "inputs" in parameters else next(iter(parameters), ""), None)
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    needed = [name for name, p in named.items() if p.default is p.empty]
    if set(needed) - set(names) or (set(names) - set(named) and len(named) == len(parameters)):
        raise ValueError(
            f"the QNode takes the weights {needed} after its inputs, but was given {list(names)}: "
            "name each in quanvolve's weights, or in Quanv2d's weight_shapes"
        )


def identity(qnode: Any, n_pixels: int, shapes: Shapes) -> tuple[list[float], str]:
    """Return a QNode's exact outputs for some fixed patches and weights, and a digest of it.

    There are no outputs if they would vary with more than those, or would take a real device.
    """
    import torch

    rng = np.random.default_rng(0)
    outputs: list[float] = []
    weights = {name: rng.uniform(0, 2 * np.pi, shape) for name, shape in shapes.items()}
    some = rng.random((4, n_pixels, 1, 1), np.float32)
    with torch.enable_grad():  # so that the parameters in its closure look the same in any mode
        plan = Plan(qml.set_shots(qnode, None), n_pixels, weights)
        if qnode.device.name in SIMULATORS and plan.reason != randomness.DRAWS:
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                found = plan(torch.from_numpy(some), patches.points(n_pixels))
                outputs = (
                    [] if found.requires_grad else found.double().round(decimals=5).ravel().tolist()
                )
    described = plan.trace and plan.trace.key
    if described is None and (code := getattr(qnode.func, "__code__", None)):
        described = code.co_code, [c for c in code.co_consts if isinstance(c, int | float | str)]
    return outputs, hashlib.sha256(repr([described, outputs]).encode()).hexdigest()[:12]
