"""Batches of noisy filterbanks and mouth crops, made on the fly from the cache."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qpkg.data.cache import read_frames, read_wave
from qpkg.data.corpus import Corpus
from qpkg.data.examples import Batch
from qpkg.data.features import filterbanks
from qpkg.data.mixing import mix, stretch_of
from qpkg.quantum.jit import kernel

SNRS_DB = (15, 10, 5, 0, -5)


@dataclass(frozen=True, eq=False)
class WordClips:
    """One split of a cached corpus, as ``Examples``.

    A batch holds, for each of ``streams``, clips of shape (N, T, H, W) in [0, 1]: "audio" is one
    frame of 40 bands by 4 columns a video frame, and "video" is ``frames`` crops, trimmed to 11/12
    of the cached size. Each clip gets one of ``noises`` at one of ``snrs_db``. Only in the training
    split do the noise, the crop and a mirroring change from epoch to epoch.
    """

    corpus: Corpus
    split: str
    frames: int
    noises: Mapping[str, np.ndarray]
    streams: Sequence[str] = ("audio", "video")
    snrs_db: Sequence[float] = SNRS_DB
    seed: int = 0

    @cached_property
    def clips(self) -> pd.DataFrame:
        return self.corpus.split(self.split)

    @cached_property
    def targets(self) -> np.ndarray:
        return self.corpus.labels(self.split)

    @cached_property
    def fingerprint(self) -> str:
        settings = self.split, self.frames, self.streams, self.snrs_db, self.seed
        digest = hashlib.sha256(repr([list(self.clips["digest"]), settings]).encode())
        for array in self.clips["centre"].to_numpy(), self.targets, *self.noises.values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def batch(self, indices: np.ndarray, epoch: int) -> Batch:
        rows = self.clips.iloc[indices]
        draw = [self.seed, epoch] if self.split == "train" else [0, 0]
        makers = {"audio": self._audio, "video": self._video}
        return tuple(
            makers[stream](
                rows, [np.random.default_rng([*draw, ord(stream[0]), i]) for i in indices]
            )
            for stream in self.streams
        )

    def _audio(self, rows: pd.DataFrame, rngs: list[np.random.Generator]) -> np.ndarray:
        noises, waves = list(self.noises.values()), []
        for file, centre, rng in zip(rows["cached"], rows["centre"], rngs, strict=True):
            wave = read_wave(file, centre, self.frames)
            if noises:
                noise = stretch_of(noises[rng.integers(len(noises))], len(wave), rng)
                wave = mix(wave, noise, snr_db=float(rng.choice(self.snrs_db)))
            waves.append(wave)
        return filterbanks(np.stack(waves))[:, None]

    def _video(self, rows: pd.DataFrame, rngs: list[np.random.Generator]) -> np.ndarray:
        clips = read_frames(rows["cached"], rows["centre"], self.frames)
        margin = -(-clips.shape[-1] // 24)
        size = clips.shape[-1] - 2 * margin
        out = np.empty((*clips.shape[:2], size, size), np.float32)
        for clip, rng, target in zip(clips, rngs, out, strict=True):
            top, left, mirrored = margin, margin, False
            if self.split == "train":
                top, left = rng.integers(2 * margin + 1, size=2)
                mirrored = bool(rng.choice([False, True]))
            _crop(clip, top, left, mirrored, target)
        return out


@kernel
def _crop(clip: np.ndarray, top: int, left: int, mirrored: bool, out: np.ndarray) -> None:
    """Cut a window from 8-bit frames, and scale it to [0, 1]. NumPy is slow on a mirrored view."""
    count, height, width = out.shape
    left = clip.shape[2] - left - width if mirrored else left
    for frame in range(count):
        for row in range(height):
            source, target = clip[frame, top + row, left:], out[frame, row]
            if mirrored:
                for t in range(width):
                    target[t] = np.float32(source[np.uint64(width - 1 - t)]) / np.float32(255)
            else:
                for t in range(width):
                    target[t] = np.float32(source[t]) / np.float32(255)
