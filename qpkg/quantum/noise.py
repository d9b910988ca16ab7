"""What stands between the ideal circuit and a real one."""

from dataclasses import dataclass
from typing import Any

# The physical qubits that carry wires 0, 1, ...: the first 1, 4 and 9 are each connected.
IBM_LAYOUTS = {"vigo": (0, 1, 2, 3), "melbourne": (0, 1, 2, 3, 4, 10, 11, 12, 13)}


@dataclass(frozen=True)
class Noise:
    """A noise model for :func:`quanvolve`; make one with a class method.

    Explained in ``notebooks/noise.ipynb``.
    """

    p: float = 0.0
    ibm_name: str | None = None
    device: Any = None
    device_shots: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.p <= 1:
            raise ValueError(f"p is a probability, so it must lie in [0, 1], not {self.p}")
        if self.ibm_name not in (None, *IBM_LAYOUTS):
            raise ValueError(f"unknown device {self.ibm_name!r}: choose {' or '.join(IBM_LAYOUTS)}")

    @classmethod
    def depolarizing(cls, p: float) -> Noise:
        """Replace the whole final state by the maximally mixed one with probability ``p``."""
        return cls(p=float(p))

    @classmethod
    def ibm(cls, name: str) -> Noise:
        """Take the recorded gate, relaxation and readout errors of an IBM device.

        "vigo" has 5 qubits and "melbourne" 15. Both ship with Qiskit, so no account is needed.
        """
        return cls(ibm_name=name.lower())

    @classmethod
    def pennylane(cls, device: Any, *, shots: int | None = None) -> Noise:
        """Behave as a PennyLane device does, measured once a circuit by 3ⁿ runs of ``shots``."""
        return cls(device=device, device_shots=shots)
