"""Train and test keyword spotters, the same way in every chapter."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from qpkg.data.corpus import Corpus, speaker_folds
from qpkg.data.examples import Arrays, resplit
from qpkg.models.keyword import keyword_spotter
from qpkg.parts import is_own
from qpkg.training.features import features_once, is_fixed_qnode
from qpkg.training.loop import Run, fit
from qpkg.training.recipe import Recipe


@dataclass(frozen=True)
class _OnFeatures(Run):
    """A whole model, whose back end was trained and is tested on features made beforehand."""

    back: Run
    test: Arrays

    def guesses(self, examples: object) -> np.ndarray:
        return self.back.guesses(self.test)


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

    def fold(self, number: int, of: int) -> Spotting:
        """Test on one of several folds of the speakers. A single fold is the corpus's own split."""
        if of == 1:
            return self
        corpus, splits = resplit(self.corpus, self.splits, speaker_folds(self.corpus, number, of))
        return replace(self, corpus=corpus, splits=splits)

    def through(self, layer: Callable[[np.ndarray], np.ndarray]) -> Spotting:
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
        """Train a model. A fixed QNode runs once, so augmentation then acts on its features."""
        build, (first, _, back) = partial(self.build, name, seed, front), name.rpartition("+")
        torch.manual_seed(seed)
        if not is_own(first) or not is_fixed_qnode(layer := build().front):
            return fit(build, self.splits, self.recipe, seed=seed, cache=self.cache, name=name)
        once = self.through(partial(features_once, layer, cache=self.cache))
        run = once.train(back, seed)
        whole = nn.Sequential(OrderedDict(front=layer, back=run.model.get_submodule("back"))).eval()
        return _OnFeatures(whole, run.history, None, run, once.splits["test"])

    def answers(self, run: Run) -> pd.DataFrame:
        """Return each test clip's ``speaker`` as a number, its ``word``, and the ``guess``."""
        clips, everyone = self.corpus.split("test"), np.unique(self.corpus.clips["speaker"])
        guesses = np.take(self.corpus.words, run.guesses(self.splits["test"]))
        speakers = np.searchsorted(everyone, clips["speaker"])
        return pd.DataFrame({"speaker": speakers, "word": clips["word"].values, "guess": guesses})
