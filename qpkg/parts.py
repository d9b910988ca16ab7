"""A user's own parts, by name: a circuit's file, or ``module:callable``."""

import importlib
import re
import sys
from pathlib import Path
from typing import Any

import qpkg
from qpkg.quantum.circuit import Circuit

_LOADED: dict[str, bytes] = {}  # each module's file, as it was when imported


def is_own(name: str) -> bool:
    return (":" in name or name.lower().endswith(".json")) and not is_server(name)


def is_server(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def label(name: str) -> str:
    """Return a name without the way to a circuit's file, which results must not hold."""
    way = r"^(?:[A-Z]:|~|\.\.)?(?:[/\\].*)?[/\\](?=[^/\\]*\.json)"
    return re.sub(way, "", name, flags=re.IGNORECASE)


def load(name: str) -> Any:
    """Return the circuit in a file, or an object of a module in the working folder or installed."""
    if name.lower().endswith(".json"):
        return Circuit.load(Path(name).expanduser())
    module_name, _, attribute = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(module_name)
        if (file := getattr(module, "__file__", "")).endswith(".py"):
            # A notebook's kernel outlives an edit to the file.
            source = Path(file).read_bytes()
            if _LOADED.setdefault(file, source) != source:
                exec(compile(source, file, "exec"), vars(module))
                _LOADED[file] = source
        return getattr(module, attribute)
    except (ImportError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise ValueError(f"cannot load {name}: {error}") from error


def is_quantum(thing: Any) -> bool:
    """Say whether a part is a ``Circuit`` or a QNode, without loading PennyLane to ask."""
    return isinstance(thing, (Circuit, getattr(sys.modules.get("pennylane"), "QNode", ())))


def as_layer(circuit: Any, *, wrap: bool = False) -> Any:
    """Return the fixed layer of a ``Circuit``, or of a QNode that takes 2×2 patches."""
    size = None if isinstance(circuit, Circuit) else 2
    return qpkg.Quanv2d(circuit, False, kernel_size=size, wrap=wrap)
