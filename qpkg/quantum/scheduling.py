"""Turn rotations and CNOTs into tables for the state-vector kernel.

Each observable keeps only the gates in its light cone. Neighbouring rotations of a wire are fused
into one gate. A CNOT costs nothing: it changes the basis state that each slot stands for.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from qpkg.quantum.formulas import Unsupported

MAX_CONE = 16  # qubits
MAX_TABLE = 2**25  # pairs of slots, over all gates and observables: 256 MB
PRODUCT = 3  # the kind of a node that is no rotation about X, Y or Z
Word = tuple[tuple[int, str], ...]  # wires with their Paulis, such as ((0, "X"), (2, "Z"))
Observable = dict[Word, float]


class Turn(NamedTuple):
    """A rotation about a Pauli word, by π times ``size``, a factor and a feature (-1 for none)."""

    word: Word
    size: float
    factor: int = -1  # numbers what depends on the weights alone
    feature: int = -1  # numbers what depends on the pixels


class Cnot(NamedTuple):
    control: int
    target: int


Step = Turn | Cnot


class Schedule(NamedTuple):
    """What the kernel runs. A span is two columns: the first row of another table, and the end."""

    n_steady: int  # so many nodes come first, and do not depend on the pixels
    n_slots: int  # amplitudes in the largest cone
    nodes: np.ndarray  # one-qubit matrices: (axis, feature, 0), or (PRODUCT, later, earlier)
    cones: np.ndarray  # slots, a span of gates, a span of reads
    gates: np.ndarray  # node, a span of pairs, whether diagonal
    pairs: np.ndarray  # the slots in which a gate's qubit is 0 and 1
    reads: np.ndarray  # output, a span of entries, whether diagonal
    entries: np.ndarray  # column and row in an observable's matrix
    values: np.ndarray  # each entry's real and imaginary parts


def schedule(
    steps: Sequence[Step], observables: Sequence[Observable]
) -> tuple[Schedule, np.ndarray, np.ndarray]:
    """Return the tables, with each node's ``size`` and ``factor``."""
    tables = _Tables()
    for cone in _cones(steps, observables):
        tables.add([steps[i] for i in sorted(cone.steps)], sorted(cone.wires), cone.terms)
    order = sorted(range(len(tables.nodes)), key=tables.varies.__getitem__)
    place, keys = np.argsort(order), list(tables.nodes)
    rows = [keys[node] for node in order]
    nodes = [(k, place[a], place[b]) if k == PRODUCT else (k, a, b) for k, a, b, _, _ in rows]

    def joined(parts: list[Any], width: int, kind: type) -> np.ndarray:
        return np.vstack([np.empty((0, width)), *parts], dtype=kind, casting="unsafe")

    made = Schedule(
        tables.varies.count(False),
        max((cone[0] for cone in tables.cones), default=1),
        joined(nodes, 3, np.int64),
        joined(tables.cones, 5, np.int64),
        joined([(place[node], *rest) for node, *rest in tables.gates], 4, np.int64),
        joined(tables.pairs, 2, np.uint32),
        joined(tables.reads, 4, np.int64),
        joined(tables.entries, 2, np.uint32),
        joined(tables.values, 2, np.float32),
    )
    return made, np.array([row[3] for row in rows], float), np.array([row[4] for row in rows], int)


class _Cone(NamedTuple):
    steps: set[int]
    wires: set[int]
    terms: list[tuple[int, Word, float]]  # output, word, coefficient

    @property
    def cost(self) -> int:
        return int((len(self.steps) + 1) * 2 ** len(self.wires))


def _cones(steps: Sequence[Step], observables: Sequence[Observable]) -> list[_Cone]:
    """Give each word a cone, and merge those that are cheaper to simulate together."""
    single = [
        _Cone(*_light_cone(steps, word), [(output, word, coefficient)])
        for output, observable in enumerate(observables)
        for word, coefficient in observable.items()
    ]
    cones: list[_Cone] = []
    for cone in sorted(single, key=lambda cone: -cone.cost):
        if len(cone.wires) > MAX_CONE:
            raise Unsupported(f"an output depends on {len(cone.wires)} qubits, over {MAX_CONE}")
        for i, other in enumerate(cones):
            both = _Cone(
                cone.steps | other.steps, cone.wires | other.wires, other.terms + cone.terms
            )
            if both.cost <= cone.cost + other.cost and len(both.wires) <= MAX_CONE:
                cones[i] = both
                break
        else:
            cones.append(cone)
    return cones


def _light_cone(steps: Sequence[Step], word: Word) -> tuple[set[int], set[int]]:
    """Return the steps that may not commute with a word as it is pulled back, and their wires."""
    kept, seen = set(), defaultdict(set, {wire: {pauli} for wire, pauli in word})
    for i in reversed(range(len(steps))):
        step = steps[i]
        # A CNOT commutes with Z on its control and X on its target.
        axes = step.word if isinstance(step, Turn) else ((step.control, "Z"), (step.target, "X"))
        if any(seen[wire] - {pauli} for wire, pauli in axes):
            kept.add(i)
            for wire, pauli in axes:
                seen[wire].add(pauli)
    return kept, {wire for wire, paulis in seen.items() if paulis}


def _on_single_wires(steps: Sequence[Step]) -> Iterator[Step]:
    """Write a turn of several wires as a turn of their parity, between changes of basis."""
    for step in steps:
        if isinstance(step, Cnot) or len(step.word) == 1:
            yield step
            continue
        to_z = {"X": ("Y", -0.5), "Y": ("X", 0.5)}
        into = [Turn(((w, to_z[p][0]),), to_z[p][1]) for w, p in step.word if p != "Z"]
        *others, last = (wire for wire, _ in step.word)
        ladder = [Cnot(wire, last) for wire in others]
        yield from into
        yield from ladder
        yield step._replace(word=((last, "Z"),))
        yield from ladder
        yield from (turn._replace(size=-turn.size) for turn in into)


class _Tables:
    """A schedule while it grows. ``basis`` holds the basis state of each slot in use."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[int, int, int, float, int], int] = {}
        self.varies: list[bool] = []
        self.cones: list[tuple[int, ...]] = []
        self.gates: list[tuple[int, ...]] = []
        self.reads: list[tuple[int, ...]] = []
        self.pairs: list[np.ndarray] = []
        self.entries: list[np.ndarray] = []
        self.values: list[np.ndarray] = []

    def add(
        self, steps: list[Step], wires: list[int], terms: list[tuple[int, Word, float]]
    ) -> None:
        self.basis, self.bits = np.zeros(1, int), {wire: 1 << i for i, wire in enumerate(wires)}
        first_gate, first_read = len(self.gates), len(self.reads)
        waiting: dict[int, list[Turn]] = defaultdict(list)
        for step in _on_single_wires(steps):
            if isinstance(step, Turn):
                waiting[step.word[0][0]].append(step)
                continue
            if not _diagonal(waiting[step.control]):
                self._gate(waiting.pop(step.control))
            self._gate(waiting.pop(step.target, []))
            self.basis ^= np.where(self.basis & self.bits[step.control], self.bits[step.target], 0)
        for turns in waiting.values():
            self._gate(turns)
        self._measure(terms)
        spans = first_gate, len(self.gates), first_read, len(self.reads)
        self.cones.append((len(self.basis), *spans))

    def _node(self, kind: int, a: int, b: int, size: float = 0.0, factor: int = -1) -> int:
        node = self.nodes.setdefault((kind, a, b, size, factor), len(self.nodes))
        if node == len(self.varies):
            self.varies.append(self.varies[a] or self.varies[b] if kind == PRODUCT else a >= 0)
        return node

    def _product(self, earlier: int, later: int) -> int:
        return self._node(PRODUCT, later, earlier)

    def _gate(self, turns: list[Turn]) -> None:
        if not turns:
            return
        runs: list[int] = []  # steady neighbours are multiplied first, and so only once
        for ((_, pauli),), size, factor, feature in turns:
            node = self._node("XYZ".index(pauli), feature, 0, size, factor)
            steady = runs and not self.varies[runs[-1]] and feature < 0
            runs.append(self._product(runs.pop(), node) if steady else node)
        bit = self.bits[turns[0].word[0][0]]
        if self._slots(bit)[0] < 0:
            self.basis = np.concatenate([self.basis, self.basis ^ bit])
        zeros = np.flatnonzero(self.basis & bit == 0)
        self.pairs.append(np.stack([zeros, self._slots(bit)[zeros]], axis=1).astype(np.uint32))
        span = _span(self.gates, len(zeros))
        self.gates.append((reduce(self._product, runs), *span, _diagonal(turns)))

    def _slots(self, flips: int) -> np.ndarray:
        """Return the slot of each slot's basis state once flipped, or -1 if it is not in use."""
        slots = np.full(2 ** len(self.bits), -1)
        slots[self.basis] = np.arange(len(self.basis))
        return np.asarray(slots[self.basis ^ flips])

    def _measure(self, terms: list[tuple[int, Word, float]]) -> None:
        sums: dict[tuple[int, int], Any] = defaultdict(complex)
        for output, word, coefficient in terms:
            flips, signs = (sum(self.bits[w] for w, p in word if p != skip) for skip in "ZX")
            phase = coefficient * 1j ** (flips & signs).bit_count()
            sums[output, flips] += np.where(np.bitwise_count(self.basis & signs) % 2, -phase, phase)
        for (output, flips), values in sums.items():
            if (rows := self._slots(flips))[0] >= 0:
                self.entries.append(np.stack([np.arange(len(rows)), rows], axis=1))
                self.values.append(np.stack([values.real, values.imag], axis=1))
                self.reads.append((output, *_span(self.reads, len(rows)), flips == 0))


def _span(table: list[tuple[int, ...]], length: int) -> tuple[int, int]:
    start = table[-1][2] if table else 0
    if start + length > MAX_TABLE:
        raise Unsupported("its light cones are too wide for so many gates")
    return start, start + length


def _diagonal(turns: list[Turn]) -> bool:
    return all(turn.word[0][1] == "Z" for turn in turns)
