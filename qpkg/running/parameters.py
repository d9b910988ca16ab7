"""Find the book's chapters, and settle the parameters that each runs with."""

import ast
import difflib
import importlib.util
import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml

from qpkg import models, parts, privacy
from qpkg.files import SOURCE

NOTEBOOKS = SOURCE / "notebooks"
# A parameter takes its type from its default. These say what else is known of some.
CHOICES = {
    "scale": ["log", "unscaled"],
    "released_scales": ["log", "unscaled"],
    "optimizer": ["adamw", "sgd"],
    "modalities": ["audio", "video", "audio+video"],
    "video_corpus": ["drawn", "grid", "lrw", "none"],
}
SIGNED = {"theta", "phi", "angles", "snr_db"}
OPTIONAL = {"snr_db", "words", "lip_words", "unseen_words", "depths", "encodings", "more_seeds"}
OPTIONAL |= {"back_ends", "controls", "modern_models", "released_models", "open_epsilons"}
MODELS = {"models", "modern_models", "released_models", "back_end", "back_ends", "control_back_end"}
FRONT_ENDS = {"front_end", "controls"}
PROTECTORS = {"protectors", "targets", "defences"}


@cache
def book_tool(name: str) -> ModuleType:
    """Import a module from ``book/tools``, which holds the code that serves only the book."""
    spec = importlib.util.spec_from_file_location(name, SOURCE / "book" / "tools" / f"{name}.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def chapters() -> list[str]:
    """Return the notebooks' names in reading order."""
    sections = yaml.safe_load((SOURCE / "_toc.yml").read_bytes())["parts"]
    pages = [Path(page["file"]) for section in sections for page in section["chapters"]]
    return [page.name for page in pages if page.parent.name == "notebooks"]


def assigned(source: str) -> dict[str, Any]:
    """Return the literal values that a cell assigns to names."""
    values = {}
    for line in ast.parse(source).body:
        match line:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    values[name] = ast.literal_eval(value)
                except ValueError:  # not a literal
                    values[name] = ast.unparse(value)
    return values


def defaults(chapter: str) -> dict[str, Any]:
    """Return the values in a chapter's parameter cell."""
    if chapter not in chapters():
        raise ValueError(f"unknown chapter {chapter!r}: choose from {', '.join(chapters())}")
    cells = json.loads((NOTEBOOKS / f"{chapter}.ipynb").read_bytes())["cells"]
    cell = next(cell for cell in cells if "parameters" in cell["metadata"].get("tags", ()))
    return assigned("".join(cell["source"]))


def profile(chosen: str | Mapping[str, Any] | None, chapter: str) -> dict[str, Any]:
    """Return what a profile, or the name of one, sets: for all chapters, and then for this one."""
    if not isinstance(chosen, Mapping):
        names = sorted(path.stem for path in (NOTEBOOKS / "profiles").glob("*.yml"))
        if (chosen := chosen or "reduced") not in names:
            raise ValueError(f"unknown profile {chosen!r}: choose from {', '.join(names)}")
        chosen = yaml.safe_load((NOTEBOOKS / "profiles" / f"{chosen}.yml").read_bytes())["profile"]
    settings = dict(chosen)
    return settings | dict(settings.pop("chapters", {}).get(chapter, {}))


def settle(chapter: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Lay a profile and then the given values or text over the defaults, and check them all."""
    known = defaults(chapter)
    for name in given.keys() - known.keys() - {"profile"}:
        close = "".join(f" Did you mean {n!r}?" for n in difflib.get_close_matches(name, known, 1))
        raise ValueError(f"{chapter} has no parameter {name!r}.{close} It has: {', '.join(known)}")
    chosen = known | profile(given.get("profile"), chapter) | dict(given) | {"profile": None}
    return {name: _typed(name, chosen[name], default) for name, default in known.items()}


def own_parts(settings: Mapping[str, Any]) -> set[str]:
    """Return the names of the user's own parts among some parameters."""
    names: list[str] = []
    for name in settings.keys() & (MODELS | FRONT_ENDS | PROTECTORS):
        for value in settings[name] if isinstance(settings[name], list) else [settings[name]]:
            names += value.rsplit("+", 1) if name in MODELS else [value]
    return set(filter(parts.is_own, names))


def without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return parameters that name nobody's folders, for results that get passed around."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if not isinstance(value, str):
            return value
        outside = Path(value).is_absolute() or value.startswith(("..", "~"))
        return Path(value).name if outside else parts.label(value)

    usual = {"data": "data" if settings.get("data") else None, "out": "_build"}
    return {name: usual.get(name, plain(value)) for name, value in settings.items()}


def _typed(name: str, value: Any, default: Any) -> Any:
    if not isinstance(default, list):
        return _single(name, value, default, default)
    if not isinstance(value, list | tuple | range):
        value = [item for item in str(value).strip("[]() ").split(",") if item.strip()]
    like = default[0] if default else 0 if name.endswith("seeds") else ""
    values = [_single(name, str(item).strip().strip("'\""), like, default) for item in value]
    if not values and name not in OPTIONAL:
        raise ValueError(f"{name} needs at least one value")
    if name not in SIGNED and len({parts.label(str(item)) for item in values}) < len(values):
        raise ValueError(f"{name} must not hold the same value or file name twice: {values}")
    return values


def _single(name: str, value: Any, like: Any, default: Any) -> Any:
    text = str(value)
    nothing = text.lower() in ("none", "null", "")
    if nothing and (like is None or (name in OPTIONAL and not isinstance(like, str))):
        return None
    if like is None or isinstance(like, str):
        return _checked_name(name, "none" if value is None else text)
    try:
        number = (
            {"true": True, "false": False}[text.lower()]
            if isinstance(like, bool)
            else type(like)(text)
        )
    except KeyError, ValueError:
        raise ValueError(f"{name} takes a value like {default!r}, not {text!r}") from None
    may_be_zero = isinstance(like, bool) or "seed" in name or name == "weight_decay"
    if not (math.isfinite(number) or (number > 0 and "epsilon" in name)):
        raise ValueError(f"{name} must be finite, not {text}")
    if name not in SIGNED and (number < 0 or (number == 0 and not may_be_zero)):
        raise ValueError(f"{name} must be {'zero or more' if may_be_zero else 'positive'}: {text}")
    return number


def _checked_name(name: str, text: str) -> str:
    if text not in CHOICES.get(name, [text]):
        raise ValueError(f"{name} takes {' or '.join(CHOICES[name])}, not {text!r}")
    if name in MODELS and models.check_model(text)[0] and "back_end" in name:
        raise ValueError(f"{name} takes a back end alone, not {text!r}")
    if name in FRONT_ENDS and text != "none":
        models.check_model(f"{text}+att")
    if name in PROTECTORS:
        privacy.check_name(text)
    return text
