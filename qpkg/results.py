"""Write a chapter's tables with their provenance, and read those recorded in the book."""

import json
import os
import platform
from dataclasses import asdict, is_dataclass
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import pandas as pd

import qpkg
from qpkg.files import StrPath, is_first_process, replacing
from qpkg.running.parameters import SOURCE

FORMAT, VERSION = "qpkg.results", 1
RECORDED = SOURCE / "book" / "results"
LIBRARIES = "numpy", "numba", "torch", "accelerate", "pennylane", "librosa", "qiskit", "qiskit-aer"


class Study:
    """One run of a chapter: its data, its settings and the folder for its results."""

    def __init__(self, chapter: str, data: str, *, out: StrPath, **settings: Any) -> None:
        self.chapter, self.data, self.out = chapter, data, Path(out)
        self.settings = {
            name: asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
            for name, value in settings.items()
        }
        self.cache = self.out / "cache"

    def __repr__(self) -> str:
        lines = (f"{name}: {value}" for name, value in {"data": self.data, **self.settings}.items())
        return "\n".join(lines)

    def save(self, table: pd.DataFrame, part: str | None = None) -> None:
        """Write ``CHAPTER.csv`` or ``CHAPTER-part.csv``, and ``CHAPTER.json`` beside it."""
        import torch

        if not is_first_process():
            return
        provenance = {
            "format": FORMAT,
            "version": VERSION,
            "data": self.data,
            "command": os.environ.get("QPKG_COMMAND", f"papermill {self.chapter}.ipynb"),
            "settings": self.settings,
            "date": datetime.now(UTC).date().isoformat(),
            "processes": int(os.environ.get("WORLD_SIZE", 1)),
            "hardware": f"{os.cpu_count()} {platform.machine()} cores"
            + (f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""),
            "versions": {"python": platform.python_version(), "qpkg": qpkg.__version__}
            | {name: _version(name) for name in LIBRARIES},
        }
        with replacing(self.out / _file(self.chapter, part)) as partial:
            table.assign(data=self.data).to_csv(partial, index=False, float_format="%.6g")
        with replacing(self.out / f"{self.chapter}.json") as partial:
            partial.write_text(json.dumps(provenance, indent=1) + "\n")


def _version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:
        return None


def _file(chapter: str, part: str | None) -> str:
    return f"{chapter}-{part}.csv" if part else f"{chapter}.csv"


def provenance(chapter: str, *, folder: StrPath = RECORDED) -> dict[str, Any]:
    """Return the data, settings, versions, hardware and command behind a chapter's results."""
    path = Path(folder) / f"{chapter}.json"
    record: dict[str, Any] = json.loads(path.read_bytes())
    if (record.get("format"), record.get("version")) != (FORMAT, VERSION):
        raise ValueError(f"{path} is not a {FORMAT} file of version {VERSION}")
    return record


def describe(chapter: str) -> str:
    """Say where a chapter's recorded results came from."""
    record = provenance(chapter)
    return "\n".join(f"{name}: {record[name]}" for name in ("data", "command", "hardware"))


def quote(chapter: str, **numbers: float) -> None:
    """Let the text cite each number as ``{glue:text}`CHAPTER-name```."""
    from myst_nb import glue

    for name, value in numbers.items():
        glue(f"{chapter}-{name}", round(float(value), 4), display=False)


def recorded(chapter: str, part: str | None = None, *, folder: StrPath = RECORDED) -> pd.DataFrame:
    """Read a table of results: by default, one measured on real data for this book."""
    provenance(chapter, folder=folder)
    return pd.read_csv(Path(folder) / _file(chapter, part))


def published(name: str) -> pd.DataFrame:
    """Read figures that one of the papers reports, such as ``"yang2021-table2"``."""
    return pd.read_csv(RECORDED / "published" / f"{name}.csv")
