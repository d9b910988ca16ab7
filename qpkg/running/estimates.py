"""Before a long audio-visual study, estimate its cost from a few real steps."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from qpkg.data.cache import cached
from qpkg.data.corpus import Corpus
from qpkg.training.loop import Recipe, Run

STEPS = 2  # in each of two epochs; the first warms up


def preflight(
    corpus: Corpus,
    train: Callable[[Corpus, Recipe, Path], Iterable[Run]],
    recipe: Recipe,
    *,
    repeats: int,
    size: int,
    cache: Path,
) -> pd.Series:
    """Decode a few recordings and train every model on them, then scale up to the corpus.

    ``train`` fits the study's models once; the study does that ``repeats`` times. Raises if the
    recordings cannot be decoded, or if the disk is too small.
    """
    import resource  # not on Windows, where the chapter still runs without a preflight

    wanted = {"train": STEPS * recipe.batch_size, "validation": 4, "test": 4}
    parts = [corpus.split(s).sample(n, replace=True, random_state=0) for s, n in wanted.items()]
    trial = replace(corpus, clips=pd.concat(parts, ignore_index=True))
    to_corpus = corpus.clips["path"].nunique() / trial.clips["path"].nunique()
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        trial, _ = cached(trial, scratch, size=size)
        decoding, disk = (time.perf_counter() - started) * to_corpus, _size(scratch) * to_corpus
        epoch = 0.0
        for run in train(trial, replace(recipe, epochs=2), Path(scratch)):
            epoch += run.history["seconds"].iloc[-1]
            disk += 4 * repeats * sum(weights.numel() for weights in run.model.parameters())
    cache.mkdir(parents=True, exist_ok=True)
    room = shutil.disk_usage(cache).free + _size(cache)
    if disk > room:
        raise ValueError(
            f"the study needs about {disk / 1e9:.1f} GB in {cache}, which has {room / 1e9:.1f} GB: "
            "choose another --out, or fewer words"
        )
    epochs = recipe.epochs * repeats * len(corpus.split("train")) / len(trial.split("train"))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    memory *= 1 if sys.platform == "darwin" else 1024
    on_gpu = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else 0
    estimates = {
        "decoding (hours)": decoding / 3600,
        "training (hours)": epoch * epochs / 3600,
        "memory of a process (GB)": memory / 1e9,
        "memory of a GPU (GB)": on_gpu / 1e9,
        "disk (GB)": disk / 1e9,
    }
    return pd.Series(estimates)


def _size(folder: str | Path) -> int:
    return sum(path.stat().st_size for path in Path(folder).rglob("[!.]*.safetensors"))
