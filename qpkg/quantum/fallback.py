"""Run patches on PennyLane itself: in batches if a trace allows it, and otherwise one at a time."""

import copy
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from itertools import product
from typing import Any

import numpy as np
import pennylane as qml
from tqdm import tqdm

from qpkg.quantum import formulas, tracing
from qpkg.quantum.engine import not_finite
from qpkg.quantum.patches import Window
from qpkg.quantum.tracing import Trace

AMPLITUDES_HELD, MAX_BATCH = 2**21, 4096
PATIENCE = 1.0  # seconds before the progress bar shows
Batch = Callable[[Any], Any]  # patches (M, n) to outputs (M, outputs)
_AVERAGES = qml.measurements.ExpectationMP, qml.measurements.VarianceMP


def run(batch: Batch, size: int, images: Any, window: Window, reason: str) -> Any:
    """Map an array or tensor (N, C, H, W) to (N, outputs, down, across)."""
    if not len(images):  # only a run can tell the number of outputs
        some = np.full((1, *images.shape[1:]), 0.5)
        some = some if isinstance(images, np.ndarray) else images.new_tensor(some)
        return run(batch, size, some, window, reason)[:0]
    view, parts = window.view(images), []
    total = int(np.prod(view.shape[:3]))
    label = f"qpkg: on PennyLane, because {reason}"
    with tqdm(total=total, desc=label, unit="patch", delay=PATIENCE, leave=False) as bar:
        for first in range(0, total, size):
            places = np.unravel_index(np.arange(first, min(first + size, total)), view.shape[:3])
            patches = view[places].reshape(len(places[0]), -1)
            if not (abs(patches) < np.inf).all():
                raise not_finite()
            parts.append(batch(patches))
            bar.update(len(patches))
    out = qml.math.concatenate(parts).reshape(*view.shape[:3], -1)
    if not (abs(out) < np.inf).all():
        raise not_finite()
    return qml.math.moveaxis(out, -1, 1)


def one_by_one(qnode: Any, weights: Mapping[str, Any]) -> Batch:
    """Call the QNode on each patch, in the first form that it accepts."""
    forms: list[tuple[Any, bool]] = []

    def call(patch: Any, kind: Any, as_row: bool) -> Any:
        given = {name: _converted(value, kind) for name, value in weights.items()}
        patch = _converted(patch, kind)
        returned = tracing.call(qnode, patch[None] if as_row else patch, given)
        _check_measurements(qnode._tape.measurements)
        return _joined(returned, 1)

    def first_call(patch: Any) -> Any:
        torch, errors = sys.modules.get("torch"), []
        kinds: list[Any] = [None]  # NumPy, then torch's devices and types
        if torch:
            devices = ["cpu", "cuda"] if torch.cuda.is_initialized() else ["cpu"]
            kinds += product(devices, (torch.float64, torch.float32))
        tracked = any(map(_has_gradient, (patch, *weights.values())))
        for form in product(kinds[tracked:], (False, True)):
            try:
                found = call(patch, *form)
            except Exception as error:
                errors.append(error)
            else:
                forms.append(form)
                return found
        raise errors[0]

    def batch(patches: Any) -> Any:
        rows = [call(patch, *forms[0]) if forms else first_call(patch) for patch in patches]
        return _like(patches, rows)

    return batch


def broadcast(qnode: Any, trace: Trace, weights: Any) -> Batch:
    """Replay a trace on whole batches, through the QNode's own transforms, shots and device."""
    recording = trace.recording
    _check_measurements(trace.measurements)

    def batch(patches: Any) -> Any:
        xp = np if isinstance(patches, np.ndarray) else sys.modules["torch"]
        columns = list(patches.T)

        def value(parameter: Any) -> Any:
            parameter = np.asarray(recording.lifted(parameter))
            if parameter.dtype != object:
                return parameter[()]
            wanted = [recording.number(item) for item in parameter.flat]
            found = formulas.evaluate(list(recording.nodes), wanted, columns, weights, xp)
            batched = max((item.shape for item in found), key=len)
            stacked = xp.stack([xp.broadcast_to(item, batched) for item in found], -1)
            shape = parameter.shape[1:] if trace.as_row and batched else parameter.shape
            return stacked.reshape((*batched, *shape))

        def bound(op: Any) -> Any:
            with qml.QueuingManager.stop_recording():
                return qml.ops.functions.bind_new_parameters(op, list(map(value, op.data)))

        def replay() -> list[Any]:
            for op in trace.operations:
                qml.apply(bound(op))
            return [
                qml.apply(m) if m.obs is None else type(m)(obs=bound(m.obs))
                for m in trace.measurements
            ]

        replayed = copy.copy(qnode)
        replayed.func = replay
        return _like(patches, [_joined(replayed(), len(patches))])

    return batch


def keeping_gradients(qnode: Any) -> Any:
    """Return the QNode, made to refuse a ``float`` that would silently cut a gradient."""
    import torch
    from torch.overrides import TorchFunctionMode

    class Watch(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            converts = func.__name__ in ("__float__", "item")
            if converts and args[0].requires_grad and torch.is_grad_enabled():
                raise ValueError(
                    "the QNode has no gradient, because it turns a tensor into a plain number: use "
                    "the functions of qml.math, or call it under torch.no_grad()"
                )
            return func(*args, **kwargs or {})

    @wraps(qnode.func)
    def watched(*args: Any, **kwargs: Any) -> Any:
        with Watch():
            return qnode.func(*args, **kwargs)

    guarded = copy.copy(qnode)
    guarded.func = watched
    return guarded


def batch_size(n_qubits: int) -> int:
    """Return how many patches' states fit in memory together."""
    return min(MAX_BATCH, max(1, AMPLITUDES_HELD >> n_qubits))


def _check_measurements(measurements: list[Any]) -> None:
    for measurement in measurements:
        if not isinstance(measurement, (*_AVERAGES, qml.measurements.ProbabilityMP)):
            raise ValueError(f"the QNode must return expectations, not {measurement}")


def _has_gradient(value: Any) -> bool:
    return qml.math.get_interface(value) == "torch" and value.requires_grad


def _converted(value: Any, kind: Any) -> Any:
    if kind is not None:
        return sys.modules["torch"].as_tensor(value).to(*kind)
    return np.array(qml.math.toarray(value), float)[()]


def _joined(returned: Any, count: int) -> Any:
    """Return a QNode's results as (count, outputs)."""
    if isinstance(returned, list | tuple):
        return qml.math.concatenate([_joined(part, count) for part in returned], axis=1)
    return qml.math.reshape(returned, (count, -1))


def _like(patches: Any, parts: list[Any]) -> Any:
    """Join results into the kind of array that the patches are."""
    if isinstance(patches, np.ndarray):
        return np.concatenate([qml.math.toarray(part) for part in parts], dtype=np.float32)
    torch = sys.modules["torch"]
    return torch.cat([torch.as_tensor(part) for part in parts]).to(patches)
