"""Attacks by descent, on layers that the compiled solver does not cover."""

from __future__ import annotations  # or signature() fails on names imported for types alone

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.ndimage import distance_transform_edt, median_filter
from scipy.optimize import minimize

from qpkg.privacy.attacks.cloning import terms
from qpkg.privacy.attacks.solver import Solver
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.layer import with_circuit
from qpkg.quantum.noise import Noise
from qpkg.quantum.patches import Window, points

if TYPE_CHECKING:
    from qpkg.quantum.module import Quanv2d

MAX_PIXELS = 32  # in a patch: a Gauss-Newton step costs the cube
NUDGE, EDGE = 5e-4, 1e-6  # for slopes; and how far to keep from 0 and 1, where encodings may fail
GREYS = 24, 256  # the fewest and the most flat starts
ROUNDS = 12
PAIRS_FITTED = 1024
Function = Callable[[np.ndarray], np.ndarray]  # patches (n, M) to features (outputs, M)


class NumericSolver(Solver):
    """A solver for any function of n pixels, whose slopes it takes by finite differences."""

    limit = np.inf

    def __init__(self, function: Function, n: int) -> None:
        if n > MAX_PIXELS:
            raise ValueError(f"invert takes patches of up to {MAX_PIXELS} pixels, not {n}")
        self.function, self.n, self.k = function, n, math.isqrt(n)
        # A layer that winds further between black and white has more false minima.
        path = function(np.tile(np.linspace(EDGE, 1 - EDGE, 1024, dtype=np.float32), (n, 1)))
        length = np.linalg.norm(np.diff(path), axis=0).sum()
        windings = length / (np.linalg.norm(path.std(axis=1)) + 1e-9)
        self.n_outputs, self.greys = len(path), int(np.clip(windings**1.5, *GREYS))

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        trials = np.repeat(x.clip(EDGE, 1 - EDGE)[:, None], 1 + self.n, axis=1)
        nudges, pixels = np.where(x < 0.5, NUDGE, -NUDGE).astype(np.float32), np.arange(self.n)
        trials[pixels, 1 + pixels] += nudges
        values = self.function(trials.reshape(self.n, -1)).reshape(-1, *trials.shape[1:])
        values[:, 1:] = (values[:, 1:] - values[:, :1]) / (np.pi * nudges)
        return np.ascontiguousarray(values.swapaxes(0, 1), np.float32).reshape(-1, x.shape[1])


def layer_solver(
    circuit: Any, n: int, weights: Mapping[str, Any] | None, noise: Noise | None
) -> NumericSolver:
    """Return the solver for a ``Circuit`` or a QNode, with exact expectations in place of shots."""
    run: Callable[..., np.ndarray]
    if isinstance(circuit, Circuit):
        run = partial(with_circuit, circuit=circuit, noise=noise, wrap=False)
    else:
        import pennylane as qml

        from qpkg.quantum import qnodes

        qnodes.check(circuit, weights or {})
        run = plan = qnodes.Plan(qml.set_shots(circuit, None), n, weights or {})
        if plan.engine is None:
            raise ValueError(
                f"inverting takes thousands of runs a patch, but this QNode runs on {plan}. "
                "Clone it from random pictures, and invert the clone"
            )
    return NumericSolver(lambda x: run(x[None, :, None], window=points(n))[0, :, 0], n)


def series_solver(coefficients: np.ndarray) -> NumericSolver:
    """Return the solver for the coefficients that ``clone`` fits, with any number of harmonics."""
    half = math.isqrt(coefficients.shape[-1])
    harmonics = (math.isqrt(half) - 1) // 2
    if coefficients.ndim != 2 or coefficients.shape[1] != (2 * max(1, harmonics) + 1) ** 4:
        raise ValueError(f"expected the coefficients of a clone, not shape {coefficients.shape}")
    table = coefficients.reshape(-1, half)

    def function(x: np.ndarray) -> np.ndarray:
        upper, lower = terms(x[:2].T, harmonics), terms(x[2:].T, harmonics)
        return np.einsum("moi,mi->om", (lower @ table.T).reshape(len(upper), -1, half), upper)

    return NumericSolver(function, 4)


def descend(features: np.ndarray, solver: Solver, window: Window, pull: float) -> np.ndarray:
    """Recover a picture (C, H, W) from features (outputs, h, w), wherever its patches lie.

    Each patch is solved from flat starts, and then again from what its neighbours suggest.
    ``pull`` weighs a pixel's squared distance from that suggestion against the squared misfit.
    """
    covered = (np.array(features.shape[1:]) - 1) * window.stride + window.kernel
    shape = window.in_channels or 1, *covered - np.reshape(window.padding, (2, 2)).sum(axis=1)
    numbers = np.arange(1, math.prod(shape) + 1).reshape(1, *shape)  # 0 stands for the padding
    places = window.view(numbers).reshape(-1, solver.n).T
    counts = np.bincount(places.ravel(), minlength=numbers.size + 1)[1:].reshape(shape)
    # A pixel that falls in no patch takes the value of the nearest that does.
    nearest = tuple(distance_transform_edt(counts == 0, return_indices=True)[1])
    z = features.reshape(len(features), -1)

    def cut(picture: np.ndarray) -> np.ndarray:
        return np.asarray(np.append(0, picture)[places])

    def joined(x: np.ndarray) -> np.ndarray:
        totals = np.bincount(places.ravel(), x.ravel(), numbers.size + 1)[1:].reshape(shape)
        return np.asarray(totals[nearest] / counts[nearest])

    def best(candidates: list[tuple[np.ndarray, np.ndarray]], expected: Any) -> np.ndarray:
        x, misfits = map(np.array, zip(*candidates, strict=True))
        away = x - (x.mean(axis=1, keepdims=True) if expected is None else expected)
        costs = misfits + max(pull, 1e-3) * np.square(away).sum(axis=1)
        return np.take_along_axis(x, costs.argmin(axis=0)[None, None], axis=0)[0]

    greys = (np.arange(solver.greys) + 0.5) / solver.greys
    flat = [solver.refine(z, cut(np.full(shape, grey)), pull, 8, anchor=None) for grey in greys]
    picture = joined(best(flat, None))
    for _ in range(ROUNDS):
        expected = cut(
            median_filter(picture, (1, 2 * window.kernel[0] + 1, 2 * window.kernel[1] + 1))
        )
        again = [solver.refine(z, x, pull, 6, anchor=x) for x in (cut(picture), expected)]
        picture = joined(best(flat + again, expected))
    for _ in range(10 * ROUNDS if counts.max() > 1 else 0):  # until overlapping patches agree
        picture = joined(solver.refine(z, cut(picture), max(pull, 1e-3), 1, anchor=cut(picture))[0])
    return picture.astype(np.float32)


def clone_weights(
    layer: Quanv2d, pictures: Any, features: Any, *, starts: int = 50, seed: int = 0
) -> tuple[Quanv2d, float]:
    """Fit the weights of a layer whose gates are known, to pictures and their features.

    Parameters
    ----------
    layer : Quanv2d
        Gives the circuit and the sizes. Its own weights are neither read nor changed.
    pictures, features : ndarray or Tensor
        Inputs (..., H, W), or (..., C, H, W) for ``in_channels``, and what the real layer gave.
    starts : int
        The most random starts of L-BFGS. The search ends early at an exact fit.

    Returns
    -------
    Quanv2d, float
        A copy of the layer with the best weights found, and its root-mean-square error on the
        pairs. Different weights can compute the same layer, so they need not be the key.
    """
    import torch

    rng, copied = np.random.default_rng(seed), copy.deepcopy(layer).cpu().float()
    images, _ = layer.window.split(torch.as_tensor(pictures).detach().cpu().float())
    x = layer.window.view(images).reshape(-1, layer.window.n_pixels)
    z = torch.as_tensor(features).detach().cpu().float()
    copied.window = points(x.shape[1])
    grid, n_outputs = layer.window.grid(images.shape), copied(x[:1, :, None, None]).shape[1]
    if z.shape[-2:] != grid or z.numel() != len(x) * n_outputs:
        raise ValueError(f"features {tuple(z.shape)} do not match pictures {np.shape(pictures)}")
    chosen = rng.permutation(len(x))[:PAIRS_FITTED]
    x = x[chosen].T[:, None].contiguous()
    z = z.reshape(len(images), n_outputs, -1).transpose(0, 1).flatten(1)[:, None, chosen]
    weights = [weight.requires_grad_() for weight in copied.qnode_weights.values()]
    if not weights:
        raise ValueError("the layer has no weights to fit: name them in weight_shapes")

    def misfit(values: np.ndarray) -> tuple[float, np.ndarray]:
        torch.nn.utils.vector_to_parameters(torch.tensor(values, dtype=torch.float32), weights)
        with torch.enable_grad():
            loss = (copied(x) - z).square().mean()
        slopes = torch.autograd.grad(loss, weights, materialize_grads=True)
        return loss.item(), torch.nn.utils.parameters_to_vector(slopes).double().numpy()

    fits, options = [], {"maxiter": 500, "maxcor": 50, "ftol": 1e-13, "gtol": 1e-8}
    for start in rng.uniform(0, 2 * np.pi, (starts, sum(w.numel() for w in weights))):
        fits.append(minimize(misfit, start, jac=True, method="L-BFGS-B", options=options))
        if fits[-1].fun < 1e-8:
            break
    error = math.sqrt(misfit(min(fits, key=lambda fit: fit.fun).x)[0])
    for weight in weights:
        weight.data = weight.data.clone()  # no longer views of one vector
        weight.requires_grad_(layer.trainable)
    copied.window = layer.window
    return copied, error
