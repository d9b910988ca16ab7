"""How well clips can be matched to the right person. Explained in ``reidentification.ipynb``."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.preprocessing import normalize

from qpkg.data.corpus import Corpus
from qpkg.errors import TooFew
from qpkg.statistics import wilson_interval

DRAWS, PAIRS = 300, 20_000
POOLS = 1, 5, 20


@dataclass(frozen=True)
class Trials:
    """Every clip's score (rows) against each of the :func:`suspects` among ``people``.

    A trial sets ``pooled`` new clips of a suspect against as many clips of one stranger, who says
    the same ``words``. So a release of nothing but the word scores exactly at chance.
    """

    scores: np.ndarray
    people: np.ndarray
    words: np.ndarray | None = None
    pooled: int = 1

    def pooling(self, clips: int) -> Trials:
        """Let the attacker average its scores over several clips of one person."""
        return replace(self, pooled=clips)

    def poolings(self) -> dict[int, Trials]:
        """Pool 1, 5 and 20 clips, as far as two suspects have so many."""
        each = {clips: self.pooling(clips) for clips in POOLS}
        return {clips: trials for clips, trials in each.items() if trials.counts["enrolled"] > 1}

    @property
    def eer(self) -> float:
        """The equal error rate: 0 is perfect, 0.5 is chance, and NaN means too few clips."""
        _, scores = self._drawn
        return float(equal_errors(*scores)[0]) if scores.size else np.nan

    @property
    def counts(self) -> dict[str, int]:
        """The suspects who could be tried, and the trials for which they have separate clips."""
        tried = np.unique(self._drawn[0][0])
        new = np.bincount(self._person[~enrolled(self.people)], minlength=self._person.max() + 1)
        return {"enrolled": len(tried), "trials": int(np.sum(new[tried] // self.pooled))}

    @property
    def identified(self) -> np.ndarray:
        """Whether each new clip of a suspect scores highest against its owner."""
        names = suspects(self.people)
        right = names[self.scores.argmax(axis=1)] == self.people
        return np.asarray(right[~enrolled(self.people) & np.isin(self.people, names)])

    def eer_interval(self) -> tuple[float, float]:
        """Bound the equal error rate at 95%, by resampling people."""
        (pairs, scores), n = self._drawn, self._person.max() + 1
        if not scores.size:
            return np.nan, np.nan
        counts = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), DRAWS)
        weights = counts[:, pairs[0]] * counts[:, pairs[1]]
        eers = equal_errors(scores[0], scores[1], weights[weights.any(axis=1)])
        low, high = np.quantile(eers, [0.025, 0.975])
        # Resampling sees no spread in a few trials that happen to agree. An EER is the mean of two
        # error rates, so it is known about as well as one rate from twice the trials.
        least, most = wilson_interval(self.eer, 2 * self.counts["trials"])
        return min(float(low), least), max(float(high), most)

    @cached_property
    def _person(self) -> np.ndarray:
        return np.unique(self.people, return_inverse=True)[1]

    @cached_property
    def _drawn(self) -> tuple[np.ndarray, np.ndarray]:
        """Each trial's suspect and stranger, and the suspect's score for the clips of each."""
        person, rng, known = self._person, np.random.default_rng(0), enrolled(self.people)
        word = np.unique(0 * person if self.words is None else self.words, return_inverse=True)[1]
        held = np.zeros((person.max() + 1, word.max() + 1, 2), np.int32)
        np.add.at(held, (person, word, known.astype(int)), 1)
        # In this order, a person's clips of one word are neighbours, with the new ones first.
        order, every, new = np.lexsort((known, word, person)), held.sum(axis=2), held[:, :, 0]
        starts = (every.cumsum() - every.ravel()).reshape(every.shape)
        names = np.unique(person[known])
        able = np.isin(person, names) & (new.sum(axis=1)[person] >= self.pooled) & ~known
        if not able.any():
            return np.zeros((2, 0), int), np.zeros((2, 0))
        others = person[every.sum(axis=1)[person] >= self.pooled]
        pairs = np.stack([rng.choice(person[able], PAIRS), rng.choice(others, PAIRS)])
        shared = np.minimum(new[pairs[0]], every[pairs[1]])
        usable = (pairs[0] != pairs[1]) & (shared.sum(axis=1) >= self.pooled)
        pairs, shared = pairs[:, usable], shared[usable]
        turns, scores = rng.integers(2**30, size=pairs.shape), np.zeros(pairs.shape)
        rows, columns = np.arange(len(shared)), np.searchsorted(names, pairs[0])
        for _ in range(self.pooled):  # draw words, and so clips, without replacement
            ends = shared.cumsum(axis=1)
            said = (ends > rng.integers(ends[:, -1:])).argmax(axis=1)
            shared[rows, said] -= 1
            sizes = np.stack([new[pairs[0], said], every[pairs[1], said]])
            clips = order[starts[pairs, said] + (turns + shared[rows, said]) % sizes]
            scores += self.scores[clips, columns]
        return pairs, scores


def equal_errors(
    genuine: np.ndarray, strangers: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the equal error rate of paired scores, for each row of the pairs' ``weights``."""
    # Equal scores fall on one side of any threshold together.
    levels, places = np.unique(np.concatenate([genuine, strangers]), return_inverse=True)
    eers = []
    for weight in np.ones((1, len(genuine))) if weights is None else weights:
        missed, refused = (
            np.bincount(side + 1, weight, len(levels) + 1).cumsum() / weight.sum()
            for side in np.split(places, 2)
        )
        eers.append(np.interp(1, missed + refused, missed))
    return np.array(eers)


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


def suspects(people: np.ndarray) -> np.ndarray:
    """Return, in order, the people with an enrolled clip."""
    names, clips = np.unique(people, return_counts=True)
    if np.sum(clips > 1) < 2:
        raise ValueError("matching needs at least two people with two clips each")
    return np.asarray(names[clips > 1])


def match(
    embeddings: np.ndarray,
    people: np.ndarray,
    words: np.ndarray | None = None,
    *,
    known: np.ndarray | None = None,
) -> Trials:
    """Score each clip by its cosine with each suspect's mean over their enrolled clips.

    ``known`` holds other embeddings of the same clips to enrol with, such as unprotected ones.
    """
    chosen, known = enrolled(people), normalize(embeddings if known is None else known)
    means = normalize([known[chosen & (people == name)].mean(axis=0) for name in suspects(people)])
    # Rounding keeps equal clips tied, whichever way the matrix product was split up.
    cosines = (normalize(embeddings.astype(float)) @ means.T).round(9)
    return Trials(cosines, people, words)


def check_verifiable(corpus: Corpus) -> Corpus:
    """Refuse, before any training, a corpus in which no speaker could be matched."""
    for split in "train", "test":
        if trial_counts(corpus.split(split)["speaker"].to_numpy(str))["enrolled"] < 2:
            raise TooFew(
                f"matching people needs two of them with two clips each, but the {split} split of "
                f"{corpus.name} has fewer. `qpkg audit` can judge three or more named speakers"
            )
    return corpus
