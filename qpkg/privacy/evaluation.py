"""Put a protector through one trial: words heard, speakers found, and clips rebuilt.

Each task is tried by a linear model and a network, or for a short code a table of counts, all
trained on the protector's output. Validation speakers pick the best, and test speakers score it.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from qpkg.data.corpus import SPLITS, Corpus
from qpkg.data.examples import Arrays, resplit
from qpkg.privacy import learners
from qpkg.privacy.attacks import tables
from qpkg.privacy.learners import Learner, Lessons, Mapper, Splits
from qpkg.privacy.metrics.eer import Trials, match, trial_counts
from qpkg.privacy.metrics.ssim import ssim
from qpkg.privacy.narrowing import narrowed
from qpkg.privacy.protectors.base import Protector
from qpkg.statistics import speaker_interval, wilson_interval
from qpkg.training.features import features_once, is_fixed_qnode

Released = dict[str, np.ndarray]
MEASURES = "accuracy", "eer", "ssim"
UNET_VALUES = 2**21  # of original frames that the U-Net trains on


class Score(NamedTuple):
    """A fraction measured on test speakers, with its 95% interval over them."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, trials: Trials) -> Score:
        return cls(trials.eer, *trials.eer_interval())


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

    def only(self, words: Collection[str]) -> Evaluation:
        """Keep the clips of some words."""
        if missing := set(words) - set(self.corpus.words):
            raise ValueError(f"{self.corpus.name} has no clips of {min(missing)!r}")
        return self._keeping(self.corpus.clips["word"].isin(words).to_numpy())

    def apart(self) -> tuple[Evaluation, Evaluation]:
        """Deal out the training speakers: half to teach a protector, and half to attack it with.

        An encoder treats the voices that it learned from differently, which would mislead an
        attacker. With too few speakers to share out, both sides get them all.
        """
        clips = self.corpus.clips
        training = (clips["split"] == "train").to_numpy()
        busiest_first = clips.loc[training, "speaker"].value_counts(sort=False).sort_index()
        busiest_first = busiest_first.sort_values(ascending=False, kind="stable")
        teaching = clips["speaker"].isin(busiest_first.index[1::2]).to_numpy()
        words = [clips.loc[side, "word"].nunique() for side in (teaching, training & ~teaching)]
        if np.sum(busiest_first > 1) < 4 or min(words) < clips.loc[training, "word"].nunique():
            return self, self
        return self._keeping(teaching | ~training), self._keeping(~teaching)

    def _keeping(self, rows: np.ndarray) -> Evaluation:
        corpus, splits = replace(self.corpus, clips=self.corpus.clips[rows]), {}
        for split, clips in self.splits.items():
            kept = rows[self.corpus.clips["split"] == split]
            inputs = clips.inputs if kept.all() else clips.inputs[kept]
            splits[split] = Arrays(inputs, corpus.labels(split))
        return Evaluation(corpus, splits, self.learner)

    def words_alone(self) -> Released:
        """Release each clip's true word and nothing else: the control for a word code."""
        words = {split: clips.targets.astype(np.float32) for split, clips in self.splits.items()}
        return {split: word.reshape(-1, 1, 1, 1, 1) for split, word in words.items()}

    def release(self, protector: Protector, splits: Collection[str] = SPLITS) -> Released:
        """Protect every clip once."""
        if type(protector) is Protector:
            return {split: self.splits[split].inputs[:, :, None] for split in splits}
        layer = getattr(protector, "layer", None)
        if is_fixed_qnode(layer):
            clips = {split: self.splits[split].inputs for split in splits}
            frames = {split: x.reshape(-1, 1, *x.shape[2:]) for split, x in clips.items()}
            found = {s: features_once(layer, x, self.learner.cache) for s, x in frames.items()}
            return {s: z.reshape(*clips[s].shape[:2], *z.shape[1:]) for s, z in found.items()}
        release = narrowed(
            protector.release, self.splits["train"].inputs, count=len(self.corpus.clips)
        )
        released = {split: release(self.splits[split].inputs) for split in splits}
        # A mere change of units must not defeat a network.
        first = next(iter(released.values()))
        some = first[:: 1 + len(first) // 64].astype(float)
        if not 1e-2 < some.std() < 1e2 or abs(some.mean()) > 1e2 * some.std():
            for x in released.values():
                x -= some.mean()
                x /= some.std() or 1
        return released

    def scores(
        self, released: Released, name: str = "protected", measures: Collection[str] = MEASURES
    ) -> dict[str, Score]:
        """Score a release: word ``accuracy``, a verifier's ``eer``, and rebuilt ``ssim``."""
        ways = {
            "accuracy": self.word_accuracy,
            "eer": self.speaker_eer,
            "ssim": lambda *both: self.likeness(self.rebuild(*both)),
        }
        return {measure: ways[measure](released, name) for measure in measures}

    def chance(self, measure: str) -> float:
        """Return the score of a blind guess or, for ``ssim``, of knowing only the word."""
        if measure == "ssim":
            return self.likeness(self.guess_from_words()).value
        return {"accuracy": 1 / len(self.corpus.words), "eer": 0.5}[measure]

    def word_accuracy(self, released: Released, name: str = "protected") -> Score:
        if codes := tables.as_codes(released):
            likeliest = self._table(codes).argmax(axis=0)
            return self._score(likeliest[codes["test"]] == self.splits["test"].targets)
        labelled = {s: Arrays(released[s], clips.targets) for s, clips in self.splits.items()}
        return self._score(self._classified(labelled, name))

    def identification(self, released: Released, name: str = "protected") -> tuple[Score, float]:
        """Name the speaker of new clips, among people whose other clips the attacker trained on.

        That needs few speakers. Returns the accuracy, and that of always naming the commonest.
        """
        clips = self.corpus.clips
        turn = clips.sample(frac=1, random_state=0).groupby("speaker").cumcount()[clips.index]
        new = np.array(["train", "test", "validation", "train", "test", "train"])[turn % 6]
        corpus = replace(self.corpus, clips=clips.assign(word=clips["speaker"]))
        arrays = {s: Arrays(released[s], corpus.labels(s)) for s in self.splits}
        labelled = resplit(corpus, arrays, new, kept_apart="path")[1]
        hits = self._classified(labelled, f"closed set {name}")
        chance = np.bincount(labelled["test"].targets).max() / len(hits)
        return Score(float(hits.mean()), *wilson_interval(hits.mean(), len(hits))), float(chance)

    def _classified(self, labelled: Splits, name: str) -> np.ndarray:
        def hits(model: Mapper, split: str) -> np.ndarray:
            return np.asarray(model(labelled[split].inputs) == labelled[split].targets)

        network = partial(learners.outputs, self.learner.words(labelled, name))
        models = lambda x: network(x).argmax(axis=1), learners.linear_classifier(labelled["train"])
        return hits(max(models, key=lambda model: hits(model, "validation").mean()), "test")

    def verifier(self, released: Released, name: str = "protected") -> Mapper:
        """Return the embedding that tells speakers apart best."""
        train = Arrays(released["train"], self.speakers["train"])
        clips, speakers, words = self._rehearsal(released)
        network = self.learner.speakers(
            {"train": train, "validation": Arrays(clips, speakers)}, name
        )
        models = network, learners.linear_embedding(train)
        eers = np.array([match(embed(clips), speakers, words).eer for embed in models])
        # An attacker who is reliably wrong need only swap its answers.
        return models[int(np.nan_to_num(np.abs(0.5 - eers)).argmax())]

    def speaker_trials(self, released: Released, name: str = "protected") -> Trials:
        """Return the best attacker's scores for the test clips."""
        if not (codes := tables.as_codes(released)):
            return self.matched(self.verifier(released, name)(released["test"]))
        table = self._table(codes)
        belief = tables.best_belief(*self._rehearsal(codes), table)
        tested = codes["test"], self.speakers["test"], self.splits["test"].targets
        return tables.likelihood_ratios(*tested, table, *belief)

    def matched(self, embeddings: np.ndarray, known: np.ndarray | None = None) -> Trials:
        """Score embeddings of the test clips, as :func:`match` does."""
        return match(embeddings, self.speakers["test"], self.splits["test"].targets, known=known)

    def speaker_eer(self, released: Released, name: str = "protected") -> Score:
        return Score.of(self.speaker_trials(released, name))

    def _rehearsal(self, released: Released) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the clips, speakers and words on which attackers are chosen."""
        found, taught = (
            (released[s], self.speakers[s], self.splits[s].targets) for s in ("validation", "train")
        )
        if trial_counts(found[1])["enrolled"] > 1:
            return found
        # A lone speaker is set against training ones.
        often = np.isin(taught[1], np.argsort(-np.bincount(taught[1]))[:2])
        taught = taught[0], found[1].max() + 1 + taught[1], taught[2]
        clips, speakers, words = (
            np.concatenate([own, more[often]]) for own, more in zip(found, taught, strict=True)
        )
        return clips, speakers, words

    def _table(self, codes: Released) -> np.ndarray:
        shape = len(self.corpus.words), 1 + max(int(x.max()) for x in codes.values())
        return tables.code_table(codes["train"], self.splits["train"].targets, shape)

    def rebuild(self, released: Released, name: str = "protected") -> np.ndarray:
        """Return the test clips as an attacker rebuilds them, who has the training clips too."""
        if codes := tables.as_codes(released):  # so that a linear map can give each its own clip
            marks = np.eye(self._table(codes).shape[1], dtype=np.float32)[:, None, :, None, None]
            released = {split: marks[code] for split, code in codes.items()}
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
