"""SSIM with scikit-image's defaults, for many pairs of frames at once.

All but one of its window sums belong to a single frame, and are found once. The kernel computes
only the sum of the pair's products.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

WINDOW = 7
f32, u64 = np.float32, np.uint64
C1, C2 = 0.01**2, 0.03**2  # for a data range of 1
AREA = WINDOW**2
_compiled = njit(cache=True, nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")


class Frames(NamedTuple):
    """Frames with their window statistics. Each array starts (frames, channels)."""

    centred: np.ndarray  # (H, W): less the frame's mean, which keeps float32 sums accurate
    offsets: np.ndarray  # that mean
    means: np.ndarray  # of the centred window whose corner is each pixel, flat
    variances: np.ndarray  # plus C2 / 2; infinite where the window overhangs, so that it adds 0


def prepare(frames: np.ndarray) -> Frames:
    """Find the statistics of frames (N, C, H, W) whose data range is 1."""
    if min(frames.shape[-2:]) < WINDOW:
        raise ValueError(
            f"SSIM needs frames of at least {WINDOW}×{WINDOW}, not {frames.shape[-2:]}"
        )
    offsets = frames.mean(axis=(2, 3), dtype=float).astype(f32)
    centred = np.ascontiguousarray(frames - offsets[..., None, None], f32)
    shape = *frames.shape[:2], (frames.shape[2] - WINDOW + 1) * frames.shape[3]
    means, variances = np.zeros(shape, f32), np.full(shape, np.inf, f32)
    _window_statistics(centred, means, variances)
    return Frames(centred, offsets, means, variances)


@_compiled
def _window_statistics(centred: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
    height, width = centred.shape[2:]
    for index in np.ndindex(centred.shape[:2]):
        x, mean, variance = centred[index], means[index], variances[index]
        sums, squares = np.zeros(width), np.zeros(width)
        for row in range(height):
            for column in range(width):
                new = float(x[row, column])
                old = float(x[row - WINDOW, column]) if row >= WINDOW else 0.0
                sums[column] += new - old
                squares[column] += new * new - old * old
            for column in range(width - WINDOW + 1 if row >= WINDOW - 1 else 0):
                first = second = 0.0
                for step in range(WINDOW):
                    first, second = first + sums[column + step], second + squares[column + step]
                at = (row - WINDOW + 1) * width + column
                mean[at] = first / AREA
                variance[at] = (second - first * first / AREA) / (AREA - 1) + C2 / 2


@_compiled
def compare(a: Frames, b: Frames, lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
    """Return the mean SSIM, over channels, of frame ``lefts[i]`` of a and ``rights[i]`` of b."""
    _, channels, height, width = a.centred.shape
    size, w = u64(a.means.shape[2]), u64(width)
    out, columns = np.zeros(len(lefts)), np.zeros(size + u64(WINDOW), f32)
    running = np.empty(width, f32)
    for channel in range(channels):
        for pair in range(len(lefts)):
            i, j = lefts[pair], rights[pair]
            x, y = a.centred[i, channel].ravel(), b.centred[j, channel].ravel()
            running[:] = 0
            for row in range(u64(WINDOW - 1)):
                for t in range(w):
                    running[t] += x[row * w + t] * y[row * w + t]
            for row in range(u64(height - WINDOW + 1)):
                top, bottom = row * w, (row + u64(WINDOW - 1)) * w
                for t in range(w):
                    whole = running[t] + x[bottom + t] * y[bottom + t]
                    columns[top + t] = whole
                    running[t] = whole - x[top + t] * y[top + t]
            mx, vx, ox = a.means[i, channel], a.variances[i, channel], a.offsets[i, channel]
            my, vy, oy = b.means[j, channel], b.variances[j, channel], b.offsets[j, channel]
            total = f32(0)
            for t in range(size):
                products = columns[t]
                for step in range(u64(1), u64(WINDOW)):
                    products += columns[t + step]
                ux, uy, scatter = mx[t] + ox, my[t] + oy, products - f32(AREA) * mx[t] * my[t]
                above = (f32(2) * ux * uy + f32(C1)) * (f32(2 / (AREA - 1)) * scatter + f32(C2))
                total += above / ((ux * ux + uy * uy + f32(C1)) * (vx[t] + vy[t]))
            out[pair] += total
    return out / (channels * (height - WINDOW + 1) * (width - WINDOW + 1))


def ssim(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the SSIM of matching pictures in [0, 1]: two arrays (..., H, W) give (...)."""
    if first.shape != second.shape:
        raise ValueError(f"cannot compare pictures of shapes {first.shape} and {second.shape}")
    pictures = [x.reshape(-1, 1, *x.shape[-2:]) for x in (first, second)]
    values, size = np.empty(len(pictures[0])), max(1, 2**22 // math.prod(first.shape[-2:]))
    for start in range(0, len(values), size):
        a, b = (prepare(x[start : start + size]) for x in pictures)
        each = np.arange(len(a.centred))
        values[start : start + size] = compare(a, b, each, each)
    return values.reshape(first.shape[:-2])
