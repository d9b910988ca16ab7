"""Bounds on ε that are proved. Explained in ``notebooks/defences.ipynb``."""

import math

import scipy


def depolarised_epsilon(n_qubits: int, p: float, shots: int | None) -> float:
    """Return S·ln(1 + 2ⁿ(1 − p)/p): the ε of S shots of n qubits, whatever state they were in.

    Exact expectations (``shots=None``) and noiseless shots have no bound, which is infinity.

    Examples
    --------
    >>> depolarised_epsilon(1, 0.5, 1) == math.log(3)  # a bit that is flipped one time in four
    True
    """
    if shots is None or p == 0:
        return math.inf
    return shots * math.log(1 + 2**n_qubits * (1 - p) / p)


def depolarising_for(epsilon: float, n_qubits: float, shots: int = 1) -> float:
    """Return the least p at which :func:`depolarised_epsilon` is ``epsilon``."""
    if not epsilon > 0:
        raise ValueError(f"epsilon must be positive, not {epsilon}")
    each = epsilon / shots
    return float(scipy.special.expit(n_qubits * math.log(2) - each - math.log(-math.expm1(-each))))
