"""Decode each recording once, into a small file of 8-bit crops and 16-bit sound."""

import hashlib
import inspect
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from tqdm import tqdm

from qpkg.data import faces
from qpkg.data.corpus import Corpus
from qpkg.data.decoding import audio, media, mouth, video
from qpkg.data.decoding.video import SAMPLES_PER_FRAME
from qpkg.files import StrPath, replacing, state_of
from qpkg.threads import in_threads

METADATA = {"format": "qpkg.recording", "version": "1"}
USUAL_FRAMES = {"drawn": 25, "grid": 75, "lrw": 29, "own": 1}
LRW_MOUTH = mouth.Box(163, 127, 96)  # rows 115 to 211 and columns 79 to 175, of 256
WORD_FRAMES = 13
AT_ONCE = 64  # recordings handed to the threads; an interrupt waits for no more than these


def decode(path: Path, source: str, region: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a recording's square crops of the "mouth" or the whole "frame", and its wave."""
    frames, wave = faces.talking_face(path) if source == "drawn" else video.load_recording(path)
    _, height, width = frames.shape
    if audio.is_silent(wave):
        raise ValueError(f"{path} is silent")
    if source == "lrw" and (height, width) != (256, 256):
        raise ValueError(f"{path} is {width}×{height}, but LRW's frames are 256×256")
    if region == "frame":
        box = mouth.whole_frame(frames)
    elif source in ("grid", "own"):
        try:
            box = mouth.find_mouth(frames)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    else:
        box = LRW_MOUTH if source == "lrw" else faces.MOUTH
    return mouth.crop(frames, box, size), wave


def _store(frames: np.ndarray, wave: np.ndarray, file: Path) -> None:
    tensors = {"frames": frames, "wave": np.rint(32767 * wave).astype(np.int16)}
    digest = hashlib.sha256(safetensors.numpy.save(tensors)).hexdigest()[:24]
    with replacing(file) as partial:
        safetensors.numpy.save_file(tensors, partial, METADATA | {"digest": digest})


def cached(
    corpus: Corpus, folder: StrPath, *, size: int, region: str = "mouth"
) -> tuple[Corpus, pd.DataFrame]:
    """Decode whatever ``folder`` still lacks, on every core.

    Returns the usable clips, with their ``cached`` file and a ``digest`` of what it holds, and a
    table of problems. A recording that is corrupt, has no sound or ends before its word is left
    out. A short one is padded.
    """
    modules = audio, faces, media, mouth, video
    code = "".join(inspect.getsource(part) for part in (decode, _store, *modules))
    settings = hashlib.sha256(f"{code}{region}{size}".encode()).hexdigest()
    files, digests, lengths, loudest, problems = {}, {}, {}, {}, {}

    def prepare(job: tuple[Path, str]) -> None:
        path, source = job
        try:
            name = f"{settings}{source}{state_of(path.resolve())}"
            key = hashlib.sha256(os.fsencode(name)).hexdigest()[:24]
            file = Path(folder) / "recordings" / key[:2] / f"{key}.safetensors"
            decoded = None if file.exists() else decode(path, source, region, size)
        except (ValueError, OSError) as error:
            problems[path] = "left out", str(error)
            return
        if decoded:
            _store(*decoded, file)
        with safetensors.safe_open(file, "np") as stored:
            files[path], lengths[path] = str(file), stored.get_slice("frames").get_shape()[0]
            digests[path] = stored.metadata()["digest"]
            if source == "own":  # nothing else says where its word is
                energy = np.square(stored.get_tensor("wave"), dtype=float)
                start = audio.busiest(energy, WORD_FRAMES * SAMPLES_PER_FRAME)
                middle = start // SAMPLES_PER_FRAME + WORD_FRAMES // 2
                loudest[path] = min(middle, lengths[path] - 1)
        if lengths[path] < USUAL_FRAMES[source]:
            cause = f"{path} has {lengths[path]} frames, not {USUAL_FRAMES[source]}"
            problems[path] = "padded", cause

    jobs = list(dict.fromkeys(zip(corpus.clips["path"], corpus.clips["source"], strict=True)))
    # Processes under torchrun start at different places, and so find most files already made.
    start = len(jobs) * int(os.environ.get("RANK", 0)) // int(os.environ.get("WORLD_SIZE", 1))
    jobs = jobs[start:] + jobs[:start]
    with tqdm(total=len(jobs), desc="decoding", delay=5, mininterval=2) as progress:
        for first in range(0, len(jobs), AT_ONCE):
            progress.update(len(in_threads(prepare, jobs[first : first + AT_ONCE])))

    length = corpus.clips["path"].map(lengths).astype(float)
    for path in corpus.clips["path"][corpus.clips["centre"] >= length]:
        problems[path] = (
            "left out",
            f"{path} ends after {lengths[path]} frames, before a word in it",
        )
    rows = [(outcome, cause) for _, (outcome, cause) in sorted(problems.items())]
    rows += [("left out", cause) for cause in corpus.clips.attrs.get("left_out", ())]
    paths = corpus.clips["path"]
    centres = paths.map(loudest).fillna(corpus.clips["centre"]).astype(int)
    clips = corpus.clips.assign(cached=paths.map(files), digest=paths.map(digests), centre=centres)
    try:
        usable = replace(corpus, clips=clips[clips["centre"] < length])
    except ValueError as error:
        raise ValueError(f"{error}. Of {len(rows)} problems, the first: {rows[0][1]}") from error
    return usable, pd.DataFrame(rows, columns=["outcome", "cause"])


def read_frames(files: Iterable[str], centres: Iterable[int], count: int) -> np.ndarray:
    """Return ``count`` 8-bit frames around each centre, repeating a recording's first or last."""
    clips = []
    for file, centre in zip(files, centres, strict=True):
        clips.append(_window(file, "frames", centre - count // 2, count, "edge"))
    return np.stack(clips)


def read_wave(file: str, centre: int, count: int) -> np.ndarray:
    """Return the sound of the same frames, with silence beyond the recording."""
    start, length = (centre - count // 2) * SAMPLES_PER_FRAME, count * SAMPLES_PER_FRAME
    return _window(file, "wave", start, length, "constant") / np.float32(32767)


def _window(file: str, name: str, start: int, length: int, mode: str) -> np.ndarray:
    with safetensors.safe_open(file, "np") as stored:
        values = stored.get_slice(name)
        first, last = max(start, 0), min(start + length, values.get_shape()[0])
        window: np.ndarray = values[first:last]
    if len(window) == length:
        return window
    padding = [(first - start, start + length - last)] + [(0, 0)] * (window.ndim - 1)
    return np.asarray(np.pad(window, padding, mode))  # type: ignore[call-overload]
