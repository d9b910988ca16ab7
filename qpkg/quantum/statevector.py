"""The Numba kernels that run a ``Schedule`` on 32 state vectors at once, and differentiate it.

A one-qubit gate is a quaternion (w, x, y, z), for the matrix w - i(xX + yY + zZ). Gradients come
from undoing the gates one by one (the adjoint method), so no state is kept from the forward pass.
"""

from typing import Any

import numpy as np

from qpkg.quantum.jit import LANES, helper, kernel, load, spread, store
from qpkg.quantum.kernel import add, sin_cos
from qpkg.quantum.scheduling import PRODUCT
from qpkg.quantum.tiles import PARTS, TILE, Walk, add_back, collect, gather, scatter, zeros

Quaternion = tuple[Any, Any, Any, Any]


@helper
def _read(array: np.ndarray, node: int) -> Quaternion:
    at = 4 * node
    return load(array, at), load(array, at + 1), load(array, at + 2), load(array, at + 3)


@helper
def _write(array: np.ndarray, node: int, q: Quaternion) -> None:
    store(array, 4 * node, q[0])
    store(array, 4 * node + 1, q[1])
    store(array, 4 * node + 2, q[2])
    store(array, 4 * node + 3, q[3])


@helper
def _times(p: Quaternion, q: Quaternion) -> Quaternion:
    (a, b, c, d), (w, x, y, z) = p, q
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


@helper
def _inverse(q: Quaternion) -> Quaternion:
    return q[0], 0 - q[1], 0 - q[2], 0 - q[3]


@helper
def _compose(
    nodes: np.ndarray, start: int, stop: int, scales: np.ndarray, pixels: np.ndarray, part: int,
    matrices: np.ndarray,
) -> None:  # fmt: skip
    """Work out some nodes' quaternions, for one part of the tile."""
    for node in range(start, stop):
        kind, a, b = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        if kind == PRODUCT:
            _write(matrices, node, _times(_read(matrices, a), _read(matrices, b)))
            continue
        half, zero = scales[node] / 2, spread(0)
        if a < 0:
            sin, cos = spread(np.sin(np.pi * half)), spread(np.cos(np.pi * half))
        else:
            sin, cos = sin_cos(load(pixels, a * PARTS + part) * half)
            # The polynomials' error in length would add up from gate to gate.
            excess = (sin * sin + (cos * cos - 1)) * 0.5
            sin, cos = sin - sin * excess, cos - cos * excess
        _write(matrices, node, (cos, zero, zero, zero))
        store(matrices, 4 * node + 1 + kind, sin)


@helper
def _apply(q: Quaternion, gate: np.ndarray, pairs: np.ndarray, state: np.ndarray) -> None:
    w, x, y, z = q
    diagonal = gate[3]
    for pair in range(np.uint64(gate[1]), np.uint64(gate[2])):
        i, j = 2 * pairs[pair, 0], 2 * pairs[pair, 1]
        ar, ai, br, bi = load(state, i), load(state, i + 1), load(state, j), load(state, j + 1)
        cr, ci, dr, di = w * ar + z * ai, w * ai - z * ar, w * br - z * bi, w * bi + z * br
        if not diagonal:
            cr, ci = cr - y * br + x * bi, ci - y * bi - x * br
            dr, di = dr + y * ar + x * ai, di + y * ai - x * ar
        store(state, i, cr)
        store(state, i + 1, ci)
        store(state, j, dr)
        store(state, j + 1, di)


@helper
def _prepare(
    cone: np.ndarray, gates: np.ndarray, pairs: np.ndarray, matrices: np.ndarray, state: np.ndarray
) -> None:
    for place in range(2 * cone[0]):
        store(state, place, place == 0)
    for gate in range(cone[1], cone[2]):
        _apply(_read(matrices, gates[gate, 0]), gates[gate], pairs, state)


@kernel
def evaluate(
    images: np.ndarray, walk: Walk, offsets: np.ndarray, start: int, stop: int, out: np.ndarray,
    limit: float, scales: np.ndarray,
    n_steady: int, n_slots: int, nodes: np.ndarray, cones: np.ndarray, gates: np.ndarray,
    pairs: np.ndarray, reads: np.ndarray, entries: np.ndarray, values: np.ndarray,
) -> bool:  # fmt: skip
    """Simulate patches ``start`` to ``stop``, into ``out``. Returns False at NaN or infinity."""
    pixels, totals = zeros(len(offsets) * TILE), zeros(out.shape[1] * TILE)
    matrices, state = zeros(4 * len(nodes) * LANES), zeros(2 * n_slots * LANES)
    composed = 0
    for first in range(start, stop, TILE):
        count, finite = min(TILE, stop - first), True
        gather(images, walk, offsets, first, count, pixels)
        for t in range(len(pixels)):
            finite &= abs(pixels[t]) < np.float32(3e38)
        if not finite:
            return False
        for place in range(len(totals) // LANES):
            store(totals, place, 0)
        for part in range(-(-count // LANES)):
            _compose(nodes, composed, len(nodes), scales, pixels, part, matrices)
            composed = n_steady
            for cone in range(len(cones)):
                _prepare(cones[cone], gates, pairs, matrices, state)
                for read in range(cones[cone, 3], cones[cone, 4]):
                    total, diagonal = spread(0), reads[read, 3]
                    for entry in range(np.uint64(reads[read, 1]), np.uint64(reads[read, 2])):
                        i, j = 2 * entries[entry, 0], 2 * entries[entry, 1]
                        ar, ai = load(state, i), load(state, i + 1)
                        if diagonal:
                            total = total + values[entry, 0] * (ar * ar + ai * ai)
                        else:
                            br, bi = load(state, j), load(state, j + 1)
                            real, imaginary = ar * br + ai * bi, ar * bi - ai * br
                            total = total + (values[entry, 0] * real + values[entry, 1] * imaginary)
                    add(totals, reads[read, 0] * PARTS + part, total)
        scatter(totals, limit, first, count, out)
    return True


@helper
def _add_torque(
    gate: np.ndarray, pairs: np.ndarray, state: np.ndarray, costate: np.ndarray, torques: np.ndarray
) -> None:
    """Add Im⟨costate|P|state⟩ for P = X, Y, Z: the gradient in a further turn about each axis."""
    w, x, y, z = _read(torques, gate[0])
    for pair in range(np.uint64(gate[1]), np.uint64(gate[2])):
        i, j = 2 * pairs[pair, 0], 2 * pairs[pair, 1]
        ar, ai, br, bi = load(state, i), load(state, i + 1), load(state, j), load(state, j + 1)
        lr, li = load(costate, i), load(costate, i + 1)
        mr, mi = load(costate, j), load(costate, j + 1)
        z = z + (lr * ai - li * ar - mr * bi + mi * br)
        if not gate[3]:
            x = x + (lr * bi - li * br + mr * ai - mi * ar)
            y = y + (mr * ar + mi * ai - lr * br - li * bi)
    _write(torques, gate[0], (w, x, y, z))


@helper
def _decompose(
    nodes: np.ndarray, start: int, stop: int, scales: np.ndarray, pixels: np.ndarray, part: int,
    matrices: np.ndarray, torques: np.ndarray, d_scales: np.ndarray, d_pixels: np.ndarray,
) -> None:  # fmt: skip
    """Pass some nodes' torques back through :func:`_compose`, and clear them."""
    for node in range(stop - 1, start - 1, -1):
        kind, a, b = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        if kind == PRODUCT:
            torque, later = _read(torques, node), _read(matrices, a)
            turned = _times(_times(_inverse(later), torque), later)
            for axis in range(1, 4):
                add(torques, 4 * a + axis, torque[axis])
                add(torques, 4 * b + axis, turned[axis])
        else:
            slope = load(torques, 4 * node + 1 + kind) * np.pi
            if a >= 0:
                add(d_pixels, a * PARTS + part, slope * scales[node])
                slope = slope * load(pixels, a * PARTS + part)
            add(d_scales, node, slope)
        _write(torques, node, (spread(0), spread(0), spread(0), spread(0)))


@kernel
def differentiate(
    images: np.ndarray, walk: Walk, offsets: np.ndarray, d_out: np.ndarray, d_images: np.ndarray,
    scales: np.ndarray,
    n_steady: int, n_slots: int, nodes: np.ndarray, cones: np.ndarray, gates: np.ndarray,
    pairs: np.ndarray, reads: np.ndarray, entries: np.ndarray, values: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Pass the gradient ``d_out`` back through :func:`evaluate`.

    Adds to ``d_images`` unless it is empty. Returns each scale's gradient, in 32 shares.
    """
    pixels, d_pixels = zeros(len(offsets) * TILE), zeros(len(offsets) * TILE)
    d_totals, d_scales = zeros(d_out.shape[1] * TILE), zeros(len(nodes) * LANES)
    matrices, torques = zeros(4 * len(nodes) * LANES), zeros(4 * len(nodes) * LANES)
    state, costate = zeros(2 * n_slots * LANES), zeros(2 * n_slots * LANES)
    stop, composed = len(images) * d_out.shape[2], 0
    for first in range(0, stop, TILE):
        count = min(TILE, stop - first)
        gather(images, walk, offsets, first, count, pixels)
        collect(d_totals, first, count, d_out)
        for place in range(len(d_pixels) // LANES):
            store(d_pixels, place, 0)
        for part in range(-(-count // LANES)):
            _compose(nodes, composed, len(nodes), scales, pixels, part, matrices)
            composed = n_steady
            for cone in range(len(cones)):
                _prepare(cones[cone], gates, pairs, matrices, state)
                for place in range(2 * cones[cone, 0]):
                    store(costate, place, 0)
                for read in range(cones[cone, 3], cones[cone, 4]):
                    d_total = load(d_totals, reads[read, 0] * PARTS + part)
                    for entry in range(np.uint64(reads[read, 1]), np.uint64(reads[read, 2])):
                        i, j = 2 * entries[entry, 0], 2 * entries[entry, 1]
                        ar, ai = d_total * load(state, i), d_total * load(state, i + 1)
                        add(costate, j, values[entry, 0] * ar - values[entry, 1] * ai)
                        add(costate, j + 1, values[entry, 0] * ai + values[entry, 1] * ar)
                for gate in range(cones[cone, 2] - 1, cones[cone, 1] - 1, -1):
                    _add_torque(gates[gate], pairs, state, costate, torques)
                    back = _inverse(_read(matrices, gates[gate, 0]))
                    _apply(back, gates[gate], pairs, state)
                    _apply(back, gates[gate], pairs, costate)
            # The steady nodes are the same for every patch, so their torques wait for the last.
            lowest = 0 if first + (part + 1) * LANES >= stop else n_steady
            _decompose(
                nodes, lowest, len(nodes), scales, pixels, part, matrices, torques, d_scales,
                d_pixels,
            )  # fmt: skip
        if len(d_images):
            add_back(d_images, walk, offsets, first, count, d_pixels)
    return d_scales
