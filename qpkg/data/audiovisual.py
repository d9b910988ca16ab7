"""Corpora with sound and picture: LRW, GRID, and drawn faces for the bundled voices.

Beyond the usual columns, each clip has ``centre``, the frame at the middle of its word, and
``source``, which says how to decode its recording. ``clips.attrs["left_out"]`` holds the
reason for each recording that gave no clip.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from qpkg.data.commands import speech_commands
from qpkg.data.corpus import SPLITS, Corpus, hashed_split
from qpkg.data.decoding.media import VIDEO_SUFFIXES, media_files
from qpkg.data.folders import is_labelled, labelled_folder, read_text
from qpkg.files import StrPath

LRW_SPLITS = {"train": "train", "val": "validation", "test": "test"}
LRW_HOME = "https://www.robots.ox.ac.uk/~vgg/data/lip_reading/lrw1.html"
GRID_UNITS_PER_FRAME = 1000


def talkers(name: str, data: StrPath | None = None, *, words: Sequence[str] = ()) -> Corpus:
    """Open "lrw" or "grid" in the folder ``data``, or "drawn"; ``words`` picks a subset.

    If ``data`` is itself a folder of WORD/clip videos, that is opened instead. With ``data``,
    "drawn" stands for whichever corpus is there, and never for the drawn faces.
    """
    if name not in ("drawn", "grid", "lrw"):
        raise ValueError(f"unknown corpus {name!r}: choose drawn, grid or lrw")
    wanted = {word.lower() for word in words}
    if data and is_labelled(data) and _is_own_video(Path(data)):
        corpus = labelled_folder(data)
        lower = corpus.clips["word"].str.lower()
        corpus = replace(corpus, clips=corpus.clips.assign(word=lower, centre=0, source="own"))
    elif name == "drawn":
        corpus = _whichever(data, wanted) if data else _drawn()
    else:
        corpus = _grid(data) if name == "grid" else _lrw(data, wanted)
    if missing := wanted - set(corpus.words):
        raise ValueError(f"{corpus.name} has no clips of {', '.join(sorted(missing))}")
    return replace(corpus, clips=corpus.clips[corpus.clips["word"].isin(wanted or corpus.words)])


def _drawn() -> Corpus:
    clips = speech_commands().clips.assign(centre=12, source="drawn")
    return Corpus("bundled voices with drawn faces", clips, synthetic=True)


def _whichever(data: StrPath, words: set[str]) -> Corpus:
    with suppress(FileNotFoundError):
        return _grid(data)
    with suppress(FileNotFoundError):
        return _lrw(data, words)
    raise FileNotFoundError(
        f"{data} holds no videos laid out as WORD/clip, as GRID (grid/sN and grid/alignments) or "
        "as LRW (lipread_mp4/WORD/train): get GRID with `qpkg fetch grid --data DIR`, or leave "
        "out --data to use the drawn faces"
    )


def _videos(folder: Path) -> list[Path]:
    return media_files(folder, suffixes=VIDEO_SUFFIXES)


def _is_own_video(folder: Path) -> bool:
    videos = _videos(folder) or media_files(folder, "*/*", suffixes=VIDEO_SUFFIXES)
    return bool(videos) and not (folder / "alignments").is_dir()


def _lrw(data: StrPath | None, words: set[str]) -> Corpus:
    places = (
        [Path(data) / inner for inner in ("lrw/lipread_mp4", "lipread_mp4", "lrw", "")]
        if data
        else []
    )
    root = next((place for place in places if any(place.glob("*/train"))), None)
    if root is None:
        raise FileNotFoundError(
            f"no LRW was found in {data or '--data, which is not set'}. LRW needs a data-sharing "
            f"agreement with the BBC: apply at {LRW_HOME}, then unpack it as "
            "DIR/lipread_mp4/WORD/{train,val,test}/ and pass --data DIR"
        )
    rows = [
        (path, folder.name.lower(), split)
        for folder in sorted(root.iterdir())
        if not words or folder.name.lower() in words
        for inner, split in LRW_SPLITS.items()
        for path in _videos(folder / inner)
    ]
    if not rows:
        raise ValueError(f"{root} has no clips of {', '.join(sorted(words)) or 'any word'}")
    clips = pd.DataFrame(rows, columns=["path", "word", "split"])
    # LRW names no speakers; its official splits are by broadcast date.
    return Corpus(
        "LRW", clips.assign(speaker="unknown", centre=14, source="lrw"), kept_apart="path"
    )


def _grid(data: StrPath | None) -> Corpus:
    places = [Path(data) / "grid", Path(data)] if data else []
    root = next((place for place in places if (place / "alignments").is_dir()), None)
    folders = [folder for folder in sorted(root.glob("s[0-9]*")) if _videos(folder)] if root else []
    if root is None or not folders:
        raise FileNotFoundError(
            f"no GRID was found in {data or '--data, which is not set'}: download it with "
            "`qpkg fetch grid --data DIR` and pass the same --data DIR"
        )
    alignments = {
        folder.name: {path.stem: path for path in folder.glob("[!.]*.align")}
        for folder in sorted((root / "alignments").iterdir())
    }
    rows, left_out = [], []
    for folder in folders:
        videos = {path.stem: path for path in _videos(folder)}
        # The published folders are mislabelled, but each talker has sentences of their own.
        overlaps = {name: len(videos.keys() & found.keys()) for name, found in alignments.items()}
        best = max(overlaps, key=lambda name: (overlaps[name], name == folder.name), default="")
        own = alignments.get(best, {})
        if 2 * overlaps.get(best, 0) < min(len(videos), len(own)):
            own = {}  # another talker's, who happens to share a few sentences
        for sentence, path in videos.items():
            try:
                if sentence not in own:
                    raise ValueError(f"{path} has no .align file in {root / 'alignments'}")
                words = _aligned_words(own[sentence])
                rows += [(path, word, folder.name, sentence, centre) for word, centre in words]
            except (ValueError, OSError) as error:
                left_out.append(str(error))
                print(f"Left out: {error}", file=sys.stderr)
    if not rows:
        raise ValueError(f"no video in {root} has a usable .align file in {root / 'alignments'}")
    clips = pd.DataFrame(rows, columns=["path", "word", "speaker", "sentence", "centre"])
    speakers = clips["speaker"].unique()
    enough_talkers = set(map(hashed_split, speakers)) == set(SPLITS)
    group = "speaker" if enough_talkers else "sentence"
    clips = clips.assign(split=clips[group].map(hashed_split), source="grid")
    clips.attrs["left_out"] = tuple(left_out)
    name = f"GRID, talker {speakers[0]}" if len(speakers) == 1 else f"GRID, {len(speakers)} talkers"
    return Corpus(name, clips, kept_apart=group)


def _aligned_words(path: Path) -> list[tuple[str, int]]:
    """Return each word with its middle frame, leaving out pauses and spoken letters."""
    try:
        lines = [line.split() for line in read_text(path).splitlines() if line.strip()]
        return [
            (word.lower(), (int(start) + int(end)) // (2 * GRID_UNITS_PER_FRAME))
            for start, end, word in lines
            if len(word) > 1 and word.lower() not in ("sil", "sp")
        ]
    except ValueError as error:
        raise ValueError(f"{path} is not an alignment: expected lines of START END WORD") from error
