"""A user's own circuit or function as a protector."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qpkg import parts
from qpkg.privacy.protectors.base import Protector
from qpkg.privacy.protectors.quantum import Quanvolution
from qpkg.quantum.module import Quanv2d


def own_protector(name: str) -> Protector:
    """Load a circuit's file, or ``module:name`` of a circuit, a layer or a function of one clip."""
    found = parts.load(name)
    if parts.is_quantum(found) or isinstance(found, Quanv2d):
        return Quanvolution(parts.as_layer(found) if parts.is_quantum(found) else found)
    if not callable(found):
        raise ValueError(f"{name} is a {type(found).__name__}, not a function of one clip")
    return Function(name, found)


class Function(Protector):
    """Calls ``module:callable`` on each clip: a spectrogram (H, W), or frames (T, H, W).

    It may return an array of any one shape, and claim an ``epsilon_per_clip`` as an attribute.
    """

    def __init__(self, name: str, function: Callable[[np.ndarray], Any]) -> None:
        super().__init__()
        self.name, self.function = name, function
        self.shape: tuple[int, ...] = ()

    def forward(self, clips: Tensor) -> Tensor:
        video = clips.shape[1] > 1
        values = np.stack([self._call(x if video else x[0]) for x in clips.cpu().numpy()])
        new_axes = {1: (1, 3, 4), 2: (1, 2), 3: (2,) if video else (1,), 4: ()}[values.ndim - 1]
        return torch.from_numpy(np.expand_dims(values, new_axes)).to(clips.device)

    def _call(self, clip: np.ndarray) -> np.ndarray:
        values = np.array(self.function(clip.copy()), np.float32, ndmin=1)
        if not values.size or values.ndim > 4 or not np.isfinite(values).all():
            raise ValueError(f"{self.name} must return finite numbers, with at most four axes")
        self.shape = self.shape or values.shape
        if values.shape != self.shape:
            raise ValueError(f"{self.name} returned shape {self.shape} and then {values.shape}")
        return values

    def epsilon_per_clip(self, shape: Sequence[int]) -> float | None:
        claim = getattr(self.function, "epsilon_per_clip", None)
        if claim is not None and not float(claim) >= 0:
            raise ValueError(f"{self.name} claims an epsilon_per_clip of {claim}")
        return None if claim is None or math.isinf(claim) else float(claim)
