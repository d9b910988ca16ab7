"""The inter-class intra-class similarity ratio (IISR) of Wang 2023."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from qpkg.privacy.metrics import ssim
from qpkg.quantum.patches import check_channels_first
from qpkg.threads import THREADS, in_threads

MEASURES = "rmse", "psnr", "ssim"
BLOCK_VALUES, BLOCK_FRAMES = 2**23, 1024  # two blocks are held at once
TILE = 8  # frames of the second block that stay in the processor's cache
IDENTICAL = 1e-12  # a mean squared error below this is rounding


@dataclass(frozen=True)
class IISR:
    """Each measure's ratio, and in ``intervals`` its 95% jackknife interval over clips."""

    rmse: float
    psnr: float
    ssim: float
    intervals: dict[str, tuple[float, float]]
    identical_pairs: int


def iisr(clips: Any, data_range: float = 1.0) -> IISR:
    """Divide the mean similarity of frames from different clips by that of frames within a clip.

    Explained in ``notebooks/iisr.ipynb``. A pair's similarity is 1/RMSE, PSNR or SSIM. Pairs of
    identical frames, whose first two are infinite, are left out of those two means.

    Parameters
    ----------
    clips : array, shape (n, m, H, W) or (n, m, C, H, W)
        At least two clips of two frames of 7×7. RMSE pools the channels; SSIM averages them.
    data_range : float
        The width of the range of possible values. Map features from [-1, 1] to [0, 1] first.
    """
    clips = np.asarray(clips.detach().cpu() if hasattr(clips, "detach") else clips)
    _check(clips, data_range)
    n, m = clips.shape[:2]
    size = max(1, min(BLOCK_FRAMES, BLOCK_VALUES // clips[0, 0].size))
    # For each clip, the sum and the number of its similarities with (others, itself).
    sums, counts = np.zeros((2, len(MEASURES), 2, n))

    def block(start: int) -> tuple[np.ndarray, ssim.Frames]:
        owners, places = np.divmod(np.arange(start, min(start + size, n * m)), m)
        frames = clips[owners, places].reshape(len(owners), -1, *clips.shape[-2:])
        return owners, ssim.prepare(frames / np.float32(data_range))

    def add(measure: int, values: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
        finite = np.isfinite(values)
        for owner in a, b:
            slot = (n * (a == b) + owner)[finite]
            sums[measure] += np.bincount(slot, values[finite], 2 * n).reshape(2, n)
            counts[measure] += np.bincount(slot, minlength=2 * n).reshape(2, n)

    with threadpool_limits(1, "blas"):  # the pairs already fill every core
        for first in range(0, n * m, size):
            left_clips, left = block(first)
            for second in range(first, n * m, size):
                right_clips, right = (left_clips, left) if second == first else block(second)
                i, j = _pairs(len(left_clips), len(right_clips), same=second == first)
                for measure, values in enumerate(_similarities(left, right, i, j)):
                    add(measure, values, left_clips[i], right_clips[j])
    return _summary(sums, counts)


def _check(clips: np.ndarray, data_range: float) -> None:
    check_channels_first(clips.shape)
    if clips.ndim not in (4, 5) or min(clips.shape[:2]) < 2 or clips.dtype.kind not in "buif":
        raise ValueError(
            f"expected at least two clips of two frames, as real numbers of shape (n, m, H, W) or "
            f"(n, m, C, H, W), not {clips.dtype} of shape {clips.shape}"
        )
    low, high = float(clips.min()), float(clips.max())
    if not np.isfinite(high - low):
        raise ValueError("the clips hold NaN or infinity")
    if not 0 < data_range < np.inf or high - low > 1.001 * data_range:
        raise ValueError(
            f"the clips span [{low:.4g}, {high:.4g}], which does not fit data_range={data_range}: "
            "rescale them (features by (z + 1) / 2), or give their range (255 for 8 bits)"
        )


def _pairs(n_left: int, n_right: int, *, same: bool) -> tuple[np.ndarray, np.ndarray]:
    """List each pair of two blocks once, a tile of right-hand frames at a time."""
    tile, i, within = np.indices((-(-n_right // TILE), n_left, TILE)).reshape(3, -1)
    j = TILE * tile + within
    wanted = (j < n_right) & ((i < j) | (not same))
    return i[wanted], j[wanted]


def _similarities(a: ssim.Frames, b: ssim.Frames, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return each measure of each pair, shape (3, pairs); NaN stands for infinity."""
    x = _flat(a)
    y = x if b is a else _flat(b)
    left_norms, right_norms = (np.einsum("if,if->i", values, values) for values in (x, y))

    def measure(share: np.ndarray) -> np.ndarray:
        left, right = i[share], j[share]
        start = right.min()
        gram = x[: left.max() + 1] @ y[start : right.max() + 1].T
        errors = (left_norms[left] + right_norms[right] - 2 * gram[left, right - start]) / x.shape[
            1
        ]
        errors[errors < IDENTICAL] = np.nan
        return np.array([errors**-0.5, -10 * np.log10(errors), ssim.compare(a, b, left, right)])

    shares = [share for share in np.array_split(np.arange(len(i)), 4 * THREADS) if len(share)]
    return np.hstack([np.empty((3, 0)), *in_threads(measure, shares)])


def _flat(frames: ssim.Frames) -> np.ndarray:
    # In float64, since neighbouring frames differ by a tiny part of their norms.
    values = np.add(frames.centred, frames.offsets[..., None, None], dtype=float)
    return values.reshape(len(values), -1)


def _summary(sums: np.ndarray, counts: np.ndarray) -> IISR:
    if not counts.sum(axis=2).all():
        raise ValueError("every pair of frames within, or between, clips is identical: no IISR")
    n, totals = sums.shape[2], [values.sum(axis=2, keepdims=True) for values in (sums, counts)]
    means = totals[0] / totals[1]
    ratios = (means[:, 0] / means[:, 1])[:, 0]
    # A pair of two clips is booked to both, so leaving out a clip removes it twice.
    share = np.array([[2], [1]])
    with np.errstate(invalid="ignore", divide="ignore"):  # two clips give no interval
        without = (totals[0] - share * sums) / (totals[1] - share * counts)
        margins = 1.96 * np.sqrt((n - 1) * np.var(without[:, 0] / without[:, 1], axis=1))
    ends = zip((ratios - margins).tolist(), (ratios + margins).tolist(), strict=True)
    rmse, psnr, structure = ratios.tolist()
    identical = int(counts[2].sum() - counts[0].sum()) // 2
    return IISR(rmse, psnr, structure, dict(zip(MEASURES, ends, strict=True)), identical)
