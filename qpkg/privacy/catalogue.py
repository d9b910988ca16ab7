"""Every protector by name."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from qpkg.models.reader import Reader
from qpkg.privacy.client import Remote
from qpkg.privacy.protectors.base import Protector
from qpkg.privacy.protectors.certified import Certified
from qpkg.privacy.protectors.classical import AddedNoise, Blur, Shuffle
from qpkg.privacy.protectors.codes import OpenCode, WordCode
from qpkg.privacy.protectors.dct import BlockDCT
from qpkg.privacy.protectors.own import Function
from qpkg.privacy.protectors.quantum import FreshKey, Measured, Quanvolution
from qpkg.quantum.circuit import Circuit

if TYPE_CHECKING:
    from qpkg.privacy.learners import Lessons

FIXED: dict[str, Callable[[Tensor, int | None], Protector]] = {
    "original": lambda sample, seed: Protector(),
    "quanv": lambda sample, seed: Quanvolution(Circuit.random(seed=seed)),
    "dct": lambda sample, seed: BlockDCT(sample, seed=seed),
    "dct-released": lambda sample, seed: BlockDCT(sample, epsilon=4, released=True, seed=seed),
    "one-shot": lambda sample, seed: Measured(Circuit.random(seed=seed), shots=1, seed=seed),
    "depolarised": lambda x, seed: Measured(Circuit.random(seed=seed), shots=1, p=0.5, seed=seed),
    "one-qubit": lambda sample, seed: Measured(Circuit.random(seed=seed), qubits=1, seed=seed),
    "fresh-key": lambda sample, seed: FreshKey(seed),
    "blur": lambda sample, seed: Blur(4),
    "noise": lambda sample, seed: AddedNoise(0.5, seed=seed),
    "shuffle": lambda sample, seed: Shuffle(seed),
}
# Each with its default ε.
CODES: dict[str, tuple[type[WordCode] | type[OpenCode], float]] = {
    "certified": (WordCode, 8.0),
    "certified-open": (OpenCode, 16.0),
}
LEARNED = (*CODES, "adversarial")


def check_name(name: str, *, epsilon: float | None = None) -> None:
    """Refuse a protector that cannot be made, before any work is done for it."""
    if ":" not in name and name not in (*FIXED, *LEARNED):
        raise ValueError(
            f"unknown protector {name!r}: give module:callable, a server's address, or one of "
            f"{', '.join([*FIXED, *LEARNED])}"
        )
    if epsilon is not None and name not in CODES:
        raise ValueError(f"epsilon can be chosen for {' and '.join(CODES)}, not for {name}")
    if epsilon is not None and not epsilon > 0:
        raise ValueError(f"epsilon must be positive, not {epsilon}")


def protector(
    name: str,
    sample: np.ndarray,
    *,
    seed: int | None = None,
    lessons: "Lessons | None" = None,
    epsilon: float | None = None,
) -> Protector:
    """Make a protector for clips like the training clips in ``sample``, shape (N, T, H, W).

    Without a seed, its key and its noise come from the system's entropy.
    """
    check_name(name, epsilon=epsilon)
    if ":" in name:
        return Remote(name) if name.startswith(("http://", "https://")) else Function(name)
    if name in FIXED:
        return FIXED[name](torch.from_numpy(np.require(sample, np.float32, ["C", "W"])), seed)
    if lessons is None:
        raise ValueError(f"{name} must first be trained on labelled clips, and none were given")
    if name in CODES:
        return _certified(name, CODES[name][0].trained(lessons), epsilon, seed)
    from qpkg.privacy.protectors.adversarial import (
        trained_circuit,  # this one imports the training loop
    )

    circuit = trained_circuit(Circuit.random(depth=4, seed=seed), lessons)
    return Measured(circuit, qubits=1, seed=seed)


def restored(
    name: str, state: Mapping[str, Tensor], shape: tuple[int, ...], epsilon: float | None
) -> Protector:
    """Make a protector again from its ``state_dict``, for clips of shape (T, H, W)."""
    made: Protector
    if name in CODES:
        reader = Reader((shape[0], 1, *shape[1:]), len(state["encoder.reader.classes.weight"]))
        made = _certified(name, CODES[name][0](reader), epsilon, None)
    else:
        made = protector("one-qubit" if name == "adversarial" else name, np.zeros((1, *shape)))
    made.load_state_dict(state)
    return made


def _certified(
    name: str, code: WordCode | OpenCode, epsilon: float | None, seed: int | None
) -> Certified:
    epsilon = epsilon or CODES[name][1]
    return Certified(code, code.codes, epsilon=epsilon, bits_each=code.bits_each, seed=seed)
