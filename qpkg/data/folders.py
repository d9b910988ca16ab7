"""A user's own recordings: a folder for each word, and optionally a table of speakers."""

import csv
import unicodedata
from collections import defaultdict
from io import StringIO
from itertools import dropwhile
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from qpkg.data.corpus import Corpus, TooFew, split_groups
from qpkg.data.decoding.media import media_files
from qpkg.files import StrPath

TABLE = "speakers.csv"
COLUMNS = ["file", "word", "speaker"]


def recordings(folder: Path) -> list[Path]:
    """List WORD/clip files. Folders such as ``_silence_`` and ``noise`` hold no words."""
    paths = media_files(folder, "*/*")
    return [p for p in paths if not p.parent.name.startswith("_") and p.parent.name != "noise"]


def is_labelled(folder: StrPath) -> bool:
    return bool(_table_in(Path(folder))) or len({p.parent for p in recordings(Path(folder))}) > 1


def labelled_folder(folder: StrPath, table: StrPath | None = None) -> Corpus:
    """Open ``WORD/clip`` files, split by speaker.

    Speakers come from ``table``, from ``speakers.csv`` in the folder, or from names like
    ``SPEAKER_nohash_0.wav``. With none of those, files are split singly and the name says so.
    """
    folder, name = Path(folder), Path(folder).resolve().name
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    if table := table or _table_in(folder):
        rows = _listed(folder, Path(table))
    else:
        paths = recordings(folder)
        rows = [(path, _plain(path.parent.name), speaker_in_name(path)) for path in paths]
    if not rows:
        raise ValueError(f"{folder} holds no recordings laid out as WORD/clip.wav")
    clips = pd.DataFrame(rows, columns=["path", "word", "speaker"])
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
    corpus = Corpus(name, clips.assign(split=split_groups(clips["speaker"])), kept_apart=group)
    if len(corpus.words) < 2:
        raise TooFew(f"{folder} holds only one word")
    if unlearned := set(corpus.words) - set(corpus.split("train")["word"]):
        raise TooFew(f"too few speakers in {folder} say {min(unlearned)!r}: none is in training")
    return corpus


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


def _listed(folder: Path, table: Path) -> list[tuple[Path, str, str]]:
    # A row may give a file's path in the folder, or just its name.
    known = defaultdict(list)
    paths = [*media_files(folder, "**/*"), *recordings(folder)]
    # Where a word's folder is a link to a deeper one, its files go by the word.
    for path in {(path.parent.resolve(), path.name): path for path in paths}.values():
        for spelling in {path.relative_to(folder).as_posix(), path.name, path.resolve().as_posix()}:
            known[_plain(spelling)].append(path)
    rows: dict[Path, tuple[Path, str, str]] = {}
    for file, word, speaker in _read(table).itertuples(index=False):
        file = file.replace("\\", "/").removeprefix("./")
        found = known.get(f"{word}/{file}") or known.get(file, [])
        if len(found) != 1:
            raise ValueError(
                f"{table} lists {file!r}, which matches {len(found)} files in {folder}"
            )
        if not word or not speaker:
            raise ValueError(f"{table} gives no word or no speaker for {file!r}")
        if rows.setdefault(found[0], (found[0], word, speaker))[1:] != (word, speaker):
            raise ValueError(f"{table} lists {file!r} twice, with different labels")
    if unlisted := set(recordings(folder)) - rows.keys():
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
    rows = rows[COLUMNS].fillna("").map(_plain)
    return rows[(rows != "").any(axis=1)]
