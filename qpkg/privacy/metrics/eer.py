"""Score embeddings of people: how well one clip can be matched to the right person."""

from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize

from qpkg.data.corpus import Corpus
from qpkg.errors import TooFew
from qpkg.statistics import wilson_interval

DRAWS = 300


@dataclass(frozen=True)
class Trials:
    """The cosine of each trial clip (rows) with each enrolled person, and whose clip it was."""

    scores: np.ndarray
    owners: np.ndarray

    @property
    def eer(self) -> float:
        """The equal error rate of verification: 0 is perfect and 0.5 is chance."""
        return self._eers(np.ones((1, self.scores.shape[1])))[0]

    @property
    def identified(self) -> np.ndarray:
        """Whether each trial's best match is its owner."""
        return np.asarray(self.scores.argmax(axis=1) == self.owners)

    def eer_interval(self) -> tuple[float, float]:
        """Bound the equal error rate at 95%, by resampling people."""
        n = self.scores.shape[1]
        counts = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), DRAWS)
        low, high = np.quantile(self._eers(counts[counts.max(axis=1) < n]), [0.025, 0.975])
        # Resampling sees no spread in a few trials that happen to agree. An EER is the mean of two
        # error rates, so it is known about as well as one rate from twice the trials.
        least, most = wilson_interval(self.eer, 2 * len(self.owners))
        return min(float(low), least), max(float(high), most)

    def _eers(self, counts: np.ndarray) -> list[float]:
        order = np.argsort(self.scores, axis=None)
        row, claimed = np.divmod(order, self.scores.shape[1])
        owner = self.owners[row]
        # Equal scores fall on one side of any threshold together.
        ends = np.append(np.flatnonzero(np.diff(self.scores.ravel()[order])), len(order) - 1)
        eers = []
        for count in counts:
            true, false = count[owner] * (owner == claimed), count[owner] * (owner != claimed)
            missed, refused = (
                np.append(0, np.cumsum(w)[ends] / w.sum()) for w in (true, false * count[claimed])
            )
            eers.append(float(np.interp(1, missed + refused, missed)))
        return eers


def enrolled(people: np.ndarray) -> np.ndarray:
    """Mark a fixed random half of each person's clips as those that the attacker already has."""
    known, rng = np.zeros(len(people), bool), np.random.default_rng(0)
    for person in np.unique(people):
        own = rng.permutation(np.flatnonzero(people == person))
        known[own[: len(own) // 2]] = True
    return known


def trial_counts(people: np.ndarray) -> dict[str, int]:
    """Count the people whom :func:`match` can enrol, and the clips that it tries against them."""
    clips = np.unique(people, return_counts=True)[1]
    clips = clips[clips > 1]
    return {"enrolled": len(clips), "trials": int(np.sum(clips - clips // 2))}


def match(embeddings: np.ndarray, people: np.ndarray, *, known: np.ndarray | None = None) -> Trials:
    """Compare half of the clips with each person's mean over the other half.

    ``known`` holds other embeddings of the same clips to enrol with, such as unprotected ones.
    """
    chosen = enrolled(people)
    names = np.unique(people[chosen])
    if len(names) < 2:
        raise ValueError("matching needs at least two people with two clips each")
    known = normalize(embeddings if known is None else known)
    means = normalize([known[chosen & (people == name)].mean(axis=0) for name in names])
    tried = ~chosen & np.isin(people, names)
    return Trials(normalize(embeddings[tried]) @ means.T, np.searchsorted(names, people[tried]))


def check_verifiable(corpus: Corpus) -> Corpus:
    """Refuse, before any training, a corpus in which no speaker could be matched."""
    for split in "train", "test":
        if trial_counts(corpus.split(split)["speaker"].to_numpy(str))["enrolled"] < 2:
            raise TooFew(
                f"matching people needs two of them with two clips each, but the {split} split of "
                f"{corpus.name} has fewer. `qpkg audit` can judge three or more named speakers"
            )
    return corpus
