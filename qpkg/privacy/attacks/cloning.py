"""Attacks on the layer that need no training. Explained in ``notebooks/attacks.ipynb``."""

from typing import NamedTuple

import numpy as np
from skimage.transform import resize

from qpkg.quantum.circuit import Circuit
from qpkg.quantum.forms import compiled
from qpkg.quantum.layer import quanvolve
from qpkg.quantum.patches import from_channels, kernel_size, to_channels
from qpkg.quantum.transfer import Process

PAIRS_AT_ONCE = 2**14
MAX_HARMONICS = 3  # 2,401 terms; one more would take minutes and gigabytes


def as_picture(channels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Lay out released frames (..., C, h, w) as pictures (..., *size), knowing nothing of them.

    Four channels at half size go back to their places in each patch. Any others are averaged.
    """
    if channels.shape[-3:] == (4, size[0] // 2, size[1] // 2):
        picture = from_channels(channels)
    else:
        picture = channels.mean(axis=-3)
    return np.asarray(resize(picture, (*picture.shape[:-2], *size), order=0))


def run_backwards(features: np.ndarray, circuit: Circuit) -> np.ndarray:
    """Wang's white-box attack: encode the features, apply the inverse circuit, and measure.

    Each qubit is prepared with the ⟨Z⟩ that was measured on it, and read through an arccosine. So
    with no gates to undo, the picture comes back whole.
    """

    def pixels(z: np.ndarray) -> np.ndarray:
        return from_channels(np.arccos(z.astype(float)) / np.pi).astype(np.float32)

    return pixels(quanvolve(pixels(features), circuit.inverse()))


def clone(pictures: np.ndarray, features: np.ndarray, *, harmonics: int = 1) -> np.ndarray:
    """Fit a 2×2 layer's coefficients (outputs, 81) to pictures (..., H, W) and their features.

    With h ``harmonics`` there are (2h + 1)⁴. That is exact for h uploads of πx, and approximates
    any other smooth encoding.
    """
    if not 1 <= harmonics <= MAX_HARMONICS:
        raise ValueError(f"harmonics must be from 1 to {MAX_HARMONICS}, not {harmonics}")
    pairs = to_channels(pictures, 2), features
    x, z = (np.moveaxis(a, -3, -1).reshape(-1, a.shape[-3]) for a in pairs)
    if len(x) != len(z):
        raise ValueError(f"features {features.shape} do not match pictures {pictures.shape}")
    # Natural patches are so alike that the normal equations would lose every digit.
    count = (2 * harmonics + 1) ** 4
    triangle = np.empty((0, count + z.shape[1]))
    for first in range(0, len(x), PAIRS_AT_ONCE):
        span = slice(first, first + PAIRS_AT_ONCE)
        rows = np.hstack([terms(x[span], harmonics), z[span]])
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows]), mode="r"))
    return np.linalg.lstsq(triangle[:, :count], triangle[:, count:], rcond=1e-8)[0].T


def terms(patches: np.ndarray, harmonics: int = 1) -> np.ndarray:
    """Return the 3ⁿ products of 1, sin πx and cos πx for patches (M, n), or with more harmonics."""
    products = np.ones((len(patches), 1))
    for angles in np.pi * patches.T.astype(float):
        waves = [wave(h * angles) for h in range(1, harmonics + 1) for wave in (np.sin, np.cos)]
        factors = np.stack([np.ones_like(angles), *waves], axis=1)
        products = (products[:, :, None] * factors[:, None]).reshape(len(patches), -1)
    return products


class Channel(NamedTuple):
    """The pixels that an output depends on, and whether the circuit's angles matter to it."""

    pixels: tuple[int, ...]
    uses_angles: bool


def check_circuit(circuit: Circuit) -> list[Channel]:
    """Report what each output reads. One that ignores the angles is open to anyone."""
    n, rng = kernel_size(circuit) ** 2, np.random.default_rng(0)
    table = compiled(circuit).coefficients
    angles = rng.uniform(0, 2 * np.pi, (2, len(circuit.angles)))
    first, second = (Process.ideal(circuit.with_angles(a)).expectations() for a in angles)
    return [
        Channel(
            tuple(w for w in range(n) if np.abs(row.reshape(3**w, 3, -1)[:, 1:]).max() > 1e-9),
            bool(np.abs(change).max() > 1e-9),
        )
        for row, change in zip(table, first - second, strict=True)
    ]
