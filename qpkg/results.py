"""A chapter's tables with their provenance: a run's own, or those recorded in the book."""

import json
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd

from qpkg.files import SOURCE, StrPath, replacing, sole_writer

FORMAT, VERSION = "qpkg.results", 2
RECORDED = SOURCE / "book" / "results"
NOT_OURS = "{} was not written by qpkg: move it, or choose another --out"
FORMULA = r"^(?=[=+\-@\t\r'])"  # a spreadsheet shows what follows an apostrophe as text


@dataclass(frozen=True)
class Results:
    """``record`` is the provenance, and ``files`` each part's CSV. The main table's name is ""."""

    chapter: str
    record: dict[str, Any]
    files: Mapping[str, str]
    recorded_in_book: bool = False

    @classmethod
    def of(
        cls, chapter: str, record: dict[str, Any], tables: Mapping[str, pd.DataFrame]
    ) -> Results:
        named = {part: table.assign(data=record["data"]) for part, table in tables.items()}
        files = {part: as_csv(table) for part, table in named.items()}
        texts = {part: _text_columns(table) for part, table in named.items()}
        return cls(
            chapter, {"format": FORMAT, "version": VERSION, **record, "tables": texts}, files
        )

    @classmethod
    def load(cls, chapter: str, folder: StrPath = RECORDED) -> Results:
        record, folder = provenance(chapter, folder=folder), Path(folder)
        paths = {part: folder / _file(chapter, part) for part in _parts(chapter, record, folder)}
        files = {part: path.read_text("utf-8-sig") for part, path in paths.items()}
        return cls(chapter, record, files, folder.resolve() == RECORDED.resolve())

    @property
    def synthetic(self) -> bool:
        return "(synthetic)" in self.record["data"]

    def __contains__(self, part: str) -> bool:
        return part in self.files

    def table(self, part: str | None = None) -> pd.DataFrame:
        """Return the main table, or a part. Text stays text, even "null" or "007"."""
        if (part := part or "") not in self.files:
            raise FileNotFoundError(f"these results have no {_file(self.chapter, part)}")
        listed = self.record.get("tables")
        texts = listed[part] if listed else ["word", "guess", "data"]
        options = {"keep_default_na": False, "na_values": [""], "dtype": dict.fromkeys(texts, str)}
        table = pd.read_csv(StringIO(self.files[part]), **options)
        plain = {n: table[n].fillna("").str.removeprefix("'") for n in texts} if listed else {}
        return table.assign(**plain)

    def write(self, folder: Path) -> None:
        """Replace the chapter's tables and provenance in a folder, all or none."""
        path = folder / f"{self.chapter}.json"
        with sole_writer(path), ExitStack() as last:
            before = own_tables(self.chapter, folder)
            for part in self.files.keys() - before:
                if (other := folder / _file(self.chapter, part)).exists():
                    raise ValueError(NOT_OURS.format(other))
            last.enter_context(replacing(path)).write_text(json.dumps(self.record, indent=1) + "\n")
            with ExitStack() as tables:
                for part, text in self.files.items():
                    partial = tables.enter_context(replacing(folder / _file(self.chapter, part)))
                    partial.write_text(text, "utf-8", "replace")
                # Only renaming is left. Whoever looks meanwhile finds no results, not a mixture.
                between = {"format": FORMAT, "tables": dict.fromkeys([*before, *self.files])}
                with replacing(path) as partial:
                    partial.write_text(json.dumps(between))
            for part in set(before) - self.files.keys():
                (folder / _file(self.chapter, part)).unlink(missing_ok=True)


def as_csv(table: pd.DataFrame) -> str:
    """Write a table so that no spreadsheet takes its text for a formula."""
    escaped = {n: table[n].str.replace(FORMULA, "'", regex=True) for n in _text_columns(table)}
    return str(
        table.assign(**escaped).to_csv(index=False, float_format="%.6g", lineterminator="\n")
    )


def _text_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if pd.api.types.infer_dtype(table[name]) == "string"]


def _file(chapter: str, part: str) -> str:
    return f"{chapter}-{part}.csv" if part else f"{chapter}.csv"


def _parts(chapter: str, record: dict[str, Any], folder: Path) -> list[str]:
    if "tables" in record:
        return [part for part in record["tables"] if re.fullmatch(r"[\w-]*", part)]
    # Version 1 lists no tables, but each of them names its data in a last column.
    found = []
    for path in [*folder.glob(f"{chapter}.csv"), *folder.glob(f"{chapter}-*.csv")]:
        with path.open("rb") as file:
            if re.search(rb",data\s*$", file.readline()):
                found.append(path.stem[len(chapter) + 1 :])
    return found


def own_tables(chapter: str, folder: Path) -> list[str]:
    """Return the parts that an earlier run left in a folder. Refuse to replace anything else."""
    path, main = folder / f"{chapter}.json", folder / _file(chapter, "")
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (record := json.loads(path.read_bytes()))["format"] == FORMAT:
            return _parts(chapter, record, folder)
    for other in filter(Path.exists, [path, main]):
        raise ValueError(NOT_OURS.format(other))
    return []


def provenance(chapter: str, *, folder: StrPath = RECORDED) -> dict[str, Any]:
    """Return the data, settings, code, hardware and command behind a chapter's results."""
    path = Path(folder) / f"{chapter}.json"
    record: dict[str, Any] = json.loads(path.read_bytes())
    if record.get("format") == FORMAT and "version" not in record:
        raise FileNotFoundError(f"{path} was interrupted while being replaced: repeat the run")
    if record.get("format") != FORMAT or record["version"] not in (1, VERSION):
        raise ValueError(f"{path} is not a {FORMAT} file of version {VERSION} or earlier")
    return record


def recorded(chapter: str, part: str | None = None, *, folder: StrPath = RECORDED) -> pd.DataFrame:
    """Read a table of results: by default, one measured on real data for this book."""
    return Results.load(chapter, folder).table(part)


def published(name: str) -> pd.DataFrame:
    """Read figures that one of the papers reports, such as ``"yang2021-table2"``."""
    return pd.read_csv(RECORDED / "published" / f"{name}.csv")
