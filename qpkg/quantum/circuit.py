"""The circuit that follows the encoding: a list of RX, RY, RZ and CNOT gates."""

from __future__ import annotations

import json
import math
import operator
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qpkg.files import StrPath, replacing

ROTATIONS = ("RX", "RY", "RZ")
CNOT_PROBABILITY = 0.3  # as in PennyLane's RandomLayers, which Yang 2021 uses
FORMAT, VERSION = "qpkg.circuit", 1


class Gate(NamedTuple):
    """A rotation by ``angle`` radians on one wire, or a CNOT on (control, target)."""

    name: str
    wires: tuple[int, ...]
    angle: float | None = None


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
        object.__setattr__(self, "gates", tuple(self._checked(Gate(*g)) for g in self.gates))

    def __repr__(self) -> str:
        # The gates are the key: keep them out of logs and tracebacks.
        return f"<Circuit of {len(self.gates)} gates on {self.n_qubits} qubits>"

    def _checked(self, gate: Gate) -> Gate:
        name, wires, angle = gate
        if name not in (*ROTATIONS, "CNOT"):
            raise ValueError(f"unknown gate {name!r}: use RX, RY, RZ or CNOT")
        width = 2 if name == "CNOT" else 1
        if not len(wires) == len(set(wires) & set(range(self.n_qubits))) == width:
            raise ValueError(
                f"{name} needs {width} distinct wire(s) from 0 to {self.n_qubits - 1}, "
                f"not {list(wires)}"
            )
        wires = tuple(map(int, wires))
        if name == "CNOT":
            return Gate(name, wires)
        if angle is None or not math.isfinite(angle):
            raise ValueError(f"{name} needs a finite angle, not {angle}")
        return Gate(name, wires, float(angle))

    @property
    def angles(self) -> tuple[float, ...]:
        """The rotations' angles in radians, in order."""
        return tuple(gate.angle for gate in self.gates if gate.angle is not None)

    def with_angles(self, angles: Sequence[float]) -> Circuit:
        """Return the same layout with other angles."""
        if len(angles) != len(self.angles):
            raise ValueError(f"this circuit takes {len(self.angles)} angles, not {len(angles)}")
        left = iter(angles)
        gates = (g if g.angle is None else g._replace(angle=next(left)) for g in self.gates)
        return Circuit(self.n_qubits, tuple(gates))

    def inverse(self) -> Circuit:
        """Return the circuit that undoes this one's gates. It does not undo the measurement."""
        backwards = Circuit(self.n_qubits, self.gates[::-1])
        return backwards.with_angles([-angle for angle in backwards.angles])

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
        """Decompose unitary PennyLane operations into RX, RY, RZ and CNOT, up to a global phase.

        ``ops`` is a list of operations, or a single one such as a template.
        """
        import pennylane as qml

        if callable(ops):
            raise ValueError(
                "expected operations, not a function or a template's class: call it first, as in "
                "qml.BasicEntanglerLayers(weights, wires=range(4))"
            )
        ops = [ops] if isinstance(ops, qml.operation.Operator) else ops
        not_unitary = qml.operation.Channel, qml.operation.StatePrepBase
        gates: list[Gate] = []
        for op in ops:
            if not isinstance(op, qml.operation.Operator) or isinstance(op, not_unitary):
                raise ValueError(f"{op!r} is not a unitary PennyLane operation")
            if op.batch_size is not None:
                raise ValueError(f"{op.name} has a batch of parameters; give it one value")
            if op.name in (*ROTATIONS, "CNOT"):
                gates.append(Gate(op.name, tuple(op.wires), *(p * 1.0 for p in op.parameters)))
            elif op.name not in ("GlobalPhase", "Identity", "Barrier"):
                with qml.QueuingManager.stop_recording():
                    gates += cls.from_pennylane(_decomposed(op), n_qubits).gates
        return cls(n_qubits, tuple(gates))

    def to_pennylane(self) -> list[Any]:
        """Return the gates as PennyLane operations. Inside a QNode, this also applies them."""
        import pennylane as qml

        return [
            getattr(qml, name)(*([] if angle is None else [angle]), wires=wires)
            for name, wires, angle in self.gates
        ]

    def draw(self, *, decimals: int | None = 2) -> str:
        """Draw the gates as text; ``qpkg.plots.circuit`` draws a figure."""
        import pennylane as qml

        tape = qml.tape.QuantumScript(self.to_pennylane())
        wires = range(self.n_qubits)
        return str(tape.draw(wire_order=wires, show_all_wires=True, decimals=decimals))

    def save(self, path: StrPath) -> None:
        """Write the gate list as versioned JSON that only its owner can read."""
        gates = [gate._asdict() for gate in self.gates]
        record = {"format": FORMAT, "version": VERSION, "n_qubits": self.n_qubits, "gates": gates}
        with replacing(path, private=True) as partial:
            partial.write_text(json.dumps(record, indent=1) + "\n")

    @classmethod
    def load(cls, path: StrPath) -> Circuit:
        """Read a file written by :meth:`save`."""
        try:
            record = json.loads(Path(path).read_bytes())
            if (record["format"], record["version"]) != (FORMAT, VERSION):
                found = f"{record['format']} version {record['version']}"
                raise ValueError(f"it holds {found}; this qpkg reads {FORMAT} version {VERSION}")
            return cls(record["n_qubits"], tuple(Gate(**gate) for gate in record["gates"]))
        except KeyError as error:
            raise ValueError(f"cannot read a circuit from {path}: it lacks {error}") from error
        except (ValueError, TypeError) as error:
            raise ValueError(f"cannot read a circuit from {path}: {error}") from error


def _decomposed(op: Any) -> list[Any]:
    import numpy as np
    import pennylane as qml

    # PennyLane decomposes a QubitUnitary without checking that it is one.
    if op.has_decomposition and not isinstance(op, qml.QubitUnitary):
        return list(op.decomposition())
    if op.has_matrix:
        matrix = np.asarray(op.matrix(), dtype=complex)
        if np.allclose(matrix @ matrix.conj().T, np.eye(len(matrix)), atol=1e-6):
            return list(qml.QubitUnitary.compute_decomposition(matrix, op.wires))
    raise ValueError(f"{op.name} is not a unitary PennyLane operation")
