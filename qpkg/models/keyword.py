"""Keyword spotters by name: an optional front end, a plus sign, and a back end.

Networks load when first built, so that a name can be checked without torch.
"""

from __future__ import annotations  # or signature() fails on names imported for types alone

import copy
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import qpkg
from qpkg import models, parts
from qpkg.quantum.circuit import Circuit

if TYPE_CHECKING:
    from torch import nn


def without_cnots(circuit: Circuit) -> Circuit:
    return Circuit(circuit.n_qubits, tuple(gate for gate in circuit.gates if gate.name != "CNOT"))


# Each takes the seed of its circuit, and the quantum layer to put that circuit in.
FRONT_ENDS: dict[str, Callable[[int, Callable[..., nn.Module]], nn.Module]] = {
    "conv": lambda seed, layer: models.Convolution(),
    "quanv": lambda seed, layer: layer(Circuit.random(4, seed=seed)),
    "quanv1": lambda seed, layer: layer(Circuit.random(1, seed=seed)),
    "quanv3": lambda seed, layer: layer(Circuit.random(9, seed=seed)),
    # The released code's "3×3": only the stride changes, so it reads four of nine values.
    "strided": lambda seed, layer: layer(Circuit.random(4, seed=seed), stride=3),
    "cosine": lambda seed, layer: layer(Circuit(4)),
    "unentangled": lambda seed, layer: layer(without_cnots(Circuit.random(4, seed=seed))),
    "frozen": lambda seed, layer: models.Convolution().requires_grad_(False),
    "trained": lambda seed, layer: layer(Circuit.random(4, seed=seed), trainable=True),
}
# Each takes the number of channels, of bands and of words.
BACK_ENDS: dict[str, Callable[[int, int, int], nn.Module]] = {
    "att": lambda *sizes: models.AttentionRNN(*sizes, unet=False),
    "uatt": lambda *sizes: models.AttentionRNN(*sizes, unet=True),
    "dscnn": lambda *sizes: models.ds_cnn(*sizes),
    "resnet": lambda *sizes: models.res8(*sizes),
    "bcresnet": lambda *sizes: models.bc_resnet(*sizes),
}


def check_model(name: str) -> tuple[str, str]:
    """Return the names of a model's front end and back end, or refuse a name that is neither."""
    front, _, back = name.rpartition("+")
    own = {part: parts.load(part) for part in (front, back) if parts.is_own(part)}
    if front not in ("", *FRONT_ENDS, *own) or not (back in BACK_ENDS or callable(own.get(back))):
        raise ValueError(
            f"unknown model {name!r}: expected BACK or FRONT+BACK. FRONT is a circuit's .json "
            f"file, module:callable, or one of {', '.join(FRONT_ENDS)}. BACK is "
            f"module:callable, or one of {', '.join(BACK_ENDS)}"
        )
    return front, back


def front_end(name: str, seed: int, *, wrap: bool = False) -> nn.Module:
    """Build a front end by its name. ``wrap`` lets unscaled spectrograms into a circuit."""
    from torch import nn

    if not parts.is_own(name):
        return FRONT_ENDS[name](seed, partial(qpkg.Quanv2d, wrap=wrap)) if name else nn.Identity()
    made: Any = parts.load(name)
    if not parts.is_quantum(made) and not isinstance(made, nn.Module):
        made = made(seed)
    made = parts.as_layer(made, wrap=wrap) if parts.is_quantum(made) else copy.deepcopy(made)
    if not isinstance(made, nn.Module):
        raise ValueError(f"{name}(seed) must return a torch module, not {type(made).__name__}")
    for layer in made.modules():
        if isinstance(layer, qpkg.Quanv2d):
            layer.wrap |= wrap
    return made


def keyword_spotter(
    name: str,
    *,
    n_words: int = 10,
    circuit_seed: int = 0,
    augment: bool = True,
    wrap: bool = False,
    shape: Sequence[int] = (1, 60, 126),
    front: Callable[[int], nn.Module] | None = None,
) -> nn.Sequential:
    """Build a model such as ``"quanv+uatt"``, with parts ``augment``, ``front`` and ``back``.

    It maps inputs of shape (N, *shape) to logits. ``circuit_seed`` draws the circuit, and torch's
    generator the weights. ``front``, a function of that seed, stands in for a named front end.
    """
    import torch
    from torch import nn

    front_name, back_name = check_model(name)
    # Front ends leave the generator alone, so that back ends with one seed start out the same.
    with torch.random.fork_rng(devices=[]):
        first = front(circuit_seed) if front else front_end(front_name, circuit_seed, wrap=wrap)
        with torch.no_grad():
            features = first.eval()(torch.zeros(2, *shape))
    if features.ndim != 4:
        found = tuple(features.shape)
        raise ValueError(f"{front_name} must give (N, channels, bands, frames), not {found}")
    if back_name in BACK_ENDS:
        back = BACK_ENDS[back_name](features.shape[1], features.shape[2], n_words)
    else:
        back = parts.load(back_name)(tuple(features.shape[1:]), n_words)
    if parts.is_own(front_name) or parts.is_own(back_name):
        _check_fit(back, back_name, features, n_words)
    distort = models.Augment() if augment else nn.Identity()
    return nn.Sequential(OrderedDict(augment=distort, front=first, back=back)).train()


def _check_fit(back: Any, name: str, features: Any, n_words: int) -> None:
    try:
        logits = back.eval()(features).detach()
    except (RuntimeError, AttributeError) as error:
        shape = tuple(features.shape[1:])
        raise ValueError(f"{name} gives no module that takes features {shape}: {error}") from error
    if logits.shape != (len(features), n_words):
        raise ValueError(f"{name} must give (N, n_words), not {tuple(logits.shape)}")
