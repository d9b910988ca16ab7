"""Turn files into the clips that protectors take: arrays (N, T, H, W) in [0, 1]."""

from __future__ import annotations  # or signature() fails on names imported for types alone

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Literal

import numpy as np
from tqdm import tqdm

from qpkg.data.decoding.audio import MAX_SECONDS, SAMPLE_RATE, busiest, fit_length, load_speech
from qpkg.data.decoding.media import Source, has_picture
from qpkg.data.decoding.mouth import crop, whole_frame
from qpkg.data.decoding.video import FRAME_RATE, timed_frames
from qpkg.data.examples import Arrays
from qpkg.data.features import mel_spectrogram
from qpkg.threads import in_threads

if TYPE_CHECKING:
    from qpkg.data.corpus import Corpus

Decoder = Callable[[Path], np.ndarray]
Transform = Callable[[np.ndarray], np.ndarray]
CHUNK = 16  # files that a thread reads, and then transforms
SMALL_BYTES = 2**16
VIDEO_SIZE = 48
SLIVER_SECONDS = 0.2  # a shorter last part holds no word, and would cost a whole ε


def seconds_of_sound(
    path: Source, *, loudest: bool = False, max_seconds: float = MAX_SECONDS
) -> np.ndarray:
    """Return a recording as waves (N, 16000): every second, or only the ``loudest``.

    N follows from the length alone, so that it says nothing of what was said.
    """
    wave = load_speech(path, max_seconds=max_seconds)
    if loudest:
        return fit_length(wave, SAMPLE_RATE)[None]
    return _whole_seconds(wave, SAMPLE_RATE, "constant")


def seconds_of_video(path: Path, *, loudest: bool = False) -> np.ndarray:
    """Return the middle square of a video as clips (N, 25, 48, 48), cut as sound is.

    The ``loudest`` second is the one with the most movement.
    """
    frames, _ = timed_frames(path)
    frames = crop(frames, whole_frame(frames), VIDEO_SIZE) / np.float32(255)
    if loudest:
        movement = np.square(np.diff(frames, axis=0, prepend=frames[:1])).sum(axis=(1, 2))
        frames = frames[busiest(movement, FRAME_RATE) :][:FRAME_RATE]
    return _whole_seconds(frames, FRAME_RATE, "edge")


def _whole_seconds(values: np.ndarray, rate: int, fill: Literal["constant", "edge"]) -> np.ndarray:
    count = max(1, (len(values) + rate - round(SLIVER_SECONDS * rate)) // rate)
    if (missing := count * rate - len(values)) > 0:
        values = np.pad(values, [(0, missing)] + [(0, 0)] * (values.ndim - 1), fill)
    return values[: count * rate].reshape(count, rate, *values.shape[1:])


def mel_clips(waves: np.ndarray, *, scale: str = "log") -> np.ndarray:
    parts = [waves[start : start + CHUNK] for start in range(0, len(waves), CHUNK)]
    return np.concatenate([mel_spectrogram(part, scale=scale) for part in parts])[:, None]


def choose_stream(paths: Sequence[Path], stream: str | None) -> str:
    """Settle whether to read the sound or the picture: by default, the picture of videos."""
    if stream not in (None, "audio", "video"):
        raise ValueError(f"stream must be audio or video, not {stream!r}")
    return stream or ("video" if all(map(has_picture, paths)) else "audio")


def read_files(
    paths: Sequence[Path], read: Decoder, transform: Transform | None, progress: tqdm
) -> dict[Path, np.ndarray]:
    """Return each file's clips, using every core. A bad file is named on stderr, and left out."""
    # Threads that read small files side by side only fight over the GIL. One reads while the
    # others transform.
    reading = Lock() if transform else nullcontext()

    def some(start: int) -> dict[Path, np.ndarray]:
        found, chunk = {}, paths[start : start + CHUNK]
        with reading if _are_small(chunk) else nullcontext():
            for path in chunk:
                try:
                    found[path] = read(path)
                except (ValueError, OSError) as error:
                    progress.write(f"Left out: {error}", sys.stderr)
                progress.update()
        if not found or not transform:
            return found
        ends = np.cumsum([len(clips) for clips in found.values()])
        parts = np.split(transform(np.concatenate(list(found.values()))), ends[:-1])
        return dict(zip(found, parts, strict=True))

    chunks = in_threads(some, range(0, len(paths), CHUNK))
    return {path: clips for chunk in chunks for path, clips in chunk.items()}


def _are_small(paths: Sequence[Path]) -> bool:
    try:
        return sum(path.stat().st_size for path in paths) < SMALL_BYTES * len(paths)
    except OSError:
        return False  # reading will name the file


def read_corpus(
    corpus: Corpus, read: Decoder, transform: Transform | None = None
) -> tuple[Corpus, dict[str, Arrays]]:
    """Read one clip from each file. Returns the corpus less its bad files, and each split."""
    paths = list(corpus.clips["path"])
    with tqdm(total=len(paths), desc="reading", delay=5, mininterval=2) as progress:
        clips = read_files(paths, read, transform, progress)
    corpus = replace(corpus, clips=corpus.clips[corpus.clips["path"].isin(clips.keys())])
    return corpus, {
        split: Arrays(np.concatenate([clips.pop(p) for p in rows["path"]]), corpus.labels(split))
        for split, rows in corpus.splits()
    }


def video_clips(corpus: Corpus) -> tuple[Corpus, dict[str, Arrays]]:
    return read_corpus(corpus, partial(seconds_of_video, loudest=True))
