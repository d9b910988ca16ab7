"""Compile a circuit into coefficients over the 3ⁿ products of {1, sin πxᵢ, cos πxᵢ}.

A measured observable, written in the Pauli basis (I, X, Y, Z), is pulled back through each gate's
transfer matrix and then meets the encoded qubits. Only the wires in its light cone are ever held.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from qpkg.quantum.circuit import Circuit
from qpkg.quantum.gates import ROTATIONS

Step = tuple[tuple[int, ...], np.ndarray]  # wires, and the transfer matrix that acts on them

PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
PAULI_Z = np.eye(4)[3]
PROJECTORS = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]])  # onto outcomes 0 and 1
# ⟨I⟩, ⟨X⟩, ⟨Y⟩, ⟨Z⟩ of RY(πx)|0⟩ (rows) in terms of 1, sin πx, cos πx (columns).
ENCODING = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1]])
# Values at these three inputs fix a sum of 1, sin πx and cos πx.
PROBES = (0.0, 0.5, 1.0)
FROM_PROBES = np.linalg.inv([[1, 0, 1], [1, 1, 0], [1, 0, -1]])
MAX_JOINT_WORK = 2 * 10**10  # entries times steps: about a minute


def outcome_bits(n_qubits: int) -> np.ndarray:
    """Return each outcome's bits, first qubit first: shape (2ⁿ, n)."""
    return np.arange(2**n_qubits)[:, None] >> np.arange(n_qubits)[::-1] & 1


def transfer_matrix(kraus: Sequence[np.ndarray]) -> np.ndarray:
    """Return the real matrix by which a channel maps Pauli expectations, first wire leftmost."""
    size = len(kraus[0])
    strings = product(PAULIS, repeat=size.bit_length() - 1)
    basis = np.array([reduce(np.kron, string) for string in strings])
    images = sum(operator @ basis @ operator.conj().T for operator in kraus)
    return np.einsum("iab,jba->ij", basis, images).real / size


def _rotation_parts(pauli: np.ndarray) -> np.ndarray:
    """Split a rotation's transfer matrix into its parts in 1, sin θ and cos θ."""
    quarter, half = transfer_matrix([(PAULIS[0] - 1j * pauli) / 2**0.5]), transfer_matrix([pauli])
    fixed = (np.eye(4) + half) / 2
    return np.array([fixed, quarter - fixed, np.eye(4) - fixed]).round()


ROTATION_PARTS = dict(zip(ROTATIONS, map(_rotation_parts, PAULIS[1:]), strict=True))
CNOT = transfer_matrix([np.eye(4)[[0, 1, 3, 2]]])


@dataclass(frozen=True)
class Process:
    """All that happens between a patch and its measurement."""

    encodings: dict[int, np.ndarray]  # each pixel's wire and its form of ENCODING, in pixel order
    steps: list[Step]
    measured: Sequence[int]  # the wire that each output reads

    @classmethod
    def ideal(cls, circuit: Circuit) -> Process:
        """Describe a noiseless circuit."""
        circuit = circuit.decomposed()
        angles = np.array(circuit.angles)
        names = [gate.name for gate in circuit.gates if gate.name != "CNOT"]
        parts = np.array([ROTATION_PARTS[name] for name in names]).reshape(-1, 3, 4, 4)
        sin, cos = np.sin(angles)[:, None, None], np.cos(angles)[:, None, None]
        rotations = iter(parts[:, 0] + sin * parts[:, 1] + cos * parts[:, 2])
        steps = [
            (gate.wires, CNOT if gate.name == "CNOT" else next(rotations)) for gate in circuit.gates
        ]
        wires = range(circuit.n_qubits)
        return cls(dict.fromkeys(wires, ENCODING), steps, wires)

    def expectations(self) -> np.ndarray:
        """Return the coefficients of each output's ⟨Z⟩, shape (n, 3ⁿ)."""
        rows = [self._pull_back(PAULI_Z[None], [wire]) for wire in self.measured]
        return np.concatenate(rows)

    def groups(self) -> list[list[int]]:
        """Split the outputs into groups whose light cones never meet, which are independent."""
        groups: list[tuple[list[int], set[int]]] = []
        for output, wire in enumerate(self.measured):
            outputs, cone = [output], set(self._light_cone([wire])[0])
            for other in [group for group in groups if group[1] & cone]:
                groups.remove(other)
                outputs, cone = outputs + other[0], cone | other[1]
            groups.append((sorted(outputs), cone))
        return [outputs for outputs, _ in groups]

    def probabilities(self, outputs: Sequence[int]) -> np.ndarray:
        """Return the coefficients of each joint outcome of g outputs, shape (2ᵍ, 3ⁿ)."""
        measured = [self.measured[output] for output in outputs]
        cone, steps = self._light_cone(measured)
        if 2 ** len(outputs) * 4 ** len(cone) * len(steps) > MAX_JOINT_WORK:
            raise ValueError(
                f"shots on {len(cone)} noisy qubits joined by {len(steps)} gates are too large to "
                "compile: use a shallower circuit, a 2×2 kernel, or shots=None"
            )
        rows = [
            self._pull_back(reduce(np.multiply.outer, PROJECTORS[bits])[None], measured)
            for bits in outcome_bits(len(outputs))
        ]
        return np.concatenate(rows)

    def _light_cone(self, measured: Sequence[int]) -> tuple[list[int], list[Step]]:
        """Return the wires and, last first, the steps that can affect a measurement."""
        wires, steps = list(measured), []
        for step in reversed(self.steps):
            if not set(wires).isdisjoint(step[0]):
                wires += [wire for wire in step[0] if wire not in wires]
                steps.append(step)
        return wires, steps

    def _pull_back(self, observables: np.ndarray, measured: Sequence[int]) -> np.ndarray:
        """Compile observables of shape (rows, 4, ..., 4), one axis for each measured wire."""
        cone, steps = self._light_cone(measured)
        tensor, axes = observables, [None, *measured]
        for wires, matrix in steps:
            matrix = matrix.reshape((4,) * 2 * len(wires))
            # A wire that joins the cone here carried the identity so far.
            matrix = matrix[tuple(slice(None) if wire in axes else 0 for wire in wires)]
            known = [axes.index(wire) for wire in wires if wire in axes]
            tensor = np.tensordot(tensor, matrix, (known, list(range(len(known)))))
            axes = [wire for wire in axes if wire not in wires] + list(wires)
        for wire, encoding in self.encodings.items():
            if wire in cone:
                tensor = np.tensordot(tensor, encoding, ([axes.index(wire)], [0]))
                axes.remove(wire)
            else:
                tensor = tensor[..., None] * encoding[0]
        return tensor.reshape(len(observables), -1)
