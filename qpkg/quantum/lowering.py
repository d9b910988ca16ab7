"""Rewrite operations as Pauli rotations and CNOTs, and observables as Pauli sums."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pennylane as qml
from scipy.linalg import hadamard

from qpkg.quantum import gates
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.formulas import Node, Unsupported, as_sums
from qpkg.quantum.scheduling import Cnot, Observable, Step, Turn, Word
from qpkg.quantum.symbols import Recording

MAX_STEPS = 20_000
MAX_DENSE = 6  # wires of an observable or a generator that is given as a matrix
Rotation = tuple[Word, float, Any]  # about a word, by a coefficient times a number or a symbol


class Lowering:
    """Numbers the wires as it meets them."""

    def __init__(self, recording: Recording, wires: Iterable[Any] = ()) -> None:
        self.recording, self.wires = recording, {wire: i for i, wire in enumerate(wires)}

    def steps(self, operations: Iterable[Any]) -> tuple[list[Node], list[Step]]:
        """Return the recording's nodes, and the steps whose factors and features they are."""
        found: list[Any] = []
        with qml.QueuingManager.stop_recording():
            for op in operations:
                for step in self._lowered(self._lifted(op)):
                    if isinstance(step, Cnot):
                        found.append(step)
                    else:
                        found.append((*step[:2], self.recording.number(step[2])))
                    if len(found) > MAX_STEPS:
                        raise Unsupported(f"it comes to over {MAX_STEPS:,} elementary gates")
        nodes = list(self.recording.nodes)
        sums = as_sums(nodes)
        steps: list[Step] = []
        for step in found:
            if isinstance(step, Cnot):
                steps.append(step)
                continue
            word, coefficient, angle = step
            sizes = {key: coefficient * value / np.pi for key, value in sums[angle].items()}
            steps += [Turn(word, size, *key) for key, size in sizes.items() if size and word]
        return nodes, steps

    def observable(self, measurement: Any) -> Observable:
        if not isinstance(measurement, qml.measurements.ExpectationMP) or measurement.obs is None:
            raise Unsupported(f"it measures {measurement}, not an observable's expectation")
        if any(_traced(self.recording.lifted(p)) for p in measurement.obs.data):
            raise Unsupported("an observable depends on its inputs or weights")
        return self._pauli_sum(measurement.obs)

    def _lifted(self, op: Any) -> Any:
        data = [self.recording.lifted(parameter) for parameter in op.data]
        same = all(new is old for new, old in zip(data, op.data, strict=True))
        return op if same else qml.ops.functions.bind_new_parameters(op, data)

    def _wire(self, label: Any) -> int:
        return self.wires.setdefault(label, len(self.wires))

    def _pauli_sum(self, op: Any) -> Observable:
        sentence = op.pauli_rep
        if sentence is None:
            if len(op.wires) > MAX_DENSE:
                raise Unsupported(f"{op.name} is a matrix on over {MAX_DENSE} wires")
            matrix = qml.math.toarray(qml.matrix(op))
            sentence = qml.pauli_decompose(matrix, wire_order=op.wires, pauli=True)
        terms = {word: complex(value) for word, value in sentence.items()}
        if any(abs(value.imag) > 1e-9 for value in terms.values()):
            raise Unsupported(f"{op.name} is not Hermitian")
        return {
            tuple(sorted((self._wire(wire), pauli) for wire, pauli in word.items())): value.real
            for word, value in terms.items()
            if value
        }

    def _lowered(self, op: Any) -> Iterator[Rotation | Cnot]:
        if op.name in ("GlobalPhase", "Identity", "Barrier"):
            return
        if isinstance(op, qml.operation.Channel):
            raise Unsupported(f"it holds the noise channel {op.name}")
        fresh, wires = self.wires.keys().isdisjoint(op.wires), list(map(self._wire, op.wires))
        traced = any(map(_traced, op.data))
        if type(op) is qml.CNOT:
            yield Cnot(*wires)
        elif type(op) in (qml.RX, qml.RY, qml.RZ):
            yield ((wires[0], op.name[1]),), 1.0, _scalar(op)
        elif (generator := self._generator(op)) is not None:
            yield from ((word, -2 * value, _scalar(op)) for word, value in generator.items())
        elif traced and fresh and isinstance(op, qml.StatePrep):
            yield from _amplitudes(np.ravel(op.data[0]), wires)
        elif len(wires) == 1 and op.has_matrix and not traced:
            yield from _euler_turns(gates.unitary(op), wires[0])
        elif traced and isinstance(op, qml.ops.Controlled) and op.base.has_decomposition:
            for part in op.base.decomposition():  # PennyLane's own way may need the matrix
                yield from self._lowered(qml.ctrl(part, op.control_wires, op.control_values))
        else:
            for part in gates.decomposition(op):
                yield from self._lowered(part)

    def _generator(self, op: Any) -> Observable | None:
        """Return G if the operation is exp(iθG), and G's words commute."""
        if len(op.data) != 1 or not op.has_generator or type(op) is qml.ops.Exp:
            return None
        generator = op.generator()
        if generator.pauli_rep is None and len(op.wires) > MAX_DENSE:
            return None
        terms = self._pauli_sum(generator)
        for a, b in combinations(map(dict, terms), 2):
            if sum(a[wire] != b[wire] for wire in a.keys() & b.keys()) % 2:
                return None
        return terms


def circuit_steps(circuit: Circuit) -> tuple[list[Node], list[Step]]:
    """Lower a circuit, with its angles as the weights. The first nodes are its pixels."""
    recording = Recording()
    recording.leaves("pixel", (circuit.n_qubits,))
    angles = iter(recording.leaves("weight", (len(circuit.angles),)))
    with qml.QueuingManager.stop_recording():
        operations = [gates.operation(gate.taking(angles)) for gate in circuit.gates]
    return Lowering(recording, range(circuit.n_qubits)).steps(operations)


def _traced(parameter: Any) -> bool:
    return bool(getattr(parameter, "dtype", None) == np.dtype(object))


def _scalar(op: Any) -> Any:
    if np.size(op.data[0]) != 1:
        raise Unsupported(f"{op.name} has a batch of parameters")
    return np.asarray(op.data[0]).item()


def _euler_turns(matrix: np.ndarray, wire: int) -> Iterator[Rotation]:
    a, b = matrix[:, 0] / np.sqrt(np.linalg.det(matrix))
    angles = -np.angle(a) - np.angle(b), 2 * np.arctan2(abs(b), abs(a)), np.angle(b) - np.angle(a)
    for axis, angle in zip("ZYZ", angles, strict=True):
        yield ((wire, axis),), 1.0, angle


def _amplitudes(state: np.ndarray, wires: list[int]) -> Iterator[Rotation]:
    """Prepare real amplitudes: each wire turns about Y, by an angle that earlier wires choose."""
    levels = []
    while len(state) > 1:
        levels.append(np.arctan2(state[1::2], state[::2]))
        state = np.sqrt(state[::2] * state[::2] + state[1::2] * state[1::2])
    for depth, halves in enumerate(reversed(levels)):
        for mask, angle in enumerate(hadamard(2**depth) @ halves):
            controls = [(w, "Z") for i, w in enumerate(wires[:depth][::-1]) if mask >> i & 1]
            yield (*controls, (wires[depth], "Y")), 2 / 2**depth, angle
