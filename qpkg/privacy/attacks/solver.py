"""Find the patches that give some features, by Gauss-Newton steps on the compiled form."""

import math

import numpy as np

from qpkg.quantum import jit, kernel, patches
from qpkg.quantum.program import assemble
from qpkg.threads import in_threads

LANES = 8192  # patches stepped by one call: with fewer, threads queue for the interpreter
BLOCK = 256  # of those, the patches whose equations are solved together, in cache
MAX_STEP = 0.2
DERIVATIVE = np.array([[0, 0, 0], [0, 0, 1], [0, -1, 0]])  # of (1, sin, cos), in that basis
f32 = np.float32


class Solver:
    """For coefficients of shape (n, 3ⁿ). Patches and features are columns of arrays (n, M)."""

    greys = 6  # natural patches are nearly flat, so a search starts from this many flat ones
    limit = 1.0  # of the features

    def __init__(self, coefficients: np.ndarray) -> None:
        self.n = self.n_outputs = n = len(coefficients)
        self.k, table = math.isqrt(n), coefficients.reshape(n, *[3] * n)
        # A slope in the angle is again a sum of the same terms, and within ±1, so that the
        # layer's own kernel evaluates the whole Jacobian.
        slopes = [
            np.moveaxis(np.tensordot(table, DERIVATIVE, (wire, 0)), -1, wire)
            for wire in range(1, n + 1)
        ]
        self.program = assemble(np.reshape([table, *slopes], (-1, 3**n)), n)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        """Return the outputs at x, then their slopes in πx: a block of rows for each pixel."""
        values = np.empty((1, (1 + self.n) * self.n_outputs, x.shape[1]), f32)
        source = patches.flattened(x[None, :, None], patches.points(self.n))
        rates = np.ones(self.n, f32)
        kernel.evaluate(*source, 0, x.shape[1], values, 1.0, rates, False, *self.program)
        return np.asarray(values[0])

    def refine(
        self,
        z: np.ndarray,
        start: np.ndarray,
        pull: float,
        steps: int,
        *,
        anchor: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower ``|layer(x) - z|² + pull·|x - anchor|²`` within [0, 1].

        Without an anchor, a patch is pulled to its own mean. Returns x and the first term.
        """
        n, count = self.n, z.shape[1]
        found, misfit = np.empty((n, count), f32), np.empty(count, f32)

        def solve(first: int) -> None:
            span = slice(first, first + LANES)
            x, target = (
                np.array(start[:, span], f32, order="C"),
                np.array(z[:, span], f32, order="C"),
            )
            towards = np.array(x if anchor is None else anchor[:, span], f32, order="C")
            system = np.empty((n + 1, n + 1, BLOCK))
            for _ in range(steps):
                _step(x, target, towards, anchor is None, float(pull), self.evaluate(x), system)
            error = self.evaluate(x)[: len(z)] - target
            found[:, span], misfit[span] = x, np.square(error).sum(axis=0)

        in_threads(solve, range(0, count, LANES))
        return found, misfit


@jit.kernel
def _step(
    x: np.ndarray, z: np.ndarray, anchor: np.ndarray, flatten: bool, pull: float,
    values: np.ndarray, system: np.ndarray,
) -> None:  # fmt: skip
    """Move x by one step. Loops compile far sooner than assignments to slices."""
    n, longest = len(x), system[-1, 0]
    for first in range(0, x.shape[1], system.shape[2]):
        lanes = min(system.shape[2], x.shape[1] - first)
        if flatten:
            for t in range(lanes):
                longest[t] = 0
            for wire in range(n):
                pixel = x[wire, first:]
                for t in range(lanes):
                    longest[t] += pixel[t] * (1 / n)
            for wire in range(n):
                mean = anchor[wire, first:]
                for t in range(lanes):
                    mean[t] = longest[t]
        _normal_equations(x, z, anchor, pull, values, system, first, lanes)
        _eliminate(system, lanes)
        for t in range(lanes):
            longest[t] = MAX_STEP
        for wire in range(n):
            for t in range(lanes):
                longest[t] = max(longest[t], abs(system[wire, n, t]))
        for t in range(lanes):
            longest[t] = MAX_STEP / longest[t]
        for wire in range(n):
            pixel = x[wire, first:]
            for t in range(lanes):
                pixel[t] = min(max(pixel[t] + system[wire, n, t] * longest[t], 0.0), 1.0)


@jit.helper
def _normal_equations(
    x: np.ndarray, z: np.ndarray, anchor: np.ndarray, pull: float,
    values: np.ndarray, system: np.ndarray, first: int, lanes: int,
) -> None:  # fmt: skip
    """Fill the upper triangle of JᵀJ and, in the last column, the right-hand side."""
    n, m = len(x), len(z)
    for i in range(n):
        for j in range(i, n + 1):
            for t in range(lanes):
                system[i, j, t] = 0
        diagonal, right = system[i, i], system[i, n]
        for output in range(m):
            slope = values[m + m * i + output, first:]
            value, target = values[output, first:], z[output, first:]
            for t in range(lanes):
                error = float(target[t] - value[t])
                right[t] += np.pi * slope[t] * error
                diagonal[t] += 0.3 * error * error  # damping that fades as the fit closes
            for j in range(i, n):
                entry, other = system[i, j], values[m + m * j + output, first:]
                for t in range(lanes):
                    entry[t] += np.pi**2 * slope[t] * other[t]
        pixel, towards = x[i, first:], anchor[i, first:]
        for t in range(lanes):
            right[t] += pull * (towards[t] - pixel[t])
            # Hold a pixel that is pressed against black or white, and let the others move.
            held = (pixel[t] <= 0) & (right[t] < 0) | (pixel[t] >= 1) & (right[t] > 0)
            diagonal[t] += 1e6 if held else pull


@jit.helper
def _eliminate(system: np.ndarray, lanes: int) -> None:
    """Solve symmetric systems in place, leaving the solutions in the last column."""
    n = len(system) - 1
    for i in range(n):
        pivot = system[i, i]
        for t in range(lanes):
            pivot[t] = 1 / pivot[t]
        for j in range(i + 1, n):
            for column in range(j, n + 1):
                entry, factor, source = system[j, column], system[i, j], system[i, column]
                for t in range(lanes):
                    entry[t] -= factor[t] * pivot[t] * source[t]
    for i in range(n - 1, -1, -1):
        right, pivot = system[i, n], system[i, i]
        for j in range(i + 1, n):
            factor, known = system[i, j], system[j, n]
            for t in range(lanes):
                right[t] -= factor[t] * known[t]
        for t in range(lanes):
            right[t] *= pivot[t]
