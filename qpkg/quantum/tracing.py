"""Run a QNode's function on symbols, to learn its gates for every patch at once."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import CellType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import pennylane as qml

from qpkg.quantum import randomness, symbols
from qpkg.quantum.formulas import Unsupported
from qpkg.quantum.symbols import Recording, Symbol

Shapes = Mapping[str, tuple[int, ...]]


@dataclass
class Trace:
    """A QNode's operations and measurements, whose parameters are symbols or constants."""

    recording: Recording
    operations: list[Any]
    measurements: list[Any]
    as_row: bool  # whether the inputs had to have the shape (1, n)
    key: Any  # equal for traces that compute the same; None if that cannot be told


def trace(function: Callable[..., Any], n_pixels: int, shapes: Shapes) -> Trace:
    """Trace a function, or raise ``Unsupported`` with the reason why no one trace describes it."""
    try:
        return _in_either_shape(function, n_pixels, shapes)
    except Unsupported as reason:
        if str(reason) != symbols.CONVERTS or not isinstance(function, FunctionType):
            raise
    return _in_either_shape(_with_traced_math(function, {}), n_pixels, shapes)


def call(function: Callable[..., Any], inputs: Any, weights: Mapping[str, Any]) -> Any:
    """Call a QNode or its function, with the patch as ``inputs`` or else as the first argument."""
    if "inputs" in parameters(function.func if isinstance(function, qml.QNode) else function):
        return function(inputs=inputs, **weights)
    return function(inputs, **weights)


@lru_cache(maxsize=64)
def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def _in_either_shape(function: Callable[..., Any], n_pixels: int, shapes: Shapes) -> Trace:
    failure = None
    for as_row in False, True:  # the second for inputs[:, j]
        recording = Recording()
        inputs = recording.leaves("pixel", (1, n_pixels) if as_row else (n_pixels,))
        weights = {name: recording.leaves("weight", shape) for name, shape in shapes.items()}
        try:
            queue = qml.queuing.AnnotatedQueue()
            with randomness.forbidden(function), symbols.taking_precedence(), queue:
                returned = call(function, inputs, weights)
            if not recording.ended:
                return _finished(recording, queue, returned, as_row)
        except Unsupported:
            raise
        except Exception as error:  # a fault of the QNode's own shows again on PennyLane
            failure = failure or error
        if recording.ended:
            raise Unsupported(recording.ended)
    raise Unsupported(f"tracing it failed ({type(failure).__name__}: {failure})")


def _finished(recording: Recording, queue: Any, returned: Any, as_row: bool) -> Trace:
    queued, kind = list(queue.queue), qml.measurements.MeasurementProcess
    measurements = [returned] if isinstance(returned, kind) else list(returned)
    operations = queued[: len(queued) - len(measurements)]
    if not measurements or list(map(id, queued[len(operations) :])) != list(map(id, measurements)):
        raise Unsupported("it does not end by returning its measurements in order")
    if any(isinstance(op, kind) for op in operations):
        raise Unsupported("it does not return all its measurements")
    try:
        key = _key([operations, [(type(m), m.obs, m.mv) for m in measurements]], recording)
    except _Opaque:
        return Trace(recording, operations, measurements, as_row, None)
    return Trace(recording, operations, measurements, as_row, (key, tuple(recording.nodes)))


class _Opaque(Exception):
    """Something such as a user's own operation, which may act differently next time."""


def _key(value: Any, recording: Recording) -> Any:
    kind = type(value)
    if kind is Symbol:
        return Symbol, recording.number(value)
    if kind is tuple or kind is list:
        return tuple([_key(item, recording) for item in value])
    if kind is qml.wires.Wires:
        return value.labels
    if value is None or isinstance(value, (int, float, str, complex, range, np.generic)):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return value.shape, _key(value.ravel().tolist(), recording)
        return value.shape, value.dtype.str, value.tobytes()
    if (value if isinstance(value, type) else kind).__module__.startswith("pennylane."):
        if isinstance(value, type):
            return value
        if isinstance(value, qml.operation.Operator):
            return kind, _key(value._flatten(), recording)
    if kind is dict:
        return _key(list(value.items()), recording)
    if (lifted := recording.lifted(value)) is not value:
        return _key(lifted, recording)
    raise _Opaque


def _with_traced_math(value: Any, done: dict[int, Any], home: Any = None) -> Any:
    """Copy a function and its module's helpers, with a ``math`` that takes symbols."""
    if value is math:
        return _MATH
    if getattr(value, "__self__", None) is math:
        return getattr(_MATH, value.__name__)
    if not isinstance(value, FunctionType) or (home is not None and value.__globals__ is not home):
        return value
    if id(value) not in done:
        home, cells = value.__globals__, tuple(CellType() for _ in value.__closure__ or ())
        copy = FunctionType(value.__code__, dict(home), None, value.__defaults__, cells)
        done[id(value)], copy.__kwdefaults__ = copy, value.__kwdefaults__
        for name in home.keys() & randomness.names(value.__code__):
            copy.__globals__[name] = _with_traced_math(home[name], done, home)
        for cell, old in zip(cells, value.__closure__ or (), strict=True):
            if old != CellType():
                cell.cell_contents = _with_traced_math(old.cell_contents, done, home)
    return done[id(value)]


def _taking_symbols(name: str, function: Any) -> Any:
    def either(*args: Any) -> Any:
        traced = any(isinstance(arg, Symbol) for arg in args)
        return symbols.apply(name, *args) if traced else function(*args)

    # NumPy's remainder is not that of math.
    return either if symbols.is_elementwise(name) and name != "remainder" else function


_MATH = SimpleNamespace(**{name: _taking_symbols(name, f) for name, f in vars(math).items()})
