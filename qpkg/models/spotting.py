"""Train and test keyword spotters, the same way in every chapter."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

from qpkg.data.corpus import Corpus, speaker_folds
from qpkg.data.examples import Arrays, resplit
from qpkg.models.keyword import keyword_spotter
from qpkg.training.loop import Run, fit
from qpkg.training.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Spotting:
    """A corpus with its inputs, and how to train on them. A run's circuit has its own seed too."""

    corpus: Corpus
    splits: Mapping[str, Arrays]
    recipe: Recipe
    cache: Path | None
    augment: bool = False
    circuit_seed: int = 0
    wrap: bool = False

    def fold(self, number: int, of: int) -> "Spotting":
        """Test on one of several folds of the speakers. A single fold is the corpus's own split."""
        if of == 1:
            return self
        corpus, splits = resplit(self.corpus, self.splits, speaker_folds(self.corpus, number, of))
        return replace(self, corpus=corpus, splits=splits)

    def through(self, layer: Callable[[np.ndarray], np.ndarray]) -> "Spotting":
        """Replace each split's inputs, once and for all, by what a function makes of them."""
        splits = {s: Arrays(layer(x.inputs), x.targets) for s, x in self.splits.items()}
        return replace(self, splits=splits)

    def build(
        self, name: str, seed: int, front: Callable[[int], nn.Module] | None = None
    ) -> nn.Sequential:
        return keyword_spotter(
            name,
            n_words=len(self.corpus.words),
            circuit_seed=self.circuit_seed + seed,
            augment=self.augment,
            wrap=self.wrap,
            shape=self.splits["train"].inputs.shape[1:],
            front=front,
        )

    def train(self, name: str, seed: int, front: Callable[[int], nn.Module] | None = None) -> Run:
        build = partial(self.build, name, seed, front)
        return fit(build, self.splits, self.recipe, seed=seed, cache=self.cache, name=name)

    def answers(self, run: Run) -> pd.DataFrame:
        """Return each test clip's ``speaker`` as a number, its ``word``, and the ``guess``."""
        clips, everyone = self.corpus.split("test"), np.unique(self.corpus.clips["speaker"])
        guesses = np.take(self.corpus.words, run.guesses(self.splits["test"]))
        speakers = np.searchsorted(everyone, clips["speaker"])
        return pd.DataFrame({"speaker": speakers, "word": clips["word"].values, "guess": guesses})
