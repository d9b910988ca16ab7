"""Estimate each ⟨Z⟩ from a finite number of shots, drawn from the joint distribution."""

import operator

import numpy as np

from qpkg.quantum.forms import Compiled
from qpkg.quantum.patches import Window
from qpkg.quantum.transfer import outcome_bits
from qpkg.threads import in_threads

OUTCOMES_HELD = 2**18  # by each thread; fixed, so that a seed gives one result on any machine


def sample(
    layer: Compiled,
    images: np.ndarray,
    window: Window,
    out: np.ndarray,
    *,
    shots: int,
    seed: int | None,
) -> None:
    """Fill ``out`` (N, n, patches an image) with the mean of ``shots`` values of ±1."""
    if isinstance(shots, bool) or operator.index(shots) < 1:
        raise ValueError(f"shots must be at least 1, or None for exact values, not {shots}")
    windows = window.view(images)
    distributions, total = layer.distributions, len(out) * out.shape[2]
    size = OUTCOMES_HELD // max(16, *(2 ** len(group) for group, _ in distributions))
    starts = range(0, total, size)

    def draw(job: tuple[int, np.random.Generator]) -> None:
        start, rng = job
        image, patch = np.divmod(np.arange(start, min(start + size, total)), out.shape[2])
        pixels = windows[image, *np.divmod(patch, windows.shape[2])].astype(np.float32)
        pixels = pixels.reshape(len(pixels), -1)
        # A depolarised shot is a fair coin on every qubit at once.
        erased = rng.binomial(shots, layer.noise.p, len(pixels))
        ones = rng.binomial(erased[:, None], 0.5, pixels.shape).astype(float)
        for group, distribution in distributions:
            chances = np.maximum(distribution(pixels), 0, dtype=float, order="C")
            counts = rng.multinomial(shots - erased, chances / chances.sum(axis=1, keepdims=True))
            ones[:, group] += np.einsum("po,oq->pq", counts, outcome_bits(len(group)))
        out[image, :, patch] = 1 - 2 * ones / shots

    in_threads(draw, list(zip(starts, np.random.default_rng(seed).spawn(len(starts)), strict=True)))
