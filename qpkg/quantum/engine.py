"""A noiseless circuit with any encoding, ready to run on the CPU for any values of its weights."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import count, product
from typing import Any

import numpy as np

from qpkg.quantum import formulas, kernel, patches, statevector
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.formulas import Node
from qpkg.quantum.jit import LANES
from qpkg.quantum.patches import Window
from qpkg.quantum.program import assemble
from qpkg.quantum.scheduling import Cnot, Observable, Step, Turn, schedule
from qpkg.quantum.teams import OWN, Team

MAX_FEATURES_BY_TERMS = 6  # beyond, 3ⁿ terms cost as much as the state vector
FEATURES_HELD = 2**18  # values of formulas that a thread computes at a time
ROUNDING = 3e-7  # what float32 leaves of a term that cancels
_NO_IMAGES = np.empty((0, 0), np.float32)


class Engine:
    """Evaluates observables after some steps, whose factors and features are among ``nodes``.

    The kernels take ``factors`` from :meth:`factors`. They read their features from the images
    if each is a plain pixel, and otherwise from the channels that :meth:`features` returns.
    """

    def __init__(
        self, nodes: Sequence[Node], steps: Sequence[Step], observables: Sequence[Observable]
    ) -> None:
        turns = [step for step in steps if isinstance(step, Turn)]
        uses = Counter(turn.feature for turn in turns if turn.feature >= 0)
        self.nodes, self.n_outputs, self._features = nodes, len(observables), sorted(uses)
        self.plain = all(nodes[i][0] == "pixel" for i in uses)
        self.pixels = tuple(nodes[i][1] for i in self._features) if self.plain else None
        self.limit = float(max(sum(map(abs, terms.values())) for terms in observables))
        self._formulas = sorted(
            {t.factor for t in turns if t.factor >= 0 and nodes[t.factor][0] != "weight"}
        )
        factors = {i: node[1] for i, node in enumerate(nodes) if node[0] == "weight"}
        factors |= {i: place for place, i in enumerate(self._formulas, len(factors))} | {-1: -1}
        features = {i: place for place, i in enumerate(self._features)} | {-1: -1}
        numbered = [
            s._replace(factor=factors[s.factor], feature=features[s.feature])
            if isinstance(s, Turn)
            else s
            for s in steps
        ]
        self.schedule, self.sizes, self.places = schedule(numbered, observables)
        self.cost = 16 * (len(self.schedule.pairs) + len(self.schedule.nodes))
        self.cost += 4 * len(self.schedule.entries)
        self.terms: Terms | None = None
        encodings = sorted((t.feature, t.size, t.factor) for t in turns if t.feature >= 0)
        once = len(encodings) == len(uses) and all(factor < 0 for _, _, factor in encodings)
        if once and 0 < len(uses) <= MAX_FEATURES_BY_TERMS:
            terms = Terms(self, [size for _, size, _ in encodings])
            if terms.cost < self.cost:
                self.terms, self.cost = terms, terms.cost

    def factors(self, weights: Any, xp: Any = np) -> Any:
        """Return the flat weights, followed by the other formulas in them alone."""
        if not self._formulas:
            return weights
        weights = weights if xp is np else weights.double()
        more = formulas.evaluate(self.nodes, self._formulas, (), weights, xp)
        return xp.concatenate([weights, xp.stack(more)])

    def features(self, pixels: Sequence[Any], weights: Any, xp: Any = np) -> list[Any]:
        """Return the formulas in a patch's pixels on which the angles depend."""
        return formulas.evaluate(self.nodes, self._features, pixels, weights, xp)

    def _scales(self, factors: np.ndarray) -> np.ndarray:
        scales = self.sizes * np.append(factors, 1.0)[self.places]
        if not np.isfinite(scales).all():
            raise ValueError("the circuit's angles hold NaN or infinity")
        return np.asarray(scales)

    def __call__(
        self, images: np.ndarray, window: Window, weights: np.ndarray, team: Team = OWN
    ) -> np.ndarray:
        """Map images (N, C, H, W) to (N, outputs, down, across), for flat float64 weights."""
        factors, (down, across) = self.factors(weights), window.grid(images.shape)
        band = max(1, 4 * FEATURES_HELD // (across * len(self._features) or 1))
        if self.plain or down <= band:
            return self.forward(images, window, factors, None if self.plain else weights, team)[0]
        # The features of even one image would take too much memory.
        images, step = window.padded(images), window.stride[0]
        out = np.empty((len(images), self.n_outputs, down, across), np.float32)
        for top in range(0, down, band):
            rows = images[:, :, top * step : (top + band - 1) * step + window.kernel[0]]
            out[:, :, top : top + band] = self(rows, window.bare(), weights, team)
        return out

    def forward(
        self,
        images: np.ndarray,
        window: Window,
        factors: np.ndarray,
        weights: np.ndarray | None = None,
        team: Team = OWN,
    ) -> tuple[np.ndarray, tuple[Any, ...]]:
        """Return the outputs, and what :meth:`backward` needs.

        Given ``weights``, this computes the features from the images, a part at a time.
        """
        grid, scales = window.grid(images.shape), self._scales(factors)
        out = np.empty((len(images), self.n_outputs, grid[0] * grid[1]), np.float32)
        program = self.terms and self.terms.program(scales)

        def task(span: slice, start: int, stop: int) -> bool:
            if weights is None:
                source = patches.flattened(images[span], window, self.pixels)
            else:
                source = self._computed(images[span], window, weights)
            job = *source, start, stop, out[span], self.limit
            if self.terms and program:
                return kernel.evaluate(*job, self.terms.rates, True, *program)
            return statevector.evaluate(*job, scales, *self.schedule)

        held = patches.copies(images, window)
        if weights is not None:
            held = FEATURES_HELD // len(self._features)
        if not patches.share(task, out, self.cost, held, team):
            raise not_finite()
        return out.reshape(*out.shape[:2], *grid), (scales, program, len(factors))

    def _computed(self, images: np.ndarray, window: Window, weights: np.ndarray) -> tuple[Any, ...]:
        view = window.view(images)
        pixels = [view[..., c, i, j] for c, i, j in np.ndindex(view.shape[3:])]
        with np.errstate(all="ignore"):
            features = np.stack(self.features(pixels, weights), axis=1, dtype=np.float32)
        return patches.flattened(features, patches.points(features.shape[1]))

    def backward(
        self,
        images: np.ndarray,
        window: Window,
        kept: tuple[Any, ...],
        d_out: np.ndarray,
        *,
        to_images: bool,
        team: Team,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients in padded images, if asked, and in the factors."""
        scales, program, n_factors = kept
        flat, *layout = patches.flattened(images, window, self.pixels)
        d_flat = np.zeros(flat.shape, np.float32) if to_images else _NO_IMAGES
        d_out = d_out.reshape(*d_out.shape[:2], d_out.shape[2] * d_out.shape[3])
        # Whole images, so that no two threads add to one pixel.
        threads = team.needed(3 * self.cost * len(flat) * d_out.shape[2])
        size = max(1, -(-len(flat) // threads))

        def task(first: int) -> np.ndarray:
            span = slice(first, first + size)
            job = flat[span], *layout, np.require(d_out[span], np.float32, ["C", "W"]), d_flat[span]
            if self.terms:
                return _total(kernel.differentiate(*job, self.terms.rates, *program))
            return _total(statevector.differentiate(*job, scales, *self.schedule))

        found = reduce(np.add, team.map(task, range(0, len(flat) or 1, size)))
        d_scales = self.terms.backward(scales, found) if self.terms else found
        d_factors = np.bincount(self.places + 1, self.sizes * d_scales, n_factors + 1)[1:]
        return d_flat.reshape(images.shape) if to_images else d_flat, d_factors


class Terms:
    """The compiled form of a circuit that encodes each feature once, at π times its ``rate``.

    The state vector at 3ⁿ probes fixes the coefficients, and its gradient there fixes theirs.
    """

    def __init__(self, engine: Engine, rates: Sequence[float]) -> None:
        n, angles = len(rates), np.array([0, 2, -2]) / 3  # evenly spaced, so rounding averages out
        self.exact_rates, self.rates = rates, np.array(rates, np.float32)
        self.schedule = engine.schedule
        self.probes = (np.array(list(product(angles, repeat=n))) / rates).T
        basis = np.array([np.ones(3), np.sin(np.pi * angles), np.cos(np.pi * angles)])
        inverses: list[Any] = [np.linalg.inv(basis)] * n
        self.from_probes = reduce(np.kron, inverses)
        self._source = patches.flattened(self.probes[None, :, None], patches.points(n))
        self._shape, self._limit = (1, engine.n_outputs, 3**n), engine.limit
        # A term that vanishes at random angles vanishes at all of them.
        draws = np.random.default_rng(0).uniform(0, 2, (4, len(engine.sizes)))
        tables = [self.coefficients(np.where(engine.places < 0, engine.sizes, d)) for d in draws]
        largest = np.abs(tables).max(axis=0)
        used = largest > ROUNDING * largest.max(axis=1, keepdims=True).clip(
            min=min(1, engine.limit)
        )
        # In place of its weights, this program holds their places in the table, counted from one.
        self._layout = assemble(used * np.arange(1.0, used.size + 1).reshape(used.shape), n)
        self._places = self._layout.weights.astype(int)
        self.cost = 20 * n + self._places.size

    def coefficients(self, scales: np.ndarray) -> np.ndarray:
        """Return the table (outputs, 3ⁿ)."""
        out = np.empty(self._shape, np.float32)
        job = *self._source, 0, out.shape[2], out, self._limit
        statevector.evaluate(*job, scales, *self.schedule)
        return np.asarray(out[0] @ self.from_probes)

    def program(self, scales: np.ndarray) -> tuple[np.ndarray, ...]:
        weights = np.append(0, self.coefficients(scales))[self._places]
        return self._layout.products, self._layout.sums, weights.astype(np.float32)

    def backward(self, scales: np.ndarray, d_weights: np.ndarray) -> np.ndarray:
        """Turn the gradient in a program's weights into that in the scales."""
        d_table = np.bincount(self._places.ravel(), d_weights, np.prod(self._shape) + 1)[1:]
        d_out = (d_table.reshape(self._shape) @ self.from_probes.T).astype(np.float32)
        job = *self._source, d_out, _NO_IMAGES
        return _total(statevector.differentiate(*job, scales, *self.schedule))


def _total(shares: np.ndarray) -> np.ndarray:
    return np.asarray(shares.reshape(-1, LANES).sum(axis=1, dtype=float))


def not_finite() -> ValueError:
    return ValueError("the input, or an angle computed from it, holds NaN or infinity")


@lru_cache(maxsize=32)
def of_circuit(circuit: Circuit) -> Engine:
    """Return the engine for RY(πx), a circuit and each ⟨Z⟩, with the angles as its weights."""
    n, n_angles = circuit.n_qubits, len(circuit.angles)
    nodes: list[Node] = [("pixel", i) for i in range(n)] + [("weight", i) for i in range(n_angles)]
    steps: list[Step] = [Turn(((wire, "Y"),), 1.0, feature=wire) for wire in range(n)]
    if circuit.is_basic:  # which spares importing PennyLane
        angles = count(n)
        steps += [
            Cnot(*wires)
            if name == "CNOT"
            else Turn(((wires[0], name[1]),), 1 / np.pi, next(angles))
            for name, wires, _ in circuit.gates
        ]
    else:
        from qpkg.quantum.lowering import circuit_steps

        try:
            nodes, more = circuit_steps(circuit)
        except formulas.Unsupported as reason:
            raise ValueError(f"the circuit has no gradient, because {reason}") from None
        steps += more
    return Engine(nodes, steps, [{((wire, "Z"),): 1.0} for wire in range(n)])
