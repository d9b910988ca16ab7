"""A user's own parts, by name: a circuit's file, or ``module:callable``."""

import importlib
import re
import sys
from pathlib import Path
from typing import Any

import qpkg
from qpkg.quantum.circuit import Circuit

# While a study runs, the files of its parts as they were at its start.
PINNED: dict[str, Any] = {}


def is_own(name: str) -> bool:
    return (":" in name or name.lower().endswith(".json")) and not is_server(name)


def is_server(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def label(name: str) -> str:
    """Return a name without the way to a circuit's file, or a server's password."""
    way = r"^(?:[A-Z]:|~|\.\.)?(?:[/\\].*)?[/\\](?=[^/\\]*\.json)"
    return re.sub(r"(?<=://)[^/]*@" if is_server(name) else way, "", name, flags=re.IGNORECASE)


def load(name: str, *, pin: bool = False) -> Any:
    """Return the circuit in a file, or an object of a module in the working folder or installed.

    With ``pin``, later edits to the file go unseen until ``PINNED`` is cleared.
    """
    if name.lower().endswith(".json"):
        circuit = PINNED.get(name) or Circuit.load(Path(name).expanduser())
        return PINNED.setdefault(name, circuit) if pin else circuit
    module_name, _, attribute = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(module_name)
        if (file := getattr(module, "__file__", None) or "").endswith(".py"):
            # A notebook's kernel outlives an edit to the file.
            ran = vars(module).setdefault("__source__", now := Path(file).read_bytes())
            if ran != (source := PINNED.setdefault(file, now) if pin else PINNED.get(file, now)):
                exec(compile(source, file, "exec"), vars(module))
                vars(module)["__source__"] = source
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
