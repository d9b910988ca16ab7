"""Hash all that some objects can reach: their data, their code, and whatever that code names.

Comments, docstrings and unrelated functions do not count. Code in a familiar library, or in
``qpkg.quantum``, counts by its name, and other installed code by the file that defines it too.
"""

import dis
import hashlib
import inspect
import io
import logging
import random
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

import qpkg

PLAIN = bool, int, float, complex, str, bytes, PurePath, range, slice, np.dtype, type(None)
STATELESS = random.Random, io.IOBase, logging.Logger  # what they hold is not part of any result
INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
FAMILIAR = {"qpkg", "torch", "numpy", "numba", "scipy", *sys.stdlib_module_names}
# What PennyLane keeps of earlier calls, and the seed that it draws for a device.
TRACES = {"_rng", "_prng_seed", "_init_args", "_tape", "_qfunc_output", "_state_cache", "tracker"}
BOOKKEEPING = {"THREADS", "PINNED"}  # globals of ours that no result depends on


class Fingerprint(NamedTuple):
    """``foreign`` says that somebody else's code was reached, which may read what we cannot see."""

    text: str
    foreign: bool


def fingerprint(*things: Any) -> Fingerprint:
    """Hash objects. One with a method ``identity`` counts as what that returns."""
    digest, foreign, waiting = hashlib.sha256(), False, [things]
    seen: dict[int, tuple[int, Any]] = {}
    while waiting:
        thing = _resolved(waiting.pop())
        if isinstance(thing, PLAIN):
            digest.update(f"{thing!r};".encode(errors="replace"))
        elif isinstance(thing, memoryview):
            digest.update(thing)
        elif id(thing) in seen:
            digest.update(f"again {seen[id(thing)][0]};".encode())
        else:
            if type(thing) is not tuple and not isinstance(thing, CodeType | frozenset):
                seen[id(thing)] = len(seen), thing  # kept, so that no other object gets its id
            if isinstance(thing, type | FunctionType):
                foreign |= _home(thing).partition(".")[0] not in FAMILIAR
            parts = list(_parts(thing))
            digest.update(f"{len(parts)} parts;".encode())
            waiting += reversed(parts)
    return Fingerprint(digest.hexdigest()[:16], foreign)


def _parts(thing: Any) -> Iterable[Any]:
    torch = sys.modules.get("torch")
    if torch and isinstance(thing, torch.Tensor):
        values = thing.detach().cpu().to_dense().reshape(-1).contiguous().view(torch.uint8)
        return str(thing.dtype), tuple(thing.shape), thing.requires_grad, values.numpy().data
    match thing:
        case np.ndarray() | np.generic():
            array = np.asarray(thing)
            held = array.tolist() if array.dtype == object else memoryview(array.tobytes())
            return array.dtype, array.shape, held
        case np.random.Generator():  # its seed, if a person chose it
            seed = getattr(thing.bit_generator.seed_seq, "entropy", None)
            return [None if isinstance(seed, int) and seed >= 2**64 else seed]
        case tuple() | list():
            return thing
        case dict():
            return thing.items()
        case set() | frozenset():
            return sorted(fingerprint(item).text for item in thing)
        case CodeType():
            return thing.co_code, thing.co_names, *thing.co_consts
        case FunctionType():
            return _function(thing)
        case type() if _is_library(_home(thing)):
            return thing.__qualname__, _edition(_home(thing))
        case type():
            return thing.__bases__, _members(thing)
        case ModuleType():
            return [thing.__name__] if _is_library(thing.__name__) else [_members(thing)]
        case MethodType():
            return thing.__func__, thing.__self__
        case partial():
            return thing.func, thing.args, thing.keywords
        case property():
            return [thing.fget]
        case cached_property():
            return [thing.func]
    return _instance(thing)


def _instance(thing: Any) -> Iterable[Any]:
    if isinstance(thing, STATELESS):
        return []
    if callable(getattr(type(thing), "identity", None)):
        return type(thing), thing.identity()
    if _home(type(thing)).startswith(("numba", "functools", "builtins")):
        with suppress(AttributeError):  # compiled, cached, static and class functions
            return [thing.__wrapped__]
    if hasattr(thing, "__dict__") and not isinstance(thing, np.ufunc):
        from_pennylane = _home(type(thing)).startswith("pennylane")
        kept = vars(thing).keys() - (TRACES if from_pennylane else set())
        return type(thing), {name: value for name, value in vars(thing).items() if name in kept}
    slots = [getattr(thing, name, None) for name in getattr(type(thing), "__slots__", ())]
    return type(thing), slots or repr(thing).partition(" at 0x")[0]


def _function(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():  # where a decorator keeps the user's function
        with suppress(ValueError):
            yield cell.cell_contents
    home = function.__globals__.get("__name__", "")
    if _is_library(home):
        yield function.__qualname__, _edition(home)
        return
    code, ours = function.__code__, home.startswith("qpkg.")
    yield code.replace(
        co_consts=tuple(None if c is function.__doc__ else c for c in code.co_consts)
    )
    yield function.__defaults__, function.__kwdefaults__, dict(vars(function))
    names = [name for name in _names(code) if not (ours and name in BOOKKEEPING)]
    reached = [function.__globals__[name] for name in names if name in function.__globals__]
    reached += [] if ours else _imported_inside(code, function.__globals__.get("__package__"))
    followed = set()
    for value in map(_resolved, reached):
        if not isinstance(value, ModuleType) or _is_library(value.__name__):
            yield value
        elif value not in followed:
            followed.add(value)
            reached += [getattr(value, name) for name in names if name in dir(value)]


def _resolved(thing: Any) -> Any:
    """Carry out a ``lazy`` import of Python 3.15, so that its code counts before its first use."""
    if type(thing).__name__ != "lazy_import":
        return thing
    with suppress(ImportError):  # the code may do without it
        return thing.resolve()
    return None


def _names(code: CodeType) -> list[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return sorted(set(code.co_names).union(*inner))


def _imported_inside(code: CodeType, package: str | None) -> Iterator[ModuleType]:
    """Yield the modules that a function's body imports."""
    steps = list(dis.get_instructions(code))
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError, TypeError):  # the function may do without it
                scope = {"__package__": package}
                yield __import__(step.argval, scope, None, members.argval, level.argval)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _imported_inside(inner, package)


def _members(holder: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in sorted(vars(holder).items())
        if not name.startswith(("__", "_abc_")) or inspect.isfunction(value)
        if not name.startswith("__annotate")  # it reaches the class's docstring and line number
    }


def _home(thing: type | FunctionType) -> str:
    """Name the defining module. The type of a compiled function may have no name for it."""
    return thing.__module__ if isinstance(thing.__module__, str) else "builtins"


@cache
def _is_library(module: str) -> bool:
    if module == "__main__" or module.partition(".")[0] == "qpkg":
        return module.startswith(
            "qpkg.quantum"
        )  # its arithmetic is PennyLane's, however it is done
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file:
        return module.partition(".")[0] in FAMILIAR
    return file.startswith(INSTALLED) or "-packages" in file


def _edition(module: str) -> str:
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or module.partition(".")[0] in FAMILIAR:
        return module.partition(".")[0] + qpkg.__version__ * module.startswith("qpkg.")
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()
