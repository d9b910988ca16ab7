"""Gates as plain data, under PennyLane's names, and the way to and from its operations.

A name is one in ``SHAPES``, with a setting in brackets for two of them, inside any wrappers:
``C[01](Adjoint(Rot))`` is an inverted Rot with two controls, on 0 and on 1.
"""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

ROTATIONS = ("RX", "RY", "RZ")
BASIC = (*ROTATIONS, "CNOT")
_BY_SHAPE = {  # wires (0 for any number), and parameters
    (1, 0): "Hadamard PauliX PauliY PauliZ S T SX",
    (1, 1): "RX RY RZ PhaseShift U1",
    (1, 2): "U2",
    (1, 3): "Rot U3",
    (2, 0): "CNOT CY CZ CH SWAP ISWAP SISWAP ECR",
    (2, 1): "CRX CRY CRZ ControlledPhaseShift CPhaseShift00 CPhaseShift01 CPhaseShift10 PSWAP "
    "IsingXX IsingYY IsingZZ IsingXY SingleExcitation",
    (2, 3): "CRot",
    (3, 0): "Toffoli CCZ CSWAP",
    (4, 1): "DoubleExcitation OrbitalRotation",
    (0, 0): "Identity Barrier MultiControlledX QubitUnitary",
    (0, 1): "MultiRZ PauliRot",
}
SHAPES = {name: shape for shape, names in _BY_SHAPE.items() for name in names.split()}
# Marks on gates that came out of another operation. Their angles do not train.
FIXED = "Fixed"  # of a template without parameters
TIED = "Tied"  # of a template whose parameters are not simply its gates' angles
PART = "Part"  # of an operation that has no name here
_WRAPPED = re.compile(  # wrapper, its setting, and the name inside
    rf"(Adjoint|{FIXED}|{TIED}|{PART}|C(?=\[[01]+\])|Pow(?=\[-?\d+(?:\.\d+)?\]))"
    r"(?:\[([-.\d]+)\])?\((.+)\)"
)


class Gate(NamedTuple):
    """A gate on some wires, controls first, with no ``angle``, one in radians, or a tuple of them.

    A ``QubitUnitary`` holds its matrix there: each entry's real and imaginary parts, row by row.
    """

    name: str
    wires: tuple[int, ...]
    angle: Any = None

    @property
    def parameters(self) -> tuple[Any, ...]:
        if self.angle is None:
            return ()
        return tuple(self.angle) if isinstance(self.angle, tuple | list) else (self.angle,)

    @property
    def angles(self) -> tuple[float, ...]:
        """The parameters that its author could train."""
        held = self.name.startswith((FIXED, TIED, PART)) or "QubitUnitary" in self.name
        return () if held else self.parameters

    def taking(self, angles: Iterator[Any]) -> Gate:
        """Return this gate with the next of some angles."""
        taken = tuple(next(angles) for _ in self.angles)
        return self._replace(angle=_packed(taken)) if taken else self

    def inverse(self) -> Gate:
        if self.name in BASIC:
            return self.taking(-angle for angle in self.angles)
        if (found := _WRAPPED.fullmatch(self.name)) and found[1] in (FIXED, TIED, PART):
            return _marked(found[1], self._replace(name=found[3]).inverse())
        undone = found and found[1] == "Adjoint" and found[3]
        return self._replace(name=undone or f"Adjoint({self.name})")


def checked(gate: Gate, n_qubits: int) -> Gate:
    """Return a gate in plain numbers, or refuse it."""
    name, wires, parameters, controls = gate.name, gate.wires, gate.parameters, 0
    inner = name
    while found := _WRAPPED.fullmatch(inner):
        inner, controls = found[3], controls + (len(found[2]) if found[1] == "C" else 0)
    base, _, setting = inner.removesuffix("]").partition("[")
    pattern = {"PauliRot": "[IXYZ]+", "MultiControlledX": "[01]+"}.get(base, "")
    if base not in SHAPES or not re.fullmatch(pattern, setting):
        raise ValueError(f"unknown gate {name!r}: use a name of PennyLane's, such as RX or CNOT")
    width, count = SHAPES[base]
    if setting:
        width = len(setting) + (base == "MultiControlledX")
    width = controls + (width or max(1, len(wires) - controls))
    if not len(wires) == len(set(wires) & set(range(n_qubits))) == width:
        raise ValueError(
            f"{name} needs {width} distinct wire(s) from 0 to {n_qubits - 1}, not {list(wires)}"
        )
    wires = tuple(map(int, wires))
    count = 2 * 4 ** (width - controls) if base == "QubitUnitary" else count
    if count and (len(parameters) != count or not all(map(math.isfinite, parameters))):
        raise ValueError(f"{name} needs {count} finite angle(s), not {gate.angle}")
    return Gate(name, wires, _packed(tuple(map(float, parameters[:count]))))


def operation(gate: Gate) -> Any:
    """Return the PennyLane operation."""
    import numpy as np
    import pennylane as qml

    name, wires, angle = gate
    if found := _WRAPPED.fullmatch(name):
        wrapper, setting, inner = found.groups()
        if wrapper == "C":
            base = operation(Gate(inner, wires[len(setting) :], angle))
            return qml.ctrl(base, wires[: len(setting)], list(map(int, setting)))
        base = operation(Gate(inner, wires, angle))
        if wrapper == "Pow":
            return qml.pow(base, float(setting) if "." in setting else int(setting))
        return qml.adjoint(base) if wrapper == "Adjoint" else base
    name, _, setting = name.removesuffix("]").partition("[")
    if name == "QubitUnitary":
        return qml.QubitUnitary(np.array(angle).view(complex).reshape(2 ** len(wires), -1), wires)
    if name == "MultiControlledX":
        return qml.MultiControlledX(wires, list(map(int, setting)))
    return getattr(qml, name)(*gate.parameters, *([setting] if setting else []), wires=wires)


def kept(op: Any) -> list[Gate]:
    """Return an operation as one gate, or a template as its gates, as PennyLane's noise sees it."""
    import numpy as np
    import pennylane as qml

    not_unitary = qml.operation.Channel, qml.operation.StatePrepBase
    if not isinstance(op, qml.operation.Operator) or isinstance(op, not_unitary):
        raise ValueError(f"{op!r} is not a unitary PennyLane operation")
    if op.batch_size is not None:
        raise ValueError(f"{op.name} has a batch of parameters; give it one value")
    if op.name == "GlobalPhase" or not op.wires:
        return []
    if gate := _named(op):
        return [gate]

    def parts(op: Any) -> list[Gate]:
        return [gate for part in decomposition(op) for gate in kept(part)]

    template = op.base if isinstance(op, qml.ops.Adjoint) else op
    if not hasattr(qml.templates, template.name):
        return [_marked(PART, gate) for gate in parts(op)]
    # Is each parameter the angle of exactly one gate?
    rng = np.random.default_rng(0)
    values = [rng.random(np.shape(parameter)) for parameter in op.data]
    try:
        trial = parts(qml.ops.functions.bind_new_parameters(op, values))
        angles = sorted(angle for gate in trial for angle in gate.angles)
    except ValueError:
        angles = None
    if angles == sorted(value for array in values for value in array.flat):
        return parts(op)
    return [_marked(TIED if values else FIXED, gate) for gate in parts(op)]


def basic(op: Any) -> list[Gate]:
    """Decompose an operation into RX, RY, RZ and CNOT, up to a global phase."""
    if op.name in BASIC:
        return [Gate(op.name, tuple(op.wires), *map(float, op.parameters))]
    if op.name in ("GlobalPhase", "Identity", "Barrier"):
        return []
    return [gate for part in decomposition(op) for gate in basic(part)]


def decomposition(op: Any) -> list[Any]:
    import pennylane as qml

    with qml.QueuingManager.stop_recording():
        # PennyLane decomposes a QubitUnitary without checking that it is one.
        if op.has_decomposition and not isinstance(op, qml.QubitUnitary):
            return list(op.decomposition())
        return list(qml.QubitUnitary.compute_decomposition(unitary(op), op.wires))


def unitary(op: Any) -> Any:
    import numpy as np

    if op.has_matrix:
        matrix = np.asarray(op.matrix(), dtype=complex)
        if np.allclose(matrix @ matrix.conj().T, np.eye(len(matrix)), atol=1e-6):
            return matrix
    raise ValueError(f"{op.name} is not a unitary PennyLane operation")


def _named(op: Any) -> Gate | None:
    import pennylane as qml

    name, wires = op.name, tuple(op.wires)
    values = "".join(str(int(value)) for value in getattr(op, "control_values", ()))
    if name in SHAPES and type(op) is getattr(qml, name):
        if name == "QubitUnitary":
            return Gate(name, wires, tuple(unitary(op).ravel().view(float).tolist()))
        setting = values if name == "MultiControlledX" else op.hyperparameters.get("pauli_word")
        angle = _packed(tuple(float(qml.math.toarray(p)) for p in op.data))
        return Gate(f"{name}[{setting}]" if setting else name, wires, angle)
    if isinstance(op, qml.ops.Controlled):
        wrapper = f"C[{values}]"
    elif isinstance(op, qml.ops.Adjoint | qml.ops.Pow):
        wrapper = "Adjoint" if isinstance(op, qml.ops.Adjoint) else f"Pow[{op.z}]"
    else:
        return None
    base = _named(op.base)
    if base is None or not _WRAPPED.fullmatch(name := f"{wrapper}({base.name})"):
        return None
    return Gate(name, wires, base.angle)


def _marked(mark: str, gate: Gate) -> Gate:
    if gate.name.startswith((PART, mark)) or (mark != PART and gate.angle is None):
        return gate
    return gate._replace(name=f"{mark}({gate.name})")


def _packed(parameters: tuple[Any, ...]) -> Any:
    return parameters[0] if len(parameters) == 1 else parameters or None
