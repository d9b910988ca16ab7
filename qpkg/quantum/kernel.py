"""The Numba kernels that sum compiled terms over tiles of patches, and differentiate the sums."""

from typing import Any

import numpy as np

from qpkg.quantum.jit import LANES, floor, helper, kernel, load, spread, store, within
from qpkg.quantum.tiles import PARTS, TILE, Walk, add_back, aligned, collect, gather, scatter, zeros

f32 = np.float32


@helper
def _sin_cos(x: Any) -> tuple[Any, Any]:
    """Return sin πx and cos πx for x in [0, 1]: polynomial fits, right to float32 rounding."""
    u = x - f32(0.5)
    v = u * u
    sin = (
        ((f32(0.22002856) * v + f32(-1.3320675)) * v + f32(4.0584474)) * v + f32(-4.9347954)
    ) * v + f32(1)
    cos = (
        ((f32(-0.07721795) * v + f32(0.598044)) * v + f32(-2.5500312)) * v + f32(5.167707)
    ) * v + f32(-3.1415925)
    return sin, cos * u


@helper
def sin_cos(x: Any) -> tuple[Any, Any]:
    """Return sin πx and cos πx for any x."""
    turns = floor(x)
    sign = f32(1) - f32(2) * (turns - f32(2) * floor(turns * f32(0.5)))
    sin, cos = _sin_cos(x - turns)
    return sign * sin, sign * cos


@helper
def _encode(
    pixels: np.ndarray, scales: np.ndarray, wrap: bool, products: np.ndarray, rows: np.ndarray
) -> bool:
    """Fill the rows of sines, cosines and products; return whether every pixel was allowed."""
    low, high = (f32(-3e38), f32(3e38)) if wrap else (f32(0), f32(1))
    allowed = True
    for part in range(PARTS):
        store(rows, part, 1)
    for wire in range(len(scales)):
        for part in range(PARTS):
            x = load(pixels, wire * PARTS + part)
            allowed &= within(x, low, high)
            sin, cos = sin_cos(x * scales[wire]) if wrap else _sin_cos(x)
            store(rows, (2 * wire + 1) * PARTS + part, sin)
            store(rows, (2 * wire + 2) * PARTS + part, cos)
    for i in range(len(products)):
        target, a, b = 1 + 2 * len(scales) + i, products[i, 0], products[i, 1]
        for part in range(PARTS):
            product = load(rows, a * PARTS + part) * load(rows, b * PARTS + part)
            store(rows, target * PARTS + part, product)
    return allowed


@helper
def _accumulate(
    rows: np.ndarray, sums: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> None:
    """Add every instruction's terms to its output. Unused places have weight zero."""
    for place in range(len(totals) // LANES):
        store(totals, place, 0)
    for step in range(len(sums)):
        s, w = sums[step], weights[step]
        out, left, n_terms = s[0] * PARTS, s[1] * PARTS, s[2]
        a, b, c, wa, wb, wc = s[3] * PARTS, s[4] * PARTS, s[5] * PARTS, w[0], w[1], w[2]
        if n_terms == 1:
            for t in range(PARTS):
                right = wa * load(rows, a + t)
                store(totals, out + t, load(totals, out + t) + load(rows, left + t) * right)
        elif n_terms <= 3:
            for t in range(PARTS):
                right = wa * load(rows, a + t) + wb * load(rows, b + t) + wc * load(rows, c + t)
                store(totals, out + t, load(totals, out + t) + load(rows, left + t) * right)
        else:
            d, e, f, wd, we, wf = s[6] * PARTS, s[7] * PARTS, s[8] * PARTS, w[3], w[4], w[5]
            g, h, i, wg, wh, wi = s[9] * PARTS, s[10] * PARTS, s[11] * PARTS, w[6], w[7], w[8]
            for t in range(PARTS):
                right = wa * load(rows, a + t) + wb * load(rows, b + t) + wc * load(rows, c + t)
                more = we * load(rows, e + t) + wf * load(rows, f + t) + wg * load(rows, g + t)
                right = right + wd * load(rows, d + t) + wi * load(rows, i + t)
                right = right + (more + wh * load(rows, h + t))
                store(totals, out + t, load(totals, out + t) + load(rows, left + t) * right)


@kernel
def evaluate(
    images: np.ndarray, walk: Walk, offsets: np.ndarray, start: int, stop: int, out: np.ndarray,
    limit: float, scales: np.ndarray, wrap: bool,
    products: np.ndarray, sums: np.ndarray, weights: np.ndarray,
) -> bool:  # fmt: skip
    """Run a program on patches ``start`` to ``stop``, into ``out`` (N, outputs, patches an image).

    With ``wrap`` a pixel's angle is π·scale·x. Without, it is πx, and x must lie in [0, 1].
    Returns False at the first bad pixel.
    """
    pixels, totals = zeros(len(offsets) * TILE), aligned(out.shape[1] * TILE)
    rows = aligned((1 + 2 * len(offsets) + len(products)) * TILE)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        gather(images, walk, offsets, first, count, pixels)
        if not _encode(pixels, scales, wrap, products, rows):
            return False
        _accumulate(rows, sums, weights, totals)
        scatter(totals, limit, first, count, out)
    return True


@helper
def add(array: np.ndarray, place: int, value: Any) -> None:
    store(array, place, load(array, place) + value)


@kernel
def differentiate(
    images: np.ndarray, walk: Walk, offsets: np.ndarray, d_out: np.ndarray, d_images: np.ndarray,
    scales: np.ndarray, products: np.ndarray, sums: np.ndarray, weights: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Pass the gradient ``d_out`` back through :func:`evaluate`, with ``wrap``.

    Adds to ``d_images`` unless it is empty. Returns each weight's gradient, in 32 shares.
    """
    n, stop, to_images = len(offsets), len(images) * d_out.shape[2], len(d_images) > 0
    pixels, d_totals = zeros(n * TILE), zeros(d_out.shape[1] * TILE)
    rows = aligned((1 + 2 * n + len(products)) * TILE)
    d_rows, d_weights = zeros(len(rows)), zeros(weights.size * LANES)
    for first in range(0, stop, TILE):
        count = min(TILE, stop - first)
        gather(images, walk, offsets, first, count, pixels)
        collect(d_totals, first, count, d_out)
        _encode(pixels, scales, len(images) > 0, products, rows)
        for place in range(len(rows) // LANES if to_images else 0):
            store(d_rows, place, 0)
        for step in range(len(sums)):
            out, left = sums[step, 0] * PARTS, sums[step, 1] * PARTS
            for t in range(PARTS):
                d_total, right = load(d_totals, out + t), spread(0)
                d_right = d_total * load(rows, left + t)
                for j in range(sums[step, 2]):
                    row, weight = sums[step, 3 + j] * PARTS + t, weights[step, j]
                    value = load(rows, row)
                    add(d_weights, step * weights.shape[1] + j, d_right * value)
                    if to_images:
                        right = right + weight * value
                        add(d_rows, row, weight * d_right)
                add(d_rows, left + t, d_total * right)
        if not to_images:
            continue
        for i in range(len(products) - 1, -1, -1):
            a, b = products[i, 0] * PARTS, products[i, 1] * PARTS
            for t in range(PARTS):
                d_product = load(d_rows, (1 + 2 * n + i) * PARTS + t)
                add(d_rows, a + t, d_product * load(rows, b + t))
                add(d_rows, b + t, d_product * load(rows, a + t))
        for wire in range(n):
            for t in range(PARTS):
                sin, cos = (2 * wire + 1) * PARTS + t, (2 * wire + 2) * PARTS + t
                slope = load(d_rows, sin) * load(rows, cos) - load(d_rows, cos) * load(rows, sin)
                store(pixels, wire * PARTS + t, slope * (np.pi * scales[wire]))
        add_back(d_images, walk, offsets, first, count, pixels)
    return d_weights
