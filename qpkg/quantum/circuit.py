"""The circuit that follows the encoding: a list of gates."""

import json
import math
import operator
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from qpkg.files import StrPath, replacing
from qpkg.quantum.gates import BASIC, ROTATIONS, Gate, basic, checked, kept, operation

CNOT_PROBABILITY = 0.3  # as in PennyLane's RandomLayers, which Yang 2021 uses
FORMAT, VERSIONS = "qpkg.circuit", (1, 2)


@dataclass(frozen=True, repr=False)
class Circuit:
    """An immutable gate list on wires ``0 .. n_qubits - 1``, without encoding or measurement.

    Explained in ``notebooks/quanvolution.ipynb``.
    """

    n_qubits: int
    gates: tuple[Gate, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_qubits", operator.index(self.n_qubits))
        if self.n_qubits < 1:
            raise ValueError(f"a circuit needs at least one qubit, not {self.n_qubits}")
        gates = tuple(checked(Gate(*gate), self.n_qubits) for gate in self.gates)
        object.__setattr__(self, "gates", gates)

    def __repr__(self) -> str:
        # The gates are the key: keep them out of logs and tracebacks.
        return f"<Circuit of {len(self.gates)} gates on {self.n_qubits} qubits>"

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        # Of numbers alone, so that it is still right in another process.
        return hash((self.n_qubits, *((gate.wires, gate.parameters) for gate in self.gates)))

    @property
    def is_basic(self) -> bool:
        """Whether every gate is RX, RY, RZ or CNOT."""
        return all(gate.name in BASIC for gate in self.gates)

    @property
    def angles(self) -> tuple[float, ...]:
        """The angles that its author wrote, in radians and in order. These are what trains."""
        return tuple(angle for gate in self.gates for angle in gate.angles)

    def with_angles(self, angles: Sequence[float]) -> Circuit:
        """Return the same layout with other angles."""
        if len(angles) != len(self.angles):
            raise ValueError(f"this circuit takes {len(self.angles)} angles, not {len(angles)}")
        left = iter(angles)
        return Circuit(self.n_qubits, tuple(gate.taking(left) for gate in self.gates))

    def inverse(self) -> Circuit:
        """Return the circuit that undoes this one's gates. It does not undo the measurement."""
        return Circuit(self.n_qubits, tuple(gate.inverse() for gate in reversed(self.gates)))

    def decomposed(self) -> Circuit:
        """Return the same unitary, up to a global phase, in RX, RY, RZ and CNOT."""
        if self.is_basic:
            return self
        import pennylane as qml

        with qml.QueuingManager.stop_recording():
            return Circuit(self.n_qubits, tuple(g for op in self.to_pennylane() for g in basic(op)))

    @classmethod
    def random(cls, n_qubits: int = 4, *, depth: int = 1, seed: int | None = None) -> Circuit:
        """Draw ``depth * n_qubits`` rotations, with CNOTs scattered among them.

        Each gate is a CNOT with probability 0.3, otherwise a rotation with a uniform axis, wire
        and angle. Without a seed, every draw comes from the system's entropy.
        """
        if depth < 1:
            raise ValueError(f"depth must be at least 1, not {depth}")
        rng = random.SystemRandom() if seed is None else random.Random(operator.index(seed))
        gates = []
        for _ in range(depth * n_qubits):
            while n_qubits > 1 and rng.random() < CNOT_PROBABILITY:
                gates.append(Gate("CNOT", tuple(rng.sample(range(n_qubits), 2))))
            wire = rng.randrange(n_qubits)
            gates.append(Gate(rng.choice(ROTATIONS), (wire,), rng.uniform(0, math.tau)))
        return cls(n_qubits, tuple(gates))

    @classmethod
    def yang2021(cls, angles: Sequence[float]) -> Circuit:
        """Fig. 2 of Yang 2021, with four angles in gate order."""
        layout = ("RX", 0), ("RZ", 3), ("CNOT", 2, 1), ("CNOT", 3, 0), ("RY", 0), ("RX", 0)
        return cls._drawn(layout).with_angles(angles)

    @classmethod
    def wang2023(cls, angles: Sequence[float]) -> Circuit:
        """Fig. 3 of Wang 2023, with four angles in gate order.

        The paper's text names no controls for its CNOTs; we take 2→3 and 0→1.
        """
        layout = ("RX", 0), ("RZ", 1), ("CNOT", 2, 3), ("CNOT", 0, 1), ("RY", 3), ("RZ", 2)
        return cls._drawn(layout).with_angles(angles)

    @classmethod
    def _drawn(cls, layout: Iterable[tuple[Any, ...]]) -> Circuit:
        return cls(4, tuple(Gate(name, tuple(wires), 0.0) for name, *wires in layout))

    @classmethod
    def from_pennylane(cls, ops: Iterable[Any], n_qubits: int) -> Circuit:
        """Keep unitary PennyLane operations as they were written.

        ``ops`` is a list of operations, or a single one. A template is replaced by its gates, as
        PennyLane does before it adds noise.
        """
        import pennylane as qml

        if callable(ops):
            raise ValueError(
                "expected operations, not a function or a template's class: call it first, as in "
                "qml.BasicEntanglerLayers(weights, wires=range(4))"
            )
        ops = [ops] if isinstance(ops, qml.operation.Operator) else ops
        return cls(n_qubits, tuple(gate for op in ops for gate in kept(op)))

    def to_pennylane(self) -> list[Any]:
        """Return the gates as PennyLane operations. Inside a QNode, this also applies them."""
        return [operation(gate) for gate in self.gates]

    def draw(self, *, decimals: int | None = 2) -> str:
        """Draw the gates as text; ``qpkg.plots.circuit`` draws a figure."""
        import pennylane as qml

        tape = qml.tape.QuantumScript(self.to_pennylane())
        wires = range(self.n_qubits)
        return str(tape.draw(wire_order=wires, show_all_wires=True, decimals=decimals))

    def record(self) -> dict[str, Any]:
        """Return what :meth:`save` writes, in the oldest version that can hold it."""
        gates, version = [gate._asdict() for gate in self.gates], 1 if self.is_basic else 2
        return {"format": FORMAT, "version": version, "n_qubits": self.n_qubits, "gates": gates}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Circuit:
        """Undo :meth:`record`."""
        if record["format"] != FORMAT or record["version"] not in VERSIONS:
            found = f"{record['format']} version {record['version']}"
            raise ValueError(f"it holds {found}; this qpkg reads {FORMAT} versions 1 and 2")
        return cls(record["n_qubits"], tuple(Gate(**gate) for gate in record["gates"]))

    def save(self, path: StrPath) -> None:
        """Write the gate list as versioned JSON that only its owner can read."""
        with replacing(path, private=True) as partial:
            partial.write_text(json.dumps(self.record(), indent=1) + "\n")

    @classmethod
    def load(cls, path: StrPath) -> Circuit:
        """Read a file written by :meth:`save`."""
        try:
            return cls.from_record(json.loads(Path(path).read_bytes()))
        except KeyError as error:
            raise ValueError(f"cannot read a circuit from {path}: it lacks {error}") from error
        except (ValueError, TypeError) as error:
            raise ValueError(f"cannot read a circuit from {path}: {error}") from error
