"""Find the book's chapters, and settle the parameters that each runs with."""

import ast
import difflib
import importlib.util
import json
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml

# A wheel carries the book inside the package; a checkout has it alongside.
_PACKAGE = Path(__file__).parents[1]
SOURCE = _PACKAGE / "_book" if (_PACKAGE / "_book").is_dir() else _PACKAGE.parent
NOTEBOOKS = SOURCE / "notebooks"


def book_tool(name: str) -> ModuleType:
    """Import a module from ``book/tools``, which holds the code that serves only the book."""
    spec = importlib.util.spec_from_file_location(name, SOURCE / "book" / "tools" / f"{name}.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def chapters() -> list[str]:
    """Return the notebooks' names in reading order."""
    parts = yaml.safe_load((SOURCE / "_toc.yml").read_bytes())["parts"]
    pages = [Path(page["file"]) for part in parts for page in part["chapters"]]
    return [page.name for page in pages if page.parent.name == "notebooks"]


def defaults(chapter: str) -> dict[str, Any]:
    """Return the values in a chapter's parameter cell."""
    if chapter not in chapters():
        raise ValueError(f"unknown chapter {chapter!r}: choose from {', '.join(chapters())}")
    cells = json.loads((NOTEBOOKS / f"{chapter}.ipynb").read_bytes())["cells"]
    cell = next(cell for cell in cells if "parameters" in cell["metadata"].get("tags", ()))
    lines: list[Any] = ast.parse("".join(cell["source"])).body
    return {line.targets[0].id: ast.literal_eval(line.value) for line in lines}


def profile(name: str) -> dict[str, Any]:
    """Return a profile's parameters, for all chapters together."""
    names = sorted(path.stem for path in (NOTEBOOKS / "profiles").glob("*.yml"))
    if name not in names:
        raise ValueError(f"unknown profile {name!r}: choose from {', '.join(names)}")
    return dict(yaml.safe_load((NOTEBOOKS / "profiles" / f"{name}.yml").read_bytes()))


def parameters(chapter: str, profile_name: str, overrides: Mapping[str, str]) -> dict[str, Any]:
    """Lay a profile and then the command line's text over a chapter's defaults."""
    known = defaults(chapter)
    for name in overrides.keys() - known.keys():
        close = "".join(f" Did you mean {n!r}?" for n in difflib.get_close_matches(name, known, 1))
        raise ValueError(f"{chapter} has no parameter {name!r}.{close} It has: {', '.join(known)}")
    chosen = {name: value for name, value in profile(profile_name).items() if name in known}
    typed = {name: _typed(name, text, known[name]) for name, text in overrides.items()}
    return known | chosen | typed


def _typed(name: str, text: str, default: Any) -> Any:
    if isinstance(default, list):
        return as_list(text)
    if isinstance(default, str):
        return text
    value = _scalar(text)
    allowed = {bool: (bool,), int: (int,), float: (int, float, type(None))}.get(type(default))
    if allowed and type(value) not in allowed:
        raise ValueError(f"{name} takes a value like {default!r}, not {text!r}")
    return value


def _scalar(text: str) -> Any:
    words = {"true": True, "false": False, "none": None, "null": None}
    for parse in int, float:
        try:
            return parse(text)
        except ValueError:
            continue
    return words.get(text.lower(), text.strip("'\""))


def as_list(value: Any) -> list[Any]:
    """Read ``3``, ``"a,b"`` or ``"[0, 1]"`` as a list: papermill's ``-p`` passes no lists."""
    if isinstance(value, str):
        items = value.strip("[] ").split(",")
        value = [_scalar(item.strip()) for item in items if item.strip()]
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if not values or len(set(values)) < len(values):
        raise ValueError(f"expected one or more distinct values, not {values}")
    return values
