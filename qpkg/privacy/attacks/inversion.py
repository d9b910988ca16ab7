"""Recover pictures from their quanvolution features."""

import math
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.ndimage import convolve

from qpkg.privacy.attacks import descent
from qpkg.privacy.attacks.neighbours import choose
from qpkg.privacy.attacks.solver import Solver
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.forms import compiled
from qpkg.quantum.layer import window_of
from qpkg.quantum.noise import Noise
from qpkg.quantum.patches import Size, Window, from_channels, to_channels
from qpkg.threads import in_threads

STEPS = 7
RETRIES = 24  # random starts for a patch that nothing else has solved
ROUGHNESS = 0.04  # how far a pixel usually lies from its neighbours
ROUNDING = 2e-6  # the error of exact features
PATCHES_HELD = 2**17


def invert(
    features: Any,
    circuit: Any,
    *,
    kernel_size: Size | None = None,
    stride: Size | None = None,
    padding: Size | str = 0,
    in_channels: int | None = None,
    weights: Mapping[str, Any] | None = None,
    noise: Noise | None = None,
    error: float | None = None,
) -> Any:
    """Undo :func:`quanvolve` or a ``Quanv2d`` on pictures in [0, 1], given the circuit or a clone.

    Explained in ``notebooks/attacks.ipynb``. Most circuits give several patches the same features;
    of those, this takes the ones that make the smoothest picture.

    Parameters
    ----------
    features : ndarray or Tensor, shape (..., outputs, h, w)
    circuit : Circuit, QNode, Quanv2d or ndarray
        A ``Quanv2d`` brings its sizes and weights. An array holds the coefficients from ``clone``.
    kernel_size, stride, padding, in_channels, weights, noise
        As given to :func:`quanvolve`.
    error : float, optional
        The standard deviation of the features from the circuit's: the larger, the more is
        smoothed. By default it is that of the shots, which show in the features.

    Returns
    -------
    ndarray or Tensor, shape (..., H, W)
        float32 in [0, 1]; (..., C, H, W) for a ``Quanv2d`` or with ``in_channels``.
    """
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(features, torch.Tensor):
        sizes = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        options: Any = {"in_channels": in_channels, "weights": weights, "noise": noise, **sizes}
        found = invert(features.detach().float().cpu().numpy(), circuit, error=error, **options)
        return torch.from_numpy(found).to(features.device)
    features, is_layer = np.asarray(features), isinstance(getattr(circuit, "window", 0), Window)
    if is_layer:
        window, weights = circuit.window, circuit.qnode_weights
        sizes_given = kernel_size or window.kernel, stride or window.stride
        if Window.of(*sizes_given)[:2] != window[:2]:
            raise ValueError(f"this layer has its own sizes, {window}")
        circuit = circuit.qnode or circuit.circuit
    elif isinstance(circuit, np.ndarray):
        window = Window.of(kernel_size or 2, stride, padding, in_channels)
    else:
        window = window_of(circuit, kernel_size, stride, padding, in_channels)
    solver = _chosen(circuit, window, weights, noise)
    if is_layer and window.in_channels is None and features.ndim > 2:  # each channel by itself
        *batch, channels, rows, columns = features.shape
        if channels % solver.n_outputs == 0:
            shape = channels // solver.n_outputs, solver.n_outputs, rows, columns
            features = features.reshape(*batch, *shape)
    return recover(features, solver, error=error, window=window)


def _chosen(circuit: Any, window: Window, weights: Any, noise: Noise | None) -> Solver:
    if isinstance(circuit, Circuit):
        if window.n_pixels == math.isqrt(window.n_pixels) ** 2:
            return _solver(circuit, noise)
    elif noise is not None:
        raise ValueError("noise is for a Circuit: a QNode or a clone has its own")
    if not isinstance(circuit, np.ndarray):
        return descent.layer_solver(circuit, window.n_pixels, weights, noise)
    if window.n_pixels != 4:
        raise ValueError(f"a clone has patches of 4 pixels, not {window.n_pixels}")
    return Solver(circuit) if circuit.shape == (4, 81) else descent.series_solver(circuit)


@lru_cache(maxsize=8)
def _solver(circuit: Circuit, noise: Noise | None) -> Solver:
    return Solver(compiled(circuit, noise).coefficients)


def recover(
    features: np.ndarray,
    solver: Solver,
    *,
    error: float | None = None,
    window: Window | None = None,
) -> np.ndarray:
    """Invert any layer. ``error`` is the features' standard deviation, if known."""
    features, n, k = np.asarray(features, np.float32), solver.n_outputs, solver.k
    if features.ndim < 3 or features.shape[-3] != n or 0 in features.shape[-2:]:
        raise ValueError(f"expected features of shape (..., {n}, h, w), not {features.shape}")
    if not np.abs(features).max(initial=0) < solver.limit + 1e-4:
        raise ValueError(f"features must lie within ±{solver.limit}, and hold no NaN")
    (rows, columns), error = features.shape[-2:], error or _scatter(features)
    frames = features.reshape(-1, n, rows, columns)
    if window is not None and window != Window.of(k):
        found = np.array(
            [descent.descend(z, solver, window, (error / ROUGHNESS) ** 2) for z in frames]
        )
        return found.reshape(*features.shape[:-3], *found.shape[1 if window.in_channels else 2 :])
    pictures = np.empty((len(frames), k * rows, k * columns), np.float32)
    size = max(1, PATCHES_HELD * Solver.greys // (solver.greys * rows * columns))
    for first in range(0, len(frames), size):
        pictures[first : first + size] = _Search(frames[first : first + size], solver, error).run()
    return pictures.reshape(*features.shape[:-3], k * rows, k * columns)


def _scatter(features: np.ndarray) -> float:
    """Return the error of the features: the mean of S shots is a multiple of 2/S, less one."""
    some = features.flat[:20_000].astype(float)
    levels = np.unique(some)
    gaps = np.diff(levels)
    shots = round(2 / gaps[gaps < 1.5 * gaps.min()].mean()) if len(gaps) else 1
    # A black and white picture can give such values too, but without their speckle.
    speckled = np.count_nonzero(np.diff(some)) > 0.1 * len(some)
    counts = (levels + 1) * shots / 2
    if speckled and shots < 10**5 and np.abs(counts - counts.round()).max() < 1e-7 * shots:
        return 0.85 / math.sqrt(shots)
    return ROUNDING


class _Search:
    """Candidates (n, patches) for some frames, and the best picture that they make."""

    def __init__(self, frames: np.ndarray, solver: Solver, error: float) -> None:
        self.solver, self.error, self.pull = solver, error, (error / ROUGHNESS) ** 2
        self.grid = len(frames), *frames.shape[2:]
        self.z = frames.swapaxes(0, 1).reshape(solver.n_outputs, -1)
        self.candidates: list[tuple[np.ndarray, np.ndarray]] = []

    def run(self) -> np.ndarray:
        for grey in (np.arange(self.solver.greys) + 0.5) / self.solver.greys:
            self.try_from(np.broadcast_to(grey, (self.solver.n, self.z.shape[1])), None)
        self.retry_unsolved()
        pictures = self.smoothest(np.full((self.grid[0], 2), 1 / ROUGHNESS))
        # Spectrograms are far smoother along time than across bands; faces are not.
        jumps = [np.abs(np.diff(pictures, axis=axis)).sum(axis=(1, 2)) for axis in (1, 2)]
        weights = 1 / (np.transpose(jumps) / pictures[0].size + 0.002)
        for shares in (1, 0), (0, 1):
            expected = self.from_neighbours(pictures, shares)
            self.try_from(expected, expected)
        pictures = self.smoothest(weights)
        # Where the features say little about a pixel, its neighbours fill it in.
        for _ in range(3 if self.error <= ROUNDING else 30):
            now, expected = self.patches(pictures), self.from_neighbours(pictures, (0.4, 0.4))
            pictures = self.pictures(
                self.solver.refine(self.z, now, self.pull, 1, anchor=expected)[0]
            )
        return pictures

    def try_from(self, start: np.ndarray, anchor: np.ndarray | None) -> None:
        self.candidates.append(self.solver.refine(self.z, start, self.pull, STEPS, anchor=anchor))

    def retry_unsolved(self) -> None:
        x, misfit = (array.copy() for array in self.candidates[0])
        least = np.min([misfit for _, misfit in self.candidates], axis=0)
        rng = np.random.default_rng(0)
        for _ in range(RETRIES):
            left = np.flatnonzero(least > (10 * self.error + 1e-4) ** 2)
            start = np.broadcast_to(rng.random((len(x), 1)), (len(x), len(left)))
            found, error = self.solver.refine(self.z[:, left], start, self.pull, 12, anchor=None)
            better = error < least[left]
            x[:, left[better]] = found[:, better]
            misfit[left[better]] = least[left[better]] = error[better]
        self.candidates.append((x, misfit))

    def smoothest(self, weights: np.ndarray) -> np.ndarray:
        (count, *shape), k = (*self.grid, len(self.candidates)), self.solver.k
        weights = weights.astype(float)  # so that the kernel compiles only once

        def one(i: int) -> np.ndarray:
            span = slice(i * shape[0] * shape[1], (i + 1) * shape[0] * shape[1])
            patches = np.stack([x[:, span].T for x, _ in self.candidates], axis=1)
            misfits = np.stack([misfit[span] for _, misfit in self.candidates], axis=1)
            # A few steps leave a true solution with a small misfit, which must not condemn it.
            misfits /= 2 * (self.error + 2e-4) ** 2
            return choose(patches.reshape(*shape, k, k), misfits.reshape(shape), *weights[i])

        chosen = in_threads(one, range(count))
        return self.pictures(np.reshape(chosen, (-1, k * k)).T)

    def from_neighbours(self, pictures: np.ndarray, shares: tuple[float, float]) -> np.ndarray:
        """Predict each pixel from those above and below, those beside it, and itself."""
        down, across = np.divide(shares, 2)
        stencil = [[0, down, 0], [across, 1 - sum(shares), across], [0, down, 0]]
        return self.patches(convolve(pictures, np.array([stencil]), mode="mirror").clip(0, 1))

    def patches(self, pictures: np.ndarray) -> np.ndarray:
        return to_channels(pictures, self.solver.k).swapaxes(0, 1).reshape(self.solver.n, -1)

    def pictures(self, patches: np.ndarray) -> np.ndarray:
        return from_channels(patches.reshape(-1, *self.grid).swapaxes(0, 1))
