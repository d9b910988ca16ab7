"""A user's own recordings, labelled by their folders, by their names, or in a table."""

import csv
import re
import unicodedata
from collections import defaultdict
from io import StringIO
from itertools import dropwhile
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from qpkg.data.corpus import Corpus, split_groups
from qpkg.data.decoding.media import SUFFIXES, media_files
from qpkg.errors import TooFew
from qpkg.files import StrPath

SAMPLE = Path(__file__).parent / "sample"
TABLE = "speakers.csv"
COLUMNS = ["file", "word", "speaker"]
FIELDS = "word", "speaker", "split"  # of a pattern
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval"], "test"),
}
LAYOUTS = (
    f"sort them into a folder for each word, list them in {TABLE} (columns file, word and "
    "speaker), or give the pattern of their names, such as {word}_{speaker}_{n}"
)
Row = tuple[Path, str, str, str]  # with its word, speaker and split; the last two may be empty


def recordings(folder: Path) -> list[Path]:
    """List WORD/clip files. Folders such as ``_silence_`` and ``noise`` hold no words."""
    paths = media_files(folder, "*/*")
    return [p for p in paths if not p.parent.name.startswith("_") and p.parent.name != "noise"]


def is_labelled(folder: StrPath) -> bool:
    return bool(_table_in(Path(folder))) or len({p.parent for p in recordings(Path(folder))}) > 1


def labelled_folder(folder: StrPath, table: StrPath | None = None, pattern: str = "") -> Corpus:
    """Open ``WORD/clip`` files, or any that a ``pattern`` or a table labels, split by speaker.

    Speakers come from the pattern, ``table``, ``speakers.csv`` in the folder, or names like
    ``SPEAKER_nohash_0.wav``. With none of those, files are split singly and the name says so.
    """
    folder, name = Path(folder), Path(folder).resolve().name
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    if pattern and table:
        raise ValueError("give a table of speakers or a pattern, not both")
    if pattern:
        rows = _matched(folder, pattern)
    elif table := table or _table_in(folder):
        rows = _listed(folder, Path(table))
    else:
        rows = [(p, _plain(p.parent.name), speaker_in_name(p), "") for p in recordings(folder)]
    if not rows and media_files(folder, "**/*"):
        raise ValueError(f"the recordings in {folder} are not labelled: {LAYOUTS}")
    if not rows:
        raise ValueError(f"{folder} holds no recordings")
    clips = pd.DataFrame(rows, columns=["path", *FIELDS])
    for column in "word", "speaker":  # one person must not count as two for a capital letter
        clips[column] = clips.groupby(clips[column].str.casefold())[column].transform("first")
    unnamed, group = clips["speaker"] == "", "speaker"
    if unnamed.all():
        names = [f"{path.parent.name}/{path.name}" for path in clips["path"]]
        clips, group = clips.assign(speaker=names), "path"
        name += " (speakers unknown, so not kept apart)"
    elif unnamed.any():
        raise ValueError(
            f"{clips['path'][unnamed].iloc[0]} names no speaker, though other files do: name it "
            f"SPEAKER_nohash_N, or give every file's speaker in {TABLE}"
        )
    synthetic = folder.resolve() == SAMPLE.resolve()
    clips = clips.assign(split=_splits(clips))
    corpus = Corpus("bundled sample" if synthetic else name, clips, synthetic, group)
    if len(corpus.words) < 2:
        raise TooFew(f"{folder} holds only one word")
    if unlearned := set(corpus.words) - set(corpus.split("train")["word"]):
        raise TooFew(f"too few speakers in {folder} say {min(unlearned)!r}: none is in training")
    return corpus


def _splits(clips: pd.DataFrame) -> pd.Series:
    """Take the splits that were given, and make up what they lack."""
    if (clips["split"] == "").all():
        return split_groups(clips["speaker"])
    given = clips["split"].str.casefold().map(SPLIT_NAMES)
    if given.isna().any():
        path, split = clips.loc[given.isna().idxmax(), ["path", "split"]]
        raise ValueError(f"the split of {path} is {split!r}: use train, validation or test")
    if not (given == "validation").any() and (given == "train").any():
        spared = split_groups(clips["speaker"][given == "train"], test=0.15) == "test"
        given[spared.index[spared]] = "validation"
    return given


def _matched(folder: Path, pattern: str) -> list[Row]:
    """Label each file by its name without the suffix or, if the pattern has slashes, its path."""
    stem, dot, suffix = _plain(pattern).replace("\\", "/").rpartition(".")
    whole = stem if f"{dot}{suffix.lower()}" in {*SUFFIXES, ".*"} else stem + dot + suffix
    pieces = re.split(r"\{(\w*)\}", whole.replace("*", "{}"))
    texts, fields = pieces[::2], pieces[1::2]
    if "word" not in fields or any(fields.count(name) > 1 for name in FIELDS):
        raise ValueError(f"the pattern {pattern!r} needs {{word}}, and each field only once")

    def expression(hole: str) -> re.Pattern[str]:
        holes = [f"(?P<{name}>{hole})" if name in FIELDS else hole for name in fields]
        pairs = zip(map(re.escape, texts), [*holes, ""], strict=True)
        return re.compile("(?:.*/)?" + "".join(map("".join, pairs)), re.IGNORECASE)

    shortest, longest, rows = expression("[^/]+?"), expression("[^/]+"), []
    for path in media_files(folder, "**/*"):
        inside = path.relative_to(folder)
        if any(part.startswith("_") or part == "noise" for part in inside.parent.parts):
            continue
        name = _plain(inside.with_suffix("").as_posix())
        one, other = shortest.fullmatch(name), longest.fullmatch(name)
        if not one or not other:
            raise ValueError(f"{path} does not match the pattern {pattern}")
        if (found := one.groupdict()) != other.groupdict():
            raise ValueError(
                f"{path} matches the pattern {pattern} both as {found} and as "
                f"{other.groupdict()}: give each part of the name a field, or use {TABLE}"
            )
        rows.append((path, found["word"], found.get("speaker", ""), found.get("split", "")))
    return rows


def speaker_in_name(path: Path) -> str:
    return _plain(path.name.rpartition("_nohash_")[0])


def read_text(path: Path) -> str:
    """Read a file that a person saved, in UTF-8, UTF-16 or Windows-1252."""
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def _table_in(folder: Path) -> Path | None:
    return next((path for path in folder.glob("*") if path.name.lower() == TABLE), None)


def _plain(text: str) -> str:
    """Spell accents and spaces one way: macOS and spreadsheets differ."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _listed(folder: Path, table: Path) -> list[Row]:
    # A row may give a file's path in the folder, or just its name.
    known = defaultdict(list)
    paths = [*media_files(folder, "**/*"), *recordings(folder)]
    # Where a word's folder is a link to a deeper one, its files go by the word.
    for path in {(path.parent.resolve(), path.name): path for path in paths}.values():
        for spelling in {path.relative_to(folder).as_posix(), path.name, path.resolve().as_posix()}:
            known[_plain(spelling)].append(path)
    rows: dict[Path, Row] = {}
    for file, word, speaker, split in _read(table).itertuples(index=False):
        file = file.replace("\\", "/").removeprefix("./")
        found = known.get(f"{word}/{file}") or known.get(file, [])
        if len(found) != 1:
            raise ValueError(
                f"{table} lists {file!r}, which matches {len(found)} files in {folder}"
            )
        if not word or not speaker:
            raise ValueError(f"{table} gives no word or no speaker for {file!r}")
        if rows.setdefault(found[0], row := (found[0], word, speaker, split)) != row:
            raise ValueError(f"{table} lists {file!r} twice, with different labels")
    flat = media_files(folder) if any(path.parent == folder for path in rows) else []
    if unlisted := {*recordings(folder), *flat} - rows.keys():
        raise ValueError(f"{table} has no row for {min(unlisted)}")
    return sorted(rows.values())


def _read(table: Path) -> pd.DataFrame:
    # Spreadsheets often have a title above the header.
    body = dropwhile(
        lambda line: not all(c in line.lower() for c in COLUMNS), read_text(table).splitlines()
    )
    try:
        lines = StringIO("\n".join(body) or "no,header")
        rows = pd.read_csv(
            lines, sep=None, engine="python", dtype=str, keep_default_na=False, index_col=False
        )
    except (ValueError, csv.Error) as error:
        raise ValueError(f"cannot read {table}: {error}") from error
    rows = rows.rename(columns=lambda name: name.strip().lower())
    if any(list(rows.columns).count(name) != 1 for name in COLUMNS):
        raise ValueError(f"{table} needs one column each named {', '.join(COLUMNS)}")
    rows = rows.loc[:, ~rows.columns.duplicated()].reindex(columns=[*COLUMNS, "split"])
    rows = rows.astype(object).fillna("").map(_plain)
    return rows[(rows != "").any(axis=1)]
