"""Transpile a circuit to a recorded IBM device, and describe it with that device's errors."""

from functools import cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import PTM, SuperOp
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_ibm_runtime.fake_provider import FakeMelbourneV2, FakeVigoV2

from qpkg.quantum.circuit import Circuit
from qpkg.quantum.noise import IBM_LAYOUTS
from qpkg.quantum.transfer import FROM_PROBES, PROBES, Process, Step

_SAME = "RX RY RZ S T SX CY CZ CH SWAP CRX CRY CRZ CCZ CSWAP Barrier"
IN_QISKIT = {name: name.lower() for name in _SAME.split()} | {
    "CNOT": "cx", "Hadamard": "h", "PauliX": "x", "PauliY": "y", "PauliZ": "z", "Toffoli": "ccx",
    "IsingXX": "rxx", "IsingYY": "ryy", "IsingZZ": "rzz", "ControlledPhaseShift": "cp",
}  # fmt: skip


@cache
def backend(name: str) -> Any:
    """Return Qiskit's record of a device."""
    return {"vigo": FakeVigoV2, "melbourne": FakeMelbourneV2}[name]()


def transpiled(circuit: Circuit, name: str) -> QuantumCircuit:
    """Return the encoding, the circuit and the measurement in the device's own gates.

    The pixels stay symbolic: binding them first would change the gates, and with them the noise.
    Output i is classical bit i. Routing uses no qubits beyond the fixed layout.
    """
    device, n = backend(name), circuit.n_qubits
    layout = IBM_LAYOUTS[name][:n]
    if n > len(layout):
        raise ValueError(f"{name} has {device.num_qubits} qubits, too few for {n}: use melbourne")
    logical = QuantumCircuit(n, n)
    for wire, pixel in enumerate(ParameterVector("x", n)):
        logical.ry(np.pi * pixel, wire)
    logical.barrier()
    for gate in circuit.gates:
        # Qiskit has cheaper forms of some gates than their decompositions: one CX for a CZ.
        for part in [gate] if gate.name in IN_QISKIT else Circuit(n, (gate,)).decomposed().gates:
            getattr(logical, IN_QISKIT[part.name])(*part.parameters, *part.wires)
    logical.barrier()
    logical.measure(range(n), range(n))
    routed = transpile(
        logical,
        basis_gates=["rz", "sx", "x", "cx"],
        coupling_map=device.coupling_map.reduce(layout) if n > 1 else None,
        initial_layout=list(range(n)),
        optimization_level=1,
        seed_transpiler=0,
    )
    return QuantumCircuit(device.num_qubits, n).compose(routed, layout, range(n))


@cache
def _errors(name: str) -> tuple[dict[Any, SuperOp], dict[int, np.ndarray]]:
    """Return the error that follows each gate, and each qubit's readout as a transfer matrix."""
    target = backend(name).target
    gates = {
        (gate, tuple(qubits)): error.to_quantumchannel()
        for gate, qubits, error in basic_device_gate_errors(target=target)
    }
    readouts = {}
    for (qubit,), error in basic_device_readout_errors(target=target):
        keeps_zero, keeps_one = np.diag(error.probabilities)
        readouts[qubit] = np.diag([1, 0, 0, keeps_zero + keeps_one - 1])
        readouts[qubit][3, 0] = keeps_zero - keeps_one
    return gates, readouts


def process(circuit: Circuit, name: str) -> Process:
    """Describe the transpiled circuit with every gate's error, those of the encoding included."""
    physical = transpiled(circuit, name)
    gate_errors, readouts = _errors(name)
    layout = IBM_LAYOUTS[name][: circuit.n_qubits]

    def qubits_of(instruction: Any) -> tuple[int, ...]:
        return tuple(physical.find_bit(qubit).index for qubit in instruction.qubits)

    def noisy(instruction: Any) -> Step:
        qubits, channel = qubits_of(instruction), SuperOp(instruction.operation)
        if (instruction.name, qubits) in gate_errors:
            channel = channel.compose(gate_errors[instruction.name, qubits])
        matrix = PTM(channel).data.real
        if len(qubits) == 2:  # Qiskit puts the first qubit last
            matrix = matrix.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)
        return qubits, matrix

    start, *_, stop = (i for i, item in enumerate(physical.data) if item.name == "barrier")
    states = {qubit: np.outer([1.0, 0, 0, 1], np.ones(3)) for qubit in layout}
    for column, x in enumerate(PROBES):
        for instruction in physical.assign_parameters([x] * len(layout)).data[:start]:
            (qubit,), matrix = noisy(instruction)
            states[qubit][:, column] = matrix @ states[qubit][:, column]
    steps = [noisy(item) for item in physical.data[start + 1 : stop] if item.name != "barrier"]
    steps += [((qubit,), readouts[qubit]) for qubit in layout]
    reads = {physical.find_bit(m.clbits[0]).index: qubits_of(m)[0] for m in physical[stop + 1 :]}
    encodings = {qubit: state @ FROM_PROBES.T for qubit, state in states.items()}
    return Process(encodings, steps, [reads[output] for output in range(len(layout))])
