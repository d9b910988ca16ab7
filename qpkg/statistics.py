"""Intervals over seeds and over test speakers, all at 95%."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

NOTHING = float("nan")
FEW_SPEAKERS = 30  # so few may agree by luck, which resampling them would take for certainty


class Estimate(NamedTuple):
    """A value with its interval. From one seed, that is over test speakers alone, or NaN."""

    value: float
    low: float
    high: float
    seeds: int

    def scaled(self, factor: float, plus: float = 0) -> Estimate:
        low, high = sorted(factor * end + plus for end in (self.low, self.high))
        return Estimate(factor * self.value + plus, low, high, self.seeds)


def summarise(runs: pd.DataFrame, by: str | list[str], value: str = "accuracy") -> pd.DataFrame:
    """Return each group's mean and standard deviation, in per cent, and its number of runs."""
    groups = runs.assign(percent=100 * runs[value]).groupby(by, sort=False)["percent"]
    return groups.agg(mean="mean", sd="std", runs="size")


def over_seeds(
    values: pd.Series,
    speakers: Sequence[float] = (NOTHING, NOTHING),
    limits: Sequence[float] = (-np.inf, np.inf),
) -> Estimate:
    """Return a mean with Student's interval, kept within the ``limits`` of its measure.

    ``speakers`` is how far below and above it other test speakers could fall. The two sources of
    error are independent, so their margins add as squares.
    """
    mean, count = float(values.mean()), int(values.count())
    by_seeds = scipy.special.stdtrit(count - 1, 0.975) * values.sem() if count > 1 else NOTHING
    margins = [[m for m in (by_seeds, side) if not np.isnan(m)] or [NOTHING] for side in speakers]
    ends = mean - np.hypot.reduce(margins[0]), mean + np.hypot.reduce(margins[1])
    low, high = np.clip(ends, limits[0], limits[1])
    return Estimate(mean, float(low), float(high), count)


def level(runs: pd.DataFrame, value: str = "accuracy", ends: str = "") -> Estimate:
    """Estimate a fraction from a row a seed, whose ``{ends}low`` and ``high`` are over speakers."""
    mean, low, high = runs[[value, f"{ends}low", f"{ends}high"]].mean()
    return over_seeds(runs[value], (max(0, mean - low), max(0, high - mean)), (0, 1))


def gain(
    runs: pd.DataFrame,
    better: str,
    than: str,
    *,
    by: str = "model",
    value: str = "accuracy",
    speakers: pd.DataFrame | None = None,
) -> Estimate:
    """Estimate the difference between runs that share a seed.

    ``speakers`` is their :func:`tally`, which pairs them by speaker too. Without it, the runs' own
    intervals count in full.
    """
    both = runs[runs[by].isin([better, than])]
    table = both.pivot_table(value, "seed", by).reindex(columns=[better, than]).dropna()
    gains, margins = table[better] - table[than], (NOTHING, NOTHING)
    if len(gains) and speakers is not None:
        shared = speakers[speakers["seed"].isin(gains.index)]
        hits, clips = (shared.pivot_table(name, "speaker", by) for name in ("correct", "clips"))
        low, high = _resampled((hits[better] - hits[than]).to_numpy(), clips[better].to_numpy())
        least = 0.0
        if len(hits) < FEW_SPEAKERS or low == high:  # then as two independent rates
            total = clips[better].sum()
            least = (
                2**0.5
                * np.ptp(wilson_interval(hits[[better, than]].sum().mean() / total, total))
                / 2
            )
        margins = max(least, gains.mean() - low), max(least, high - gains.mean())
    elif len(gains) and {"low", "high"} <= set(both):
        margins = (np.hypot.reduce((both["high"] - both["low"]).groupby(both[by]).mean() / 2),) * 2
    return over_seeds(gains, margins, (-1, 1))


def tally(answers: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Count each run's ``clips`` and ``correct`` guesses for each speaker."""
    marked = answers.assign(correct=answers["word"] == answers["guess"])
    groups = marked.groupby([*by, "speaker"], sort=False)["correct"]
    return groups.agg(clips="size", correct="sum").reset_index()


def accuracies(speakers: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Turn a :func:`tally` into each run's ``accuracy``, with its ``low`` and ``high``."""

    def score(run: pd.DataFrame) -> pd.Series:
        hits, clips = run["correct"].to_numpy(), run["clips"].to_numpy()
        ends = _bounded(hits, clips, counts=True)
        return pd.Series([hits.sum() / clips.sum(), *ends], ["accuracy", "low", "high"])

    return speakers.groupby(list(by), sort=False).apply(score).reset_index()


def speaker_interval(values: np.ndarray, speakers: np.ndarray) -> tuple[float, float]:
    """Bound a mean score by resampling whole speakers, whose clips are not independent."""
    _, speaker = np.unique(speakers, return_inverse=True)
    sums, clips = np.bincount(speaker, values), np.bincount(speaker)
    return _bounded(sums, clips, counts=values.dtype == bool)


def _bounded(sums: np.ndarray, clips: np.ndarray, *, counts: bool) -> tuple[float, float]:
    low, high = _resampled(sums, clips)
    if counts and (len(clips) < FEW_SPEAKERS or low == high):
        least, most = wilson_interval(sums.sum() / clips.sum(), clips.sum())
        low, high = min(low, least), max(high, most)
    return max(low, 0 if sums.min() >= 0 else -1), min(high, 1)


def _resampled(sums: np.ndarray, clips: np.ndarray) -> tuple[float, float]:
    count, mean = len(clips), sums.sum() / clips.sum()
    if count < 2:
        return -1, 1
    draws = np.random.default_rng(0).integers(count, size=(2000, count))
    ends = np.quantile(sums[draws].sum(axis=1) / clips[draws].sum(axis=1), [0.025, 0.975])
    # Resampling a few speakers understates their spread, by about Student's factor.
    widen = scipy.special.stdtrit(count - 1, 0.975) / 1.96 * np.sqrt(count / (count - 1))
    low, high = mean + widen * (ends - mean)
    return float(low), float(high)


def wilson_interval(share: float, trials: float) -> tuple[float, float]:
    """Bound a share that was seen in independent trials."""
    pull = 1.96**2 / trials
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip((share + pull / 2 + np.array([-margin, margin])) / (1 + pull), 0, 1)
    return float(low), float(high)
