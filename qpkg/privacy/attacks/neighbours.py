"""Choose among each patch's candidate solutions those that make the smoothest picture."""

import numpy as np
from numba import njit

SWEEPS = 2
SAME = 2e-3  # candidates this close are one solution, found twice
HOPELESS = 60.0  # no neighbours can make up for a cost this far above the best
f32 = np.float32
_compiled = njit(cache=True, nogil=True, fastmath=True)


@_compiled
def choose(patches: np.ndarray, misfits: np.ndarray, down: float, across: float) -> np.ndarray:
    """Minimise the misfits plus the weighted jumps between adjacent pixels, by belief propagation.

    ``patches`` has shape (rows, columns, candidates, k, k), and ``misfits`` its first three axes.
    ``down`` and ``across`` are the costs of a unit jump. Returns (rows, columns, k, k).
    """
    rows, columns, most, k, _ = patches.shape
    kept, costs = np.empty_like(patches), np.empty_like(misfits)
    counts = np.empty((rows, columns), np.int64)
    for r, c in np.ndindex(rows, columns):
        counts[r, c] = _shortlist(
            patches[r, c], misfits[r, c], down, across, kept[r, c], costs[r, c]
        )
    messages, beliefs = np.zeros((rows, columns, 4, most), f32), np.empty(most, f32)
    for sweep in range(4 * SWEEPS):
        way = sweep % 4  # right, left, down, up
        vertical, sign = way // 2, 1 - 2 * (way % 2)
        leaving, entering = (k - 1, 0) if sign > 0 else (0, k - 1)
        for r in range(rows - vertical):
            for c in range(columns - 1 + vertical):
                r0, c0 = (r, c) if sign > 0 else (rows - 1 - r, columns - 1 - c)
                r1, c1 = r0 + sign * vertical, c0 + sign * (1 - vertical)
                if counts[r1, c1] == 1:
                    continue
                for a in range(counts[r0, c0]):
                    beliefs[a] = costs[r0, c0, a] - messages[r0, c0, way ^ 1, a]
                    for side in range(4):
                        beliefs[a] += messages[r0, c0, side, a]
                for b in range(counts[r1, c1]):
                    least = f32(1e30)
                    for a in range(counts[r0, c0]):
                        cost = beliefs[a]
                        for i in range(k):
                            if vertical:
                                jump = kept[r0, c0, a, leaving, i] - kept[r1, c1, b, entering, i]
                            else:
                                jump = kept[r0, c0, a, i, leaving] - kept[r1, c1, b, i, entering]
                            cost += f32(down if vertical else across) * abs(jump)
                        least = min(least, cost)
                    messages[r1, c1, way, b] = least
                for b in range(counts[r1, c1] - 1, -1, -1):  # only differences matter
                    messages[r1, c1, way, b] -= messages[r1, c1, way, 0]
    chosen = np.empty((rows, columns, k, k), f32)
    for r, c in np.ndindex(rows, columns):
        for a in range(counts[r, c]):
            beliefs[a] = costs[r, c, a] + messages[r, c, :, a].sum()
        best = beliefs[: counts[r, c]].argmin()
        for i, j in np.ndindex(k, k):  # assigning a slice would take seconds to compile
            chosen[r, c, i, j] = kept[r, c, best, i, j]
    return chosen


@njit(inline="always")
def _shortlist(
    patches: np.ndarray, misfits: np.ndarray, down: float, across: float,
    kept: np.ndarray, costs: np.ndarray,
) -> int:  # fmt: skip
    """Keep one patch's distinct and plausible candidates, with their own costs; return how many."""
    count, k, best = 0, patches.shape[1], misfits.min()
    for a in range(len(patches)):
        cost = misfits[a] - best
        if cost > HOPELESS:
            continue
        for i in range(k):
            for j in range(k - 1):
                cost += across * abs(patches[a, i, j] - patches[a, i, j + 1])
                cost += down * abs(patches[a, j, i] - patches[a, j + 1, i])
        place = count
        for b in range(count):
            distance = f32(0)
            for i in range(k):
                for j in range(k):
                    distance = max(distance, abs(patches[a, i, j] - kept[b, i, j]))
            if distance < SAME:
                place = b
        if place == count or cost < costs[place]:
            for i in range(k):
                for j in range(k):
                    kept[place, i, j] = patches[a, i, j]
            costs[place], count = cost, max(count, place + 1)
    return count
