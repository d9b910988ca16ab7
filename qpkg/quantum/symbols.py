"""Stand-ins for pixels and weights, which record what a QNode computes from them.

They have no values. Whatever asks for one, as an ``if`` does, ends the trace for good, so a trace
that finishes holds for every input.
"""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NoReturn

import autoray
import numpy as np
from pennylane.numpy import tensor

from qpkg.quantum.formulas import COMPARISONS, FUNCTIONS, Node, Unsupported

BRANCHES = "its gates depend on the values of its inputs or weights"
CONVERTS = "it turns its inputs or weights into plain numbers"
# Other libraries' names for NumPy's functions.
ALIASES = {
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "tanh")},
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "true_divide": "divide"},
    **{"pow": "power", "mod": "remainder", "neg": "negative", "abs": "absolute", "round": "rint"},
    **{"fabs": "absolute", "radians": "deg2rad", "clamp": "clip", "cat": "concatenate"},
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
    **{"eq": "equal", "ne": "not_equal"},
}


def _clip(x: Any, min: Any = -math.inf, max: Any = math.inf) -> Any:
    return np.minimum(np.maximum(x, min), max)


COMPOSED: dict[str, Callable[..., Any]] = {
    "clip": _clip,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "conjugate": lambda x: x,
    "positive": lambda x: x,
}
REARRANGING = "stack", "concatenate", "hstack", "reshape", "sum", "mean", "prod", "matmul", "dot"


class Recording:
    """The nodes of one trace, and the tensors with gradients that it met on the way."""

    def __init__(self) -> None:
        self.nodes: dict[Node, int] = {}
        self.counts = {"pixel": 0, "weight": 0}
        self.tensors: list[Any] = []
        self._truths: set[int] = set()
        self._lifted: dict[int, Any] = {}
        self.ended: str | None = None  # kept here, since a QNode may catch the exception

    def end(self, reason: str) -> NoReturn:
        self.ended = self.ended or reason
        raise Unsupported(reason)

    def leaves(self, kind: str, shape: Sequence[int]) -> Any:
        """Return an array of new pixels or weights."""
        array, nodes = np.empty(math.prod(shape), object), self.nodes
        for i in range(len(array)):
            nodes[kind, self.counts[kind] + i] = node = len(nodes)
            array[i] = Symbol(self, node)
        self.counts[kind] += len(array)
        return array.reshape(shape).view(Symbols)[()]

    def lifted(self, value: Any) -> Any:
        """Replace a tensor by further weights if it has a gradient, and else by its values."""
        torch = sys.modules.get("torch")
        if torch is None or not torch.is_tensor(value):
            return value
        if not value.requires_grad:
            return value.cpu().numpy()
        if id(value) not in self._lifted:
            self.tensors.append(value)
            self._lifted[id(value)] = self.leaves("weight", value.shape)
        return self._lifted[id(value)]

    def number(self, value: Any) -> int:
        """Return the node of a symbol or a real number."""
        if isinstance(value, Symbol) and value.recording is self:
            return value.node
        if not isinstance(value, (float, int, Real, np.bool_)):
            self.end(f"it computes with a {type(value).__name__} and its inputs")
        return self.nodes.setdefault(("number", float(value)), len(self.nodes))

    def call(self, name: str, *operands: Any) -> Symbol:
        node = name, *map(self.number, operands)
        number = self.nodes.setdefault(node, len(self.nodes))
        if name in COMPARISONS or self._truths.issuperset(node[1:]):
            if name == "add":  # True + True is True, but the sum of [True, True] is 2
                self.end("it adds truth values")
            self._truths.add(number)
        return Symbol(self, number)


def _recording(value: Any) -> Recording | None:
    if isinstance(value, Symbol):
        return value.recording
    if isinstance(value, np.ndarray) and value.dtype == object:
        return next(filter(None, map(_recording, value.flat)), None)
    if isinstance(value, list | tuple):
        return next(filter(None, map(_recording, value)), None)
    return None


def _plain(value: Any, recording: Recording | None) -> Any:
    """Hide symbols inside plain arrays of objects, which NumPy handles by itself."""
    if isinstance(value, list | tuple):
        return type(value)(_plain(item, recording) for item in value)
    value = recording.lifted(value) if recording else value
    return np.asarray(value) if isinstance(value, Symbol | np.ndarray) else value


def _wrapped(value: Any) -> Any:
    held = isinstance(value, np.ndarray) and value.dtype == object
    return value.view(Symbols)[()] if held else value


def apply(name: str, *operands: Any, method: str = "__call__", **options: Any) -> Any:
    """Record an elementwise function, by its name in NumPy, torch or ``math``."""
    name, recording = ALIASES.get(name, name), _recording(operands)
    if name in COMPOSED:
        return COMPOSED[name](*operands, **options)
    if recording is None:
        raise Unsupported("it mixes numbers into an array of its inputs")
    arity = 3 if name == "where" else getattr(np, name).nin
    function = np.frompyfunc(functools.partial(recording.call, name), arity, 1, identity=None)
    if method == "__call__" and len(operands) != arity:
        recording.end(f"it gives {name} further arguments")
    options = {key: _plain(value, recording) for key, value in options.items()}
    return _wrapped(getattr(function, method)(*_plain(operands, recording), **options))


def is_elementwise(name: str) -> bool:
    return ALIASES.get(name, name) in (*FUNCTIONS, *COMPOSED)


class _Traced:
    """How NumPy and torch hand their functions over."""

    __array_priority__ = 2000.0  # above a tensor's

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if is_elementwise(ufunc.__name__):
            return apply(ufunc.__name__, *args, method=method, **options)
        return _wrapped(getattr(ufunc, method)(*_plain(args, _recording(args)), **options))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if name in ("where", "clip", "round") and not options:
            return apply(name, *args)
        if name in ("max", "min") and len(args) == 1:
            return apply(f"{name}imum", *args, method="reduce", **{"axis": None} | options)
        if name == "allclose" and _normalising():
            return False
        options = {key: _plain(value, None) for key, value in options.items()}
        return _wrapped(function(*_plain(args, _recording(args)), **options))

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        name = function.__name__.strip("_")
        if is_elementwise(name):
            return apply(name, *args, **kwargs or {})
        if name == "linear":
            x, matrix, bias = _plain((*args, None)[:3], _recording(args))
            return _wrapped(x @ matrix.T + (0 if bias is None else bias))
        if ALIASES.get(name, name) not in REARRANGING:
            raise Unsupported(f"qpkg cannot trace torch's {name}")
        names = {"dim": "axis", "keepdim": "keepdims"}
        options = {names.get(key, key): value for key, value in (kwargs or {}).items()}
        rearranged = getattr(np, ALIASES.get(name, name))
        return _wrapped(rearranged(*_plain(args, _recording(args)), **options))

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        if np.dtype(dtype).kind not in "fO":
            bool(np.asarray(self).flat[0])  # ends the trace
        return self.copy() if isinstance(self, np.ndarray) else self

    def __getattr__(self, name: str) -> Any:
        if name in ("float", "double"):
            return lambda: self
        if not is_elementwise(name):
            raise AttributeError(f"qpkg cannot trace the attribute {name!r}")
        return functools.partial(apply, name, self)


@contextmanager
def taking_precedence() -> Iterator[None]:
    """Make PennyLane's arrays leave their arithmetic with symbols to the symbols."""
    original = tensor.__array_ufunc__

    def deferring(self: Any, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if any(isinstance(arg, _Traced) for arg in args):
            return NotImplemented
        return original(self, ufunc, method, *args, **options)

    tensor.__array_ufunc__ = deferring
    try:
        yield
    finally:
        tensor.__array_ufunc__ = original


def _normalising() -> bool:
    """Whether PennyLane asks if a state is normalised only to spare itself the division."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_qualname != "StatePrep._preprocess":
        frame = frame.f_back
    return bool(frame and frame.f_locals.get("normalize"))


class Symbols(_Traced, np.ndarray):
    """An array of :class:`Symbol`."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return found.item() if isinstance(found, np.ndarray) and not found.ndim else found


class Symbol(_Traced):
    """One real number that is not known yet."""

    shape, ndim, dtype = (), 0, np.dtype(object)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, recording: Recording, node: int) -> None:
        self.recording, self.node = recording, node

    def __bool__(self) -> bool:
        self.recording.end(BRANCHES)

    def __index__(self) -> int:
        self.recording.end(BRANCHES)

    def __float__(self) -> float:
        self.recording.end(CONVERTS)

    item = __float__

    def __neg__(self) -> Symbol:
        return self.recording.call("negative", self)

    def __abs__(self) -> Symbol:
        return self.recording.call("absolute", self)

    def __deepcopy__(self, memo: Any) -> Symbol:
        return self


def _operator(name: str, *, reflected: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if isinstance(other, Symbol | float | int):
            return self.recording.call(name, *operands)
        return apply(name, *operands)

    return method


for _name in "add", "sub", "mul", "truediv", "pow", "mod", "lt", "le", "gt", "ge", "eq", "ne":
    _function = "divide" if _name == "truediv" else ALIASES.get(_name, _name)
    setattr(Symbol, f"__{_name}__", _operator(_function))
    setattr(Symbol, f"__r{_name}__", _operator(_function, reflected=True))
# This sends the functions of qml.math to NumPy's.
autoray.register_backend(Symbol, "numpy")
autoray.register_backend(Symbols, "numpy")
