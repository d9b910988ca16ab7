"""Notice when a function draws random numbers, however rarely they change what it does."""

import functools
import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from qpkg.quantum.formulas import Unsupported

DRAWS = "it draws random numbers"
DEPTH, BREADTH, MOST = 8, 256, 4096  # how far to search from a function for its generators
LIBRARIES = {"numpy", "pennylane", "torch", "scipy", "autograd", *sys.stdlib_module_names} - {
    "types"
}


@contextmanager
def forbidden(function: Any) -> Iterator[None]:
    """Raise ``Unsupported`` if a block takes entropy, or advances a generator of a function's."""
    torch, thread, taken = sys.modules.get("torch"), threading.get_ident(), []
    generators = [random, np.random, *([torch.default_generator] if torch else [])]
    _search(function, DEPTH, set(), generators)
    before, urandom, seed = list(map(_state, generators)), os.urandom, random.Random.seed

    def watched_urandom(size: int) -> bytes:
        taken.append(threading.get_ident())
        return urandom(size)

    def watched_seed(self: Any, a: Any = None, version: int = 2) -> None:
        seed(self, watched_urandom(32) if a is None else a, version)

    # Every unseeded generator of Python's and NumPy's starts from one of these.
    os.urandom = random._urandom = watched_urandom  # type: ignore[attr-defined]
    random.Random.seed = watched_seed  # type: ignore[method-assign]
    try:
        yield
    finally:
        os.urandom = random._urandom = urandom  # type: ignore[attr-defined]
        random.Random.seed = seed  # type: ignore[method-assign]
    if thread in taken or before != list(map(_state, generators)):
        raise Unsupported(DRAWS)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    if hasattr(generator, "getstate"):
        return generator.getstate()
    state = generator.get_state()
    if isinstance(state, tuple):
        return state[1].tobytes(), state[2:]
    return state.numpy().tobytes()


def _search(value: Any, depth: int, seen: set[int], found: list[Any]) -> None:
    """Collect the generators among all that a value refers to, outside the libraries."""
    if isinstance(value, (int, float, str, np.ndarray)) or not depth or id(value) in seen:
        return
    if len(seen) == MOST:
        return
    seen.add(id(value))
    in_torch = getattr(sys.modules.get("torch"), "Generator", ())
    if isinstance(value, (np.random.Generator, np.random.RandomState, random.Random, in_torch)):
        found += [] if isinstance(value, random.SystemRandom) else [value]
        return
    for part in _parts(value)[:BREADTH]:
        _search(part, depth - 1, seen, found)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | dict):
        return list(islice(value.values() if isinstance(value, dict) else value, BREADTH))
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType) or type(value).__name__ == "builtin_function_or_method":
        return [value.__self__, getattr(value, "__func__", None)]
    owner = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if str(owner).partition(".")[0] in LIBRARIES:
        return [getattr(value, "_random_state", None)] if "scipy" in owner else []
    if isinstance(value, FunctionType):
        used = value.__globals__.keys() & names(value.__code__)
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        defaults = value.__defaults__, value.__kwdefaults__
        return [*cells, *map(value.__globals__.get, used), *filter(None, defaults)]
    if not hasattr(value, "__dict__"):
        return []
    return [*vars(value).values(), *([] if isinstance(value, type) else [type(value)])]


@functools.lru_cache(maxsize=256)
def names(code: CodeType) -> frozenset[str]:
    """Return the names that some code may look up, in its nested functions too."""
    inner = (names(const) for const in code.co_consts if isinstance(const, CodeType))
    return frozenset(code.co_names).union(*inner)
