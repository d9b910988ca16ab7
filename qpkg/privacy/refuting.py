"""Bound ε from below, by telling a mechanism's releases of two clips apart.

A rehearsal on several clips picks two of them, in one order, and a few tests that the first passes
more often than the second. Fresh releases then count the passes: ε is at least the log of their
ratio, with exact binomial limits. Explained in ``notebooks/defences.ipynb``.
"""

import math
from collections.abc import Callable, Iterator
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import scipy

Release = Callable[[np.ndarray], np.ndarray]
VALUES_AT_ONCE = 2**20
PRACTICE = 400  # releases of each clip to learn its habits, and as many to try the tests on
HABITS = 3  # each clip's most frequent outputs
TESTS = HABITS + 4
RISK = 0.001 / (2 * TESTS)  # each test has two limits, and all hold together 999 times in 1,000
MAX_CLAIM = 8.7  # a larger one would take over 300,000 releases


def trials_for(claim: float) -> int:
    """Return enough trials to refute a claim, if one release in four gives the clip away."""
    return max(5000, round(50 * math.exp(claim)))


def rarest_leak(claim: float, trials: int) -> float:
    """Return about the smallest share of wholly revealing releases that would refute a claim."""
    hits = np.arange(trials // 5 + 1)
    caught = hits[_bound(hits, hits[-1], 0, trials) > claim]
    return max(10 / PRACTICE, caught[0] / hits[-1]) if len(caught) else 1.0


class _Seen(NamedTuple):
    """Some releases, as their products with each clip's mean and closeness to its median."""

    along: np.ndarray
    close: np.ndarray
    hashes: np.ndarray


def measured_epsilon(release: Release, clips: np.ndarray, *, trials: int) -> float:
    """Return a number that exceeds the mechanism's true ε with probability 0.001 at most.

    ``trials`` is the number of releases of the clip that should fail the tests. The result never
    exceeds its logarithm.
    """

    def draws(clip: int, count: int) -> Iterator[np.ndarray]:
        size = max(1, VALUES_AT_ONCE // clips[0].size)
        for start in range(0, count, size):
            copies = np.repeat(clips[clip][None], min(size, count - start), axis=0)
            yield np.ascontiguousarray(release(copies), np.float32).reshape(len(copies), -1)

    def learn(clip: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        total, hashes = 0.0, []
        for x in draws(clip, PRACTICE):
            total += x.sum(axis=0, dtype=float)
            hashes.append(_hashes(x))
        outputs, counts = np.unique(np.concatenate(hashes), return_counts=True)
        return np.divide(total, PRACTICE), np.median(x, axis=0), outputs[np.argsort(-counts)]

    def watch(clip: int, count: int, others: list[int]) -> _Seen:
        parts = [
            (
                np.column_stack([np.einsum("nf,f->n", x, means[i]) for i in others]),
                np.column_stack([-np.abs(x - medians[i]).sum(axis=1) for i in others]),
                _hashes(x),
            )
            for x in draws(clip, count)
        ]
        return _Seen(*map(np.concatenate, zip(*parts, strict=True)))

    everyone = list(range(len(clips)))
    means, medians, habits = zip(*map(learn, everyone), strict=True)
    rehearsal = [watch(clip, PRACTICE, everyone) for clip in everyone]

    def rehearse(a: int, b: int) -> tuple[float, list[int], Callable[[_Seen], np.ndarray]]:
        # A shift shows along the difference of the means, a leak near the clip's usual release,
        # and a discrete code as the very same output.
        def scores(seen: _Seen, own: int = 0, other: int = 1) -> list[np.ndarray]:
            return [seen.along[:, own] - seen.along[:, other], seen.close[:, own]]

        ours, theirs = scores(rehearsal[a], a, b), scores(rehearsal[b], a, b)
        lines = [_thresholds(*sides) for sides in zip(ours, theirs, strict=True)]

        def passes(seen: _Seen, *columns: int) -> np.ndarray:
            over = [x[:, None] > t for x, t in zip(scores(seen, *columns), lines, strict=True)]
            return np.hstack([*over, seen.hashes[:, None] == habits[a][:HABITS]]).sum(axis=0)

        hits, false = passes(rehearsal[a], a, b), passes(rehearsal[b], a, b)
        return _bound(hits, PRACTICE, false, PRACTICE).max(), [a, b], passes

    tried = (rehearse(*pair) for pair in permutations(everyone, 2))
    _, pair, passes = max(tried, key=lambda result: result[0])
    # It is the rate of false passes that is tiny, and takes many trials to pin down.
    hits, false = passes(watch(pair[0], trials // 5, pair)), passes(watch(pair[1], trials, pair))
    return max(0.0, float(_bound(hits, trials // 5, false, trials).max()))


def _hashes(outputs: np.ndarray) -> np.ndarray:
    odd = 2 * np.random.default_rng(0).integers(2**63, size=outputs.shape[1], dtype=np.uint64) + 1
    return np.asarray(np.einsum("nf,f->n", outputs.view(np.uint32), odd))


def _thresholds(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return the threshold that separates best, and one that only our top fifth passes."""
    levels = np.unique(np.concatenate([ours, theirs]))
    between = np.append(levels[0], (levels[1:] + levels[:-1]) / 2)
    hits, false = (len(x) - np.searchsorted(np.sort(x), between, "right") for x in (ours, theirs))
    strict = between[max(0, np.searchsorted(between, np.quantile(ours, 0.8)) - 1)]
    return np.array([between[_bound(hits, len(ours), false, len(theirs)).argmax()], strict])


def _bound(hits: Any, of: int, false: Any, false_of: int) -> np.ndarray:
    quantile = scipy.special.betaincinv
    low = np.where(hits > 0, quantile(hits, of - hits + 1, RISK), 1e-300)
    high = np.where(false < false_of, quantile(false + 1, false_of - false, 1 - RISK), 1)
    return np.asarray(np.log(low / high))
