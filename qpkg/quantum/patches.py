"""Check images, cut them into patches, and share the patches among threads."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from qpkg.quantum import kernel
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.program import Program
from qpkg.threads import THREADS, in_threads

MAX_QUBITS = 9
WORK_PER_THREAD = 25_000_000  # multiply-adds that repay the start of a thread
COPY_PATCHES = 2**16  # input of another type or layout is converted this many patches at a time


def kernel_size(circuit: Circuit) -> int:
    """Return k for a circuit of k² qubits."""
    if not isinstance(circuit, Circuit):
        raise TypeError(f"expected a qpkg.Circuit, not {type(circuit).__name__}")
    k = math.isqrt(circuit.n_qubits)
    if k * k != circuit.n_qubits or circuit.n_qubits > MAX_QUBITS:
        raise ValueError(
            "a square patch takes one qubit a pixel, so the circuit needs 1, 4 or 9 qubits, "
            f"not {circuit.n_qubits}"
        )
    return k


def grid(shape: Sequence[int], k: int, stride: int) -> tuple[int, int]:
    """Return how many patches fit down and across images of shape (..., H, W)."""
    if operator.index(stride) < 1:
        raise ValueError(f"stride must be at least 1, not {stride}")
    check_channels_first(shape)
    if len(shape) < 2 or min(shape[-2:]) < k:
        raise ValueError(
            f"expected shape (..., H, W) with H and W at least {k}, not {tuple(shape)}"
        )
    return (shape[-2] - k) // stride + 1, (shape[-1] - k) // stride + 1


def check_channels_first(shape: Sequence[int]) -> None:
    """Refuse (..., H, W, C), whose colours would be taken for neighbouring pixels."""
    if len(shape) > 2 and shape[-1] in (1, 3, 4) and min(shape[-3:-1]) > max(4, 2 * shape[-1] - 1):
        raise ValueError(
            f"the last axis of shape {tuple(shape)} looks like a channel axis, but rows and "
            "columns must come last: move it with np.moveaxis(x, -1, -3) or x.movedim(-1, -3). If "
            f"these really are pictures {shape[-1]} wide, give each a channel axis of length 1"
        )


def to_channels(images: np.ndarray, k: int) -> np.ndarray:
    """Give each pixel of a patch its own channel: (..., H, W) to (..., k², H/k, W/k)."""
    down, across = grid(images.shape, k, k)
    corners = np.ndindex(k, k)
    return np.stack([images[..., i : k * down : k, j : k * across : k] for i, j in corners], -3)


def from_channels(channels: np.ndarray) -> np.ndarray:
    """Undo :func:`to_channels`."""
    (*batch, n, down, across), k = channels.shape, math.isqrt(channels.shape[-3])
    images = np.empty((*batch, k * down, k * across), channels.dtype)
    for wire in range(n):
        images[..., wire // k :: k, wire % k :: k] = channels[..., wire, :, :]
    return images


def check_range(x: Any, *, wrap: bool) -> None:
    """Refuse an array or tensor with values that the encoding would confuse."""
    if 0 in x.shape:
        return
    low, high = float(x.min()), float(x.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError("the input holds NaN or infinity")
    if not wrap and (low < 0 or high > 1):
        raise ValueError(
            f"the input must lie in [0, 1] but spans [{low:.9g}, {high:.9g}]; RY(πx) is periodic, "
            "so other values alias. Rescale it (for 8-bit images, divide by 255)"
        )


def run(
    program: Program, images: np.ndarray, k: int, stride: int, out: np.ndarray, *, wrap: bool
) -> None:
    """Evaluate a program on images (N, H, W), into ``out`` (N, outputs, patches an image)."""
    per_image = out.shape[2]
    total = len(images) * per_image
    threads = min(THREADS, 1 + total * (20 * k * k + program.weights.size) // WORK_PER_THREAD)
    size = max(1, -(-total // threads))
    if images.dtype != np.float32 or not images.flags.c_contiguous:
        size = min(size, max(COPY_PATCHES, per_image))

    def task(start: int) -> bool:
        stop = min(start + size, total)
        span = slice(start // per_image, -(-stop // per_image))
        part = np.ascontiguousarray(images[span], np.float32).view()
        part.flags.writeable = False  # one compiled signature for every input
        skipped = span.start * per_image
        return kernel.evaluate(
            part, k, stride, wrap, *program, start - skipped, stop - skipped, out[span]
        )

    if not all(in_threads(task, range(0, total, size))):
        check_range(images, wrap=wrap)
        raise ValueError("the input holds values too large for float32")
    # The kernel has checked only the pixels that fall in a patch.
    _, height, width = images.shape
    if stride > k:
        check_range(images, wrap=wrap)
    elif (height - k) % stride or (width - k) % stride:
        check_range(images[:, height - (height - k) % stride :], wrap=wrap)
        check_range(images[:, :, width - (width - k) % stride :], wrap=wrap)
