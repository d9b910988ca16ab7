"""A circuit under a noise model, compiled once and remembered."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from qpkg.quantum import patches
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.noise import Noise
from qpkg.quantum.program import Program, assemble
from qpkg.quantum.transfer import Process

if TYPE_CHECKING:
    from qpkg.quantum.probing import ProbedDevice

Distribution = Callable[[np.ndarray], np.ndarray]  # patches (M, n) to probabilities (M, 2ᵍ)
MAX_GROUP_BY_TERMS = 5  # 2ᵍ outcomes of 3ᵍ terms each; beyond this a unitary is cheaper


class Compiled:
    """Each form is worked out when first used."""

    def __init__(self, circuit: Circuit, noise: Noise) -> None:
        self.circuit, self.noise = circuit, noise
        self.process: Process | ProbedDevice
        if noise.ibm_name:
            from qpkg.quantum import ibm

            self.process = ibm.process(circuit, noise.ibm_name)
        elif noise.device is not None:
            from qpkg.quantum import probing

            self.process = probing.ProbedDevice(circuit, noise.device, noise.device_shots)
        else:
            self.process = Process.ideal(circuit)

    @cached_property
    def coefficients(self) -> np.ndarray:
        """Each output's ⟨Z⟩ over the products of (1, sin πx, cos πx), shape (n, 3ⁿ)."""
        return np.asarray((1 - self.noise.p) * self.process.expectations())

    @cached_property
    def program(self) -> Program:
        return assemble(self.coefficients, self.circuit.n_qubits)

    @cached_property
    def distributions(self) -> list[tuple[list[int], Distribution]]:
        """Independent groups of outputs, each with its joint distribution before depolarising."""
        n, groups = self.circuit.n_qubits, self.process.groups()
        ideal = self.noise.ibm_name is None and self.noise.device is None
        if ideal and max(map(len, groups)) > MAX_GROUP_BY_TERMS:
            return [(list(range(n)), partial(_by_unitary, _unitary(self.circuit.decomposed())))]
        return [
            (group, partial(_by_terms, assemble(self.process.probabilities(group), n), len(group)))
            for group in groups
        ]


@lru_cache(maxsize=32)
def compiled(circuit: Circuit, noise: Noise | None = None) -> Compiled:
    """Compile a circuit, or return the result of doing so earlier."""
    if not isinstance(noise, Noise | None):
        raise TypeError(f"noise must be a qpkg.Noise, such as Noise.ibm('vigo'), not {noise!r}")
    return Compiled(circuit, noise or Noise())


def _by_terms(program: Program, n_outputs: int, pixels: np.ndarray) -> np.ndarray:
    count, n = pixels.shape
    out = np.empty((1, 2**n_outputs, count), np.float32)
    patches.run(program, pixels.T[None, :, None], patches.points(n), out, wrap=True)
    return out[0].T


def _unitary(circuit: Circuit) -> np.ndarray:
    """Return the real and imaginary parts of the circuit's matrix, transposed, side by side."""
    import pennylane as qml

    tape = qml.tape.QuantumScript(circuit.to_pennylane())
    matrix = qml.matrix(tape, wire_order=range(circuit.n_qubits)).T
    return np.hstack([matrix.real, matrix.imag]).astype(np.float32)


def _by_unitary(unitary: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    halves = np.pi / 2 * pixels.T
    state = np.ones((1, len(pixels)), np.float32)
    for qubit in np.stack([np.cos(halves), np.sin(halves)], axis=1):
        state = (state[:, None] * qubit).reshape(-1, len(pixels))
    return np.asarray(np.square(state.T @ unitary).reshape(len(pixels), 2, -1).sum(axis=1))
