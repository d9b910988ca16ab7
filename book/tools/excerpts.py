"""The samples on which Wang 2023 measures privacy: whole frames, sound, and the lip region."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from qpkg.data.cache import cached, decode, read_frames
from qpkg.data.corpus import Corpus
from qpkg.data.decoding.media import media_files
from qpkg.data.mixing import Noises, load_noises, synthetic_noises
from qpkg.data.word_clips import WordClips
from qpkg.errors import TooFew
from qpkg.threads import in_threads

VIEWS = "video", "audio", "lips"
AUDIO_FRAME = 16  # columns of filterbanks, which last 160 ms


def draw_sample(corpus: Corpus, *, n_words: int, clips_each: int, known: int) -> Corpus:
    """Draw the victims, as the test split, and ``known`` other clips for an attacker to train on.

    The victims say ``n_words`` words, and each has a recording of their own. They are drawn from
    the corpus's training split, which is the only one that is large enough.
    """
    pool = corpus.split("train").sample(frac=1, random_state=0)
    victims = pool.iloc[:0]
    for word in pool["word"].value_counts().sample(frac=1, random_state=0).index:
        unused = pool[(pool["word"] == word) & ~pool["path"].isin(victims["path"])]
        if len(unused) >= clips_each and len(victims) < n_words * clips_each:
            victims = pd.concat([victims, unused.head(clips_each)])
    if len(victims) < n_words * clips_each:
        raise TooFew(
            f"{corpus.name} has too few training clips for {n_words} words of {clips_each}: lower "
            "sample_words or clips_each"
        )
    train, validation = (
        corpus.split(split).sample(frac=1, random_state=0).drop_duplicates("path").head(count)
        for split, count in [("test", known), ("validation", 1 + known // 8)]
    )
    parts = victims.assign(split="test"), train.assign(split="train"), validation
    return replace(corpus, clips=pd.concat(parts))


def view_of(
    sample: Corpus, view: str, *, frames: int, step: int, size: int, cache: Path, noises: Noises
) -> dict[str, np.ndarray]:
    """Return each split as clips (N, T, H, W): every ``step``-th picture, or frames of audio.

    As in the paper, each clip of "audio" has one of ``noises`` at one of five levels.
    """
    sample, _ = cached(sample, cache, size=size, region="mouth" if view == "lips" else "frame")

    def read(split: str, rows: pd.DataFrame) -> np.ndarray:
        if "audio" not in view:
            pictures = read_frames(rows["cached"], rows["centre"], frames)
            return pictures[:, ::step] / np.float32(255)
        heard = WordClips(sample, split, frames, noises if view == "audio" else {}, ["audio"])
        banks = heard.batch(np.arange(len(rows)), 0)[0][:, 0]
        count = banks.shape[-1] // AUDIO_FRAME
        return np.stack(np.split(banks[..., : count * AUDIO_FRAME], count, axis=-1), axis=1)

    return {split: read(split, rows) for split, rows in sample.splits()}


def one_clip_each(folder: Path, *, frames: int, step: int, size: int) -> np.ndarray:
    """Return the middle of one video from each TALKER/ folder, as whole frames (N, T, H, W)."""
    firsts = {path.parent: path for path in reversed(media_files(folder, "*/*"))}
    videos = in_threads(
        lambda path: decode(path, "grid", "frame", size)[0], sorted(firsts.values())
    )
    middles = [video[max(0, len(video) - frames) // 2 :][:frames:step] for video in videos]
    return np.stack(middles) / np.float32(255)


def noises_in(data: str | None, folder: str) -> Noises:
    """Return every noise in the data's folder of them or, without one, the synthetic ones."""
    if data and (Path(data) / folder).is_dir():
        return load_noises(Path(data) / folder, [])[0]
    return {name: wave for noises in synthetic_noises() for name, wave in noises.items()}
