"""Spread over seeds. Every table in the book gives accuracy in per cent."""

import numpy as np
import pandas as pd
from scipy import stats


def summarise(runs: pd.DataFrame, by: str | list[str], value: str = "accuracy") -> pd.DataFrame:
    """Return each group's mean and standard deviation, in per cent, and its number of runs."""
    groups = runs.assign(percent=100 * runs[value]).groupby(by, sort=False)["percent"]
    return groups.agg(mean="mean", sd="std", runs="size")


def paired_gain(
    runs: pd.DataFrame, better: str, than: str, *, by: str = "model", value: str = "accuracy"
) -> pd.Series:
    """Return the mean difference between runs that share a seed, in percentage points.

    ``low`` and ``high`` bound its 95% Student interval; they are NaN for a single seed.
    """
    table = runs.pivot(index="seed", columns=by, values=value)
    gains = 100 * (table[better] - table[than]).dropna()
    return pd.Series(mean_interval(gains), ["gain", "low", "high"])


def mean_interval(values: pd.Series) -> tuple[float, float, float]:
    """Return a mean, and the ends of its 95% Student interval."""
    mean, margin = values.mean(), stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return mean, mean - margin, mean + margin


def speaker_interval(correct: np.ndarray, speakers: np.ndarray) -> tuple[float, float]:
    """Bound an accuracy at 95% by resampling whole speakers, whose clips are not independent."""
    _, speaker = np.unique(speakers, return_inverse=True)
    hits, clips = np.bincount(speaker, correct), np.bincount(speaker)
    draws = np.random.default_rng(0).integers(len(clips), size=(2000, len(clips)))
    low, high = np.quantile(hits[draws].sum(axis=1) / clips[draws].sum(axis=1), [0.025, 0.975])
    return float(low), float(high)


def wilson_interval(share: float, trials: float) -> tuple[float, float]:
    """Bound at 95% a share that was seen in independent trials."""
    pull = 1.96**2 / trials
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip((share + pull / 2 + np.array([-margin, margin])) / (1 + pull), 0, 1)
    return float(low), float(high)
