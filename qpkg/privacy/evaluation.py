"""Put a protector through one trial: words heard, speakers found, and clips rebuilt.

Each task is tried by a network and by a linear model, both trained on the protector's output.
Validation speakers pick the better one, and test speakers score it.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from qpkg.data.corpus import Corpus
from qpkg.data.examples import Arrays
from qpkg.privacy import learners
from qpkg.privacy.learners import Learner, Lessons, Mapper, Splits
from qpkg.privacy.metrics.eer import match
from qpkg.privacy.metrics.ssim import ssim
from qpkg.privacy.narrowing import narrowed
from qpkg.privacy.protectors.base import Protector
from qpkg.statistics import speaker_interval

Released = dict[str, np.ndarray]
UNET_VALUES = 2**21  # of original frames that the U-Net trains on


class Score(NamedTuple):
    """A fraction measured on test speakers, with its 95% interval over them."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """``splits`` holds the corpus's clips (N, T, H, W) and their words."""

    corpus: Corpus
    splits: Splits
    learner: Learner

    @cached_property
    def speakers(self) -> dict[str, np.ndarray]:
        """Each clip's speaker, numbered within its split."""
        names = {s: self.corpus.split(s)["speaker"].to_numpy(str) for s in self.splits}
        return {s: np.unique(who, return_inverse=True)[1] for s, who in names.items()}

    @property
    def lessons(self) -> Lessons:
        return Lessons(self.splits, self.speakers["train"], self.learner)

    def only(self, words: Collection[str]) -> "Evaluation":
        """Keep the clips of some words."""
        if missing := set(words) - set(self.corpus.words):
            raise ValueError(f"{self.corpus.name} has no clips of {min(missing)!r}")
        corpus = replace(
            self.corpus, clips=self.corpus.clips[self.corpus.clips["word"].isin(words)]
        )
        splits = {
            split: Arrays(self.splits[split].inputs[rows["word"].isin(words)], corpus.labels(split))
            for split, rows in self.corpus.splits()
        }
        return Evaluation(corpus, splits, self.learner)

    def release(self, protector: Protector) -> Released:
        """Protect every clip once."""
        release = narrowed(protector.release, self.splits["train"].inputs)
        released = {split: release(clips.inputs) for split, clips in self.splits.items()}
        # A mere change of units must not defeat a network.
        some = released["train"][:: 1 + len(released["train"]) // 64].astype(float)
        if not 1e-2 < some.std() < 1e2 or abs(some.mean()) > 1e2 * some.std():
            centre, scale = float(some.mean()), float(some.std()) or 1
            released = {split: (x - centre) / scale for split, x in released.items()}
        return released

    def word_accuracy(self, released: Released, name: str = "protected") -> Score:
        def hits(model: Mapper, split: str) -> np.ndarray:
            return np.asarray(model(released[split]) == self.splits[split].targets)

        labelled = {s: Arrays(released[s], clips.targets) for s, clips in self.splits.items()}
        network = partial(learners.outputs, self.learner.words(labelled, name))
        models = lambda x: network(x).argmax(axis=1), learners.linear_classifier(labelled["train"])
        best = max(models, key=lambda model: hits(model, "validation").mean())
        return self._score(hits(best, "test"))

    def verifier(self, released: Released, name: str = "protected") -> Mapper:
        """Return the embedding that tells speakers apart best."""
        labelled = {s: Arrays(released[s], self.speakers[s]) for s in ("train", "validation")}
        models = self.learner.speakers(labelled, name), learners.linear_embedding(labelled["train"])
        clips, speakers = released["validation"], self.speakers["validation"]
        return min(models, key=lambda embed: -abs(0.5 - match(embed(clips), speakers).eer))

    def speaker_eer(self, released: Released, name: str = "protected") -> Score:
        trials = match(self.verifier(released, name)(released["test"]), self.speakers["test"])
        return Score(trials.eer, *trials.eer_interval())

    def rebuild(self, released: Released, name: str = "protected") -> np.ndarray:
        """Return the test clips as an attacker rebuilds them, who has the training clips too."""
        pairs = {s: Arrays(released[s], clips.inputs) for s, clips in self.splits.items()}
        models = [learners.linear_decoder(pairs["train"])]
        train, validation = pairs["train"], pairs["validation"]
        if train.inputs.shape[1] == train.targets.shape[1] and min(train.inputs.shape[3:]) >= 4:
            frames = {s: learners.frames_of(pairs[s], UNET_VALUES) for s in ("train", "validation")}
            models.append(self.learner.pictures(frames, f"u-net {name}"))
        best = max(models, key=lambda m: ssim(m(validation.inputs), validation.targets).mean())
        return np.asarray(best(released["test"]), np.float32)

    def likeness(self, rebuilt: np.ndarray) -> Score:
        """Return the mean SSIM of rebuilt test clips with the real ones."""
        return self._score(ssim(rebuilt, self.splits["test"].inputs).mean(axis=1))

    def guess_from_words(self) -> np.ndarray:
        """Rebuild each test clip as the mean training clip of its word: the chance level."""
        train = self.splits["train"]
        groups = (train.inputs[train.targets == word] for word in range(len(self.corpus.words)))
        means = np.array([(x if len(x) else train.inputs).mean(axis=0) for x in groups])
        return np.asarray(means[self.splits["test"].targets])

    def _score(self, values: np.ndarray) -> Score:
        return Score(float(values.mean()), *speaker_interval(values, self.speakers["test"]))
