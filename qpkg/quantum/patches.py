"""Check images, cut them into patches, and share the patches among threads."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qpkg.quantum import kernel
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.program import Program
from qpkg.quantum.teams import OWN, Team
from qpkg.quantum.tiles import Walk

MAX_QUBITS = 9
MAX_PIXELS = 1024  # in a patch
COPY_PATCHES = 2**16  # input of another type or layout is converted this many patches at a time
_FLOAT, _WHOLE = np.dtype(np.float32), slice(None)
_ONES = [np.ones(n, np.float32) for n in range(MAX_QUBITS + 1)]
Size = int | tuple[int, int]


class Window(NamedTuple):
    """Where the patches lie. Without ``in_channels``, each channel has its own."""

    kernel: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # above, below, left, right
    in_channels: int | None = None

    @classmethod
    def of(
        cls,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size | str = 0,
        in_channels: int | None = None,
    ) -> Window:
        """Check sizes given as for ``Conv2d``."""
        size = _pair("kernel_size", kernel_size, 1)
        steps = size if stride is None else _pair("stride", stride, 1)
        if not isinstance(padding, str):
            rows, columns = _pair("padding", padding, 0)
            edges = rows, rows, columns, columns
        elif padding == "same" and steps == (1, 1):
            edges = (size[0] - 1) // 2, size[0] // 2, (size[1] - 1) // 2, size[1] // 2
        elif padding == "valid":
            edges = 0, 0, 0, 0
        else:
            raise ValueError(
                'padding must be a number, a pair, "valid", or "same" with stride=1, not '
                f"{padding!r} with stride={steps}"
            )
        if in_channels is not None and operator.index(in_channels) < 1:
            raise ValueError(f"in_channels must be at least 1, or None, not {in_channels}")
        window = cls(size, steps, edges, in_channels)
        if window.n_pixels > MAX_PIXELS:
            raise ValueError(f"a patch may hold {MAX_PIXELS} pixels, not {window.n_pixels}")
        return window

    @property
    def n_pixels(self) -> int:
        return self.kernel[0] * self.kernel[1] * (self.in_channels or 1)

    def grid(self, shape: Sequence[int]) -> tuple[int, int]:
        """Return how many patches fit down and across images of shape (..., H, W)."""
        (tall, wide), (down, across), (above, below, left, right), _ = self
        height, width = shape[-2] + above + below, shape[-1] + left + right
        return (height - tall) // down + 1, (width - wide) // across + 1

    def split(self, x: Any) -> tuple[Any, tuple[int, ...]]:
        """Return an array or tensor as images (N, C, H, W), and the axes that N stands for."""
        images, batch = _checked(self, x.shape)
        return x if x.ndim == 4 and x.shape == images else x.reshape(images), batch

    def padded(self, images: Any) -> Any:
        """Add the border of zeros to an array or tensor (N, C, H, W)."""
        if not any(self.padding):
            return images
        if isinstance(images, np.ndarray):
            return np.pad(images, ((0, 0), (0, 0), self.padding[:2], self.padding[2:]))
        from torch.nn.functional import pad

        return pad(images, self.padding[2:] + self.padding[:2])

    def view(self, images: Any) -> Any:
        """Return every patch of an array or tensor, as (N, down, across, C, rows, columns)."""
        (tall, wide), (down, across), images = self.kernel, self.stride, self.padded(images)
        if isinstance(images, np.ndarray):
            every = sliding_window_view(images, (tall, wide), axis=(2, 3))
            return np.moveaxis(every[:, :, ::down, ::across], 1, 3)
        return images.unfold(2, tall, down).unfold(3, wide, across).movedim(1, 3)

    def bare(self) -> Window:
        """Return the window for images that are padded already."""
        return Window(self.kernel, self.stride, (0, 0, 0, 0), self.in_channels)


@lru_cache(maxsize=64)
def _checked(window: Window, shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    shape, channels = tuple(shape), window.in_channels
    if channels is None or shape[-3:-2] != (channels,):
        check_channels_first(shape)
        if channels is not None:
            raise ValueError(f"expected shape (..., {channels}, H, W), not {shape}")
    if len(shape) < 2 or min(*shape[-2:], *window.grid(shape)) < 1:
        (tall, wide), (above, below, left, right) = window.kernel, window.padding
        raise ValueError(
            f"expected shape (..., H, W) with H at least {max(1, tall - above - below)} and W at "
            f"least {max(1, wide - left - right)}, not {shape}"
        )
    batch = shape[: -2 if channels is None else -3]
    return (math.prod(batch), channels or 1, *shape[-2:]), batch


def _pair(name: str, value: Any, least: int) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2 or min(map(operator.index, pair)) < least:
        raise ValueError(f"{name} must be at least {least}, as one number or a pair, not {value}")
    return int(pair[0]), int(pair[1])


def points(n_pixels: int) -> Window:
    """Return the window whose patch is one place in every channel."""
    return Window((1, 1), (1, 1), (0, 0, 0, 0), n_pixels)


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
    _checked(window := Window.of(k), images.shape)
    down, across = window.grid(images.shape)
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


@lru_cache(maxsize=64)
def _layout(
    window: Window, shape: tuple[int, ...], pixels: tuple[int, ...] | None
) -> tuple[Walk, np.ndarray]:
    _, height, width = shape
    channel, row, column = np.indices((shape[0], *window.kernel)).reshape(3, -1)
    offsets = ((channel * height + row) * width + column).astype(np.int64)
    walk = np.array([*window.bare().grid(shape), window.stride[0] * width, window.stride[1]])
    return walk, offsets if pixels is None else offsets[list(pixels)]


def flattened(
    images: np.ndarray, window: Window, pixels: tuple[int, ...] | None = None
) -> tuple[np.ndarray, Walk, np.ndarray]:
    """Return the first three arguments of a kernel that reads these ``pixels`` of each patch."""
    images = np.ascontiguousarray(window.padded(images), _FLOAT)
    count, channels, height, width = images.shape
    flat = images.reshape(count, channels * height * width)
    flat.setflags(write=False)  # read-only: one compiled signature for every input
    return flat, *_layout(window, (channels, height, width), pixels)


def share(
    task: Callable[[slice, int, int], bool],
    out: np.ndarray,
    cost: int,
    held: int | None,
    team: Team = OWN,
) -> bool:
    """Share the patches of ``out`` (N, outputs, patches an image) among threads.

    ``task`` gets a span of images and a range of their patches: about ``held`` at most, if it has
    to copy them. ``cost`` is a patch's multiply-adds. Returns whether every task succeeded.
    """
    per_image = out.shape[2]
    total = len(out) * per_image
    if held is None and 0 < total * cost < team.worthwhile:
        return task(_WHOLE, 0, total)
    size = max(1, -(-total // team.needed(total * cost)))
    if held is not None:
        size = min(size, max(1, held // per_image) * per_image)
    if 0 < total <= size:
        return task(_WHOLE, 0, total)

    def one(start: int) -> bool:
        stop = min(start + size, total)
        span = slice(start // per_image, -(-stop // per_image))
        return task(span, start - span.start * per_image, stop - span.start * per_image)

    return all(team.map(one, range(0, total, size)))


def copies(images: np.ndarray, window: Window) -> int | None:
    """Return how many patches to convert at a time, or None if a kernel can read the images."""
    ready = images.dtype == _FLOAT and images.flags.c_contiguous and not any(window.padding)
    return None if ready else COPY_PATCHES


def run(
    program: Program, images: np.ndarray, window: Window, out: np.ndarray, *, wrap: bool
) -> None:
    """Evaluate a program in RY(πx) on images (N, C, H, W), into ``out`` (N, outputs, patches)."""
    n = window.n_pixels

    def task(span: slice, start: int, stop: int) -> bool:
        source = flattened(images[span], window)
        return kernel.evaluate(*source, start, stop, out[span], 1.0, _ONES[n], wrap, *program)

    if not share(task, out, 20 * n + program.weights.size, copies(images, window)):
        check_range(images, wrap=wrap)
        raise ValueError("the input holds values too large for float32")
    for unread in _unread(window, images.shape):
        check_range(images[unread], wrap=wrap)


@lru_cache(maxsize=64)
def _unread(window: Window, shape: tuple[int, ...]) -> list[Any]:
    """Index the pixels that may fall in no patch, which a kernel does not check."""
    (tall, wide), (down, across), (height, width) = window.kernel, window.stride, shape[2:]
    if down > tall or across > wide or any(window.padding):
        return [...]
    rows, columns = (height - tall) % down, (width - wide) % across
    return [np.s_[..., -rows:, :]] * (rows > 0) + [np.s_[..., -columns:]] * (columns > 0)
