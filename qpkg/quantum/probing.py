"""Learn the layer that a PennyLane device computes, from 3ⁿ circuit runs."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pennylane as qml

from qpkg.quantum.circuit import Circuit
from qpkg.quantum.gates import PART
from qpkg.quantum.transfer import FROM_PROBES, PROBES, outcome_bits


class ProbedDevice:
    """The compiled form of a circuit on a device, with the interface of a ``Process``.

    It is exact if the device's noise does not depend on the pixels, and its runs are exact.
    """

    def __init__(self, circuit: Circuit, device: Any, shots: int | None) -> None:
        self.n_qubits = n = circuit.n_qubits
        wires = list(device.wires or range(n))[:n]
        if len(wires) < n:
            raise ValueError(f"the device has {len(wires)} wires, too few for {n} qubits")
        if any(gate.name.startswith(PART) for gate in circuit.gates):
            raise ValueError(
                "the circuit holds an operation only in parts, so the device's noise would fall on "
                "other gates than you wrote: put the circuit in a QNode on this device instead"
            )
        gates = [op.map_wires(dict(enumerate(wires))) for op in circuit.to_pennylane()]
        tapes = [
            qml.tape.QuantumScript(
                [*map(qml.RY, np.pi * np.array(pixels), wires, strict=True), *gates],
                [qml.probs(wires)],
                shots=shots or device.shots,
            )
            for pixels in product(PROBES, repeat=n)
        ]
        table = np.reshape(qml.execute(tapes, device, diff_method=None), (3,) * n + (2**n,))
        for _ in range(n):
            table = np.tensordot(table, FROM_PROBES, (0, 1))
        self.table = table.reshape(2**n, -1)

    def expectations(self) -> np.ndarray:
        return np.asarray((1 - 2 * outcome_bits(self.n_qubits).T) @ self.table)

    def groups(self) -> list[list[int]]:
        return [list(range(self.n_qubits))]

    def probabilities(self, outputs: Sequence[int]) -> np.ndarray:
        return self.table
