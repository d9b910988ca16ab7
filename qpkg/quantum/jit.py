"""What the Numba kernels share: their options, a notice while they compile, and a vector type.

A value of the type ``lanes`` is 32 floats in registers, one for each of 32 patches. LLVM would not
vectorise loops as short as a gate's by itself, and it compiles these far sooner.
"""

import operator
import sys
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils, event
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 32
# Not "nnan": the range check has to see NaN.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
kernel = njit(cache=True, nogil=True, **_OPTIONS)
# Called by kernels alone. It allocates nothing, so it need not count references to its arrays.
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True}
helper = njit(**_INNER, **_OPTIONS)
intrinsic: Any = extending.intrinsic  # its callers do not pass the first argument


class _Notice(event.Listener):
    """Explain the wait when a kernel of this package is missing from Numba's cache."""

    given = False

    def on_start(self, event: Any) -> None:
        if not self.given and event.data["dispatcher"].py_func.__module__.startswith("qpkg."):
            self.given = True
            notice = "qpkg: compiling kernels for this processor (a few seconds, once an install)"
            print(notice, file=sys.__stderr__, flush=True)

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Notice())


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


lanes, _VECTOR = _Lanes(), ir.VectorType(ir.FloatType(), LANES)
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == lanes:
        return value
    value = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    place = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [place])


@intrinsic
def load(typing: Any, array: Any, place: Any) -> Any:
    """Read the run of 32 floats numbered ``place`` in a contiguous float32 array."""
    return lanes(array, place), lambda *call: call[1].load(_address(*call), align=4, typ=_VECTOR)


@intrinsic
def store(typing: Any, array: Any, place: Any, value: Any) -> Any:
    """Write such a run. A number fills every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = _widened(context, builder, args[2], value)
        builder.store(vector, _address(context, builder, signature, args), align=4)

    return types.none(array, place, value), emit


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """Put a number in every lane."""
    return lanes(number), lambda context, builder, _, args: _widened(
        context, builder, args[0], number
    )


@intrinsic
def floor(typing: Any, value: Any) -> Any:
    """Round a float32, or each lane, down."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.floor.v{LANES}f32" if value == lanes else "llvm.floor.f32"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return value(value), emit


@intrinsic
def within(typing: Any, value: Any, low: Any, high: Any) -> Any:
    """Say whether every lane lies between two numbers. NaN does not."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x, a, b = (_widened(context, builder, *p) for p in zip(args, signature.args, strict=True))
        inside = builder.and_(builder.fcmp_ordered(">=", x, a), builder.fcmp_ordered("<=", x, b))
        bits = ir.IntType(LANES)
        return builder.icmp_signed("==", builder.bitcast(inside, bits), bits(-1))

    return types.boolean(value, low, high), emit


def _define(function: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (_widened(context, builder, *p) for p in zip(args, signature.args, strict=True))
        return getattr(builder, instruction)(a, b, flags=("contract", "nsz"))

    type_callable(function)(lambda _: lambda a, b: lanes if lanes in (a, b) else None)
    for pair in (lanes, lanes), (lanes, types.Number), (types.Number, lanes):
        lower_builtin(function, *pair)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
