"""Every protector by name. Each loads when first made, so that checking a name needs no torch."""

from __future__ import annotations  # or signature() fails on names imported for types alone

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from qpkg import models, parts, privacy
from qpkg.privacy import protectors as kinds
from qpkg.quantum.circuit import Circuit

if TYPE_CHECKING:
    from torch import Tensor

    from qpkg.privacy.learners import Lessons
    from qpkg.privacy.protectors import Certified, OpenCode, Protector, WordCode


def _measured(seed: int | None, **options: Any) -> Protector:
    return kinds.Measured(Circuit.random(seed=seed), seed=seed, **options)


FIXED: dict[str, Callable[[Tensor, int | None], Protector]] = {
    "original": lambda sample, seed: kinds.Protector(),
    "quanv": lambda sample, seed: kinds.Quanvolution(Circuit.random(seed=seed)),
    "dct": lambda sample, seed: kinds.BlockDCT(sample, seed=seed),
    "dct-released": lambda x, seed: kinds.BlockDCT(x, epsilon=4, released=True, seed=seed),
    "one-shot": lambda sample, seed: _measured(seed, shots=1),
    "depolarised": lambda sample, seed: _measured(seed, shots=1, p=0.5),
    "one-qubit": lambda sample, seed: _measured(seed, qubits=1),
    "fresh-key": lambda sample, seed: kinds.FreshKey(seed),
    "blur": lambda sample, seed: kinds.Blur(4),
    "noise": lambda sample, seed: kinds.AddedNoise(0.5, seed=seed),
    "shuffle": lambda sample, seed: kinds.Shuffle(seed),
}
# Each with its encoder and its default ε.
CODES = {"certified": ("WordCode", 8.0), "certified-open": ("OpenCode", 16.0)}
LEARNED = (*CODES, "adversarial")


def check_name(name: str, *, epsilon: float | None = None) -> None:
    """Refuse a protector that cannot be made, before any work is done for it."""
    if parts.is_own(name):
        parts.load(name)
    elif not parts.is_server(name) and name not in (*FIXED, *LEARNED):
        raise ValueError(
            f"unknown protector {name!r}: give a circuit's .json file, module:callable, a server's "
            f"address, or one of {', '.join([*FIXED, *LEARNED])}"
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
    lessons: Lessons | None = None,
    epsilon: float | None = None,
) -> Protector:
    """Make a protector for clips like the training clips in ``sample``, shape (N, T, H, W).

    Without a seed, its key and its noise come from the system's entropy.
    """
    import torch

    check_name(name, epsilon=epsilon)
    if parts.is_server(name):
        return privacy.Remote(name)
    if parts.is_own(name):
        return kinds.own_protector(name)
    if name in FIXED:
        return FIXED[name](torch.from_numpy(np.require(sample, np.float32, ["C", "W"])), seed)
    if lessons is None:
        raise ValueError(f"{name} must first be trained on labelled clips, and none were given")
    if name in CODES:
        return _certified(name, getattr(kinds, CODES[name][0]).trained(lessons), epsilon, seed)
    circuit = kinds.trained_circuit(Circuit.random(depth=4, seed=seed), lessons)
    return kinds.Measured(circuit, qubits=1, seed=seed)


def restored(
    name: str, state: Mapping[str, Tensor], shape: tuple[int, ...], epsilon: float | None
) -> Protector:
    """Make a protector again from its ``state_dict``, for clips of shape (T, H, W)."""
    made: Protector
    if name in CODES:
        reader = models.Reader(
            (shape[0], 1, *shape[1:]), len(state["encoder.reader.classes.weight"])
        )
        other = {"other": "encoder.threshold" in state} if name == "certified" else {}
        made = _certified(name, getattr(kinds, CODES[name][0])(reader, **other), epsilon, None)
    else:
        made = protector("one-qubit" if name == "adversarial" else name, np.zeros((1, *shape)))
    made.load_state_dict(state)
    return made


def _certified(
    name: str, code: WordCode | OpenCode, epsilon: float | None, seed: int | None
) -> Certified:
    epsilon = epsilon or CODES[name][1]
    return kinds.Certified(code, code.codes, epsilon=epsilon, bits_each=code.bits_each, seed=seed)
