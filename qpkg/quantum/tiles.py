"""Move tiles of 256 patches between images and rows that stay in the first-level cache.

Images are rows of an array (N, size). A ``walk`` is (down, across, step down, step across), and
``offsets`` place a patch's pixels from its corner. Inner loops have unsigned indices, so that LLVM
vectorises them.
"""

import numpy as np

from qpkg.quantum.jit import LANES, helper, kernel

TILE = 256
PARTS = TILE // LANES
Walk = np.ndarray  # Numba takes longer to receive a tuple
f32, u64 = np.float32, np.uint64


@kernel
def aligned(size: int) -> np.ndarray:
    """Return an empty array that starts on a cache line."""
    raw = np.empty(size + 16, f32)
    skip = -np.int64(raw.ctypes.data) % 64 // 4
    return raw[skip : skip + size]


@kernel
def zeros(size: int) -> np.ndarray:
    array = aligned(size)
    for i in range(size):
        array[i] = 0
    return array


@helper
def gather(
    images: np.ndarray, walk: Walk, offsets: np.ndarray, first: int, count: int, rows: np.ndarray
) -> None:
    """Copy ``count`` patches, from number ``first`` on, into one row a pixel."""
    down, across, step_down, step = walk[0], walk[1], walk[2], walk[3]
    line, column = first // across, first % across
    image, line, done = line // down, line % down, 0
    while done < count:
        run, i = min(across - column, count - done), 0
        while i < len(offsets):
            source, target = (
                u64(line * step_down + column * step + offsets[i]),
                u64(i * TILE + done),
            )
            # Constant strides let LLVM shuffle whole vectors.
            if step == 2 and i + 1 < len(offsets) and offsets[i + 1] == offsets[i] + 1:
                for t in range(u64(run)):
                    rows[target + t] = images[image, source + u64(2) * t]
                    rows[target + u64(TILE) + t] = images[image, source + u64(2) * t + u64(1)]
                i += 1
            else:
                for t in range(u64(run)):
                    rows[target + t] = images[image, source + u64(step) * t]
            i += 1
        done, column, line = done + run, 0, line + 1
        if line == down:
            image, line = image + 1, 0


@helper
def add_back(
    images: np.ndarray, walk: Walk, offsets: np.ndarray, first: int, count: int, rows: np.ndarray
) -> None:
    """Add each row to the pixels that :func:`gather` took it from."""
    down, across, step_down, step = walk[0], walk[1], walk[2], walk[3]
    done = 0
    while done < count:
        line, column = (first + done) // across, (first + done) % across
        run, flat = min(across - column, count - done), images[line // down]
        for i in range(len(offsets)):
            target = u64(line % down * step_down + column * step + offsets[i])
            for t in range(u64(run)):
                flat[target + u64(step) * t] += rows[u64(i * TILE + done) + t]
        done += run


@helper
def scatter(totals: np.ndarray, limit: float, first: int, count: int, out: np.ndarray) -> None:
    """Write a tile's results to ``out`` (N, outputs, patches), trimming rounding past ±limit."""
    image, patch, done = first // out.shape[2], first % out.shape[2], 0
    while done < count:
        run = min(out.shape[2] - patch, count - done)
        for channel in range(out.shape[1]):
            for t in range(u64(run)):
                value = totals[u64(channel * TILE + done) + t]
                out[image, channel, u64(patch) + t] = min(max(value, f32(-limit)), f32(limit))
        done, image, patch = done + run, image + 1, 0


@helper
def collect(totals: np.ndarray, first: int, count: int, out: np.ndarray) -> None:
    """Undo :func:`scatter`, and fill the rest of the tile with zeros."""
    image, patch, done = first // out.shape[2], first % out.shape[2], 0
    for t in range(len(totals) if count < TILE else 0):
        totals[t] = 0
    while done < count:
        run = min(out.shape[2] - patch, count - done)
        for channel in range(out.shape[1]):
            for t in range(u64(run)):
                totals[u64(channel * TILE + done) + t] = out[image, channel, u64(patch) + t]
        done, image, patch = done + run, image + 1, 0
