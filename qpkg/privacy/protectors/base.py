"""One interface for everything that stands between a recording and whoever receives it."""

import math
import os
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from qpkg.privacy.protectors import laplace

VALUES_AT_ONCE = 2**19


class Protector(nn.Module):
    """Maps clips (N, T, H, W) in [0, 1] to what is released, (N, T', C, H', W').

    A spectrogram is a clip of one frame. This base class releases the clip as it is.
    """

    lowest = 0.0  # released values lie mostly between this and 1

    def forward(self, clips: Tensor) -> Tensor:
        return clips.unsqueeze(2)

    def epsilon_per_clip(self, shape: Sequence[int]) -> float | None:
        """Return the bound on ε for any two clips of shape (T, H, W), or None for no guarantee."""
        return None

    @torch.no_grad()
    def release(self, clips: np.ndarray) -> np.ndarray:
        """Protect an array of any number of clips, on the CPU."""
        size, first = max(1, VALUES_AT_ONCE // clips[0].size), 0
        for batch in torch.from_numpy(np.require(clips, np.float32, ["C", "W"])).split(size):
            values = self.cpu()(batch).numpy()
            if not first:
                released = np.empty((len(clips), *values.shape[1:]), np.float32)
            released[first : first + size], first = values, first + size
        return released

    def shown(self, released: np.ndarray) -> np.ndarray:
        """Map released values onto [0, 1], clipping any beyond."""
        return ((released - self.lowest) / (1 - self.lowest)).clip(0, 1)


class Randomised(Protector):
    """Draws its noise from the system's entropy, or from ``seed`` for a repeatable experiment."""

    lowest = -1.0

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self.seed, self._rng = seed, np.random.default_rng(seed)

    def train(self, mode: bool = True) -> Randomised:
        # Start each epoch and each evaluation afresh, so that a resumed run equals an unbroken one.
        if self.seed is not None:
            self._rng = np.random.default_rng([self.seed, torch.initial_seed() if mode else 0])
        return super().train(mode)

    @property
    def rng(self) -> np.random.Generator:
        # New entropy each time, so that copies and forked workers never share their noise.
        return np.random.default_rng() if self.seed is None else self._rng

    def next_seed(self) -> int | None:
        return None if self.seed is None else int(self._rng.integers(2**63))

    def with_noise(self, steps: Tensor) -> Tensor:
        """Round to whole steps, and add Laplace noise of ``laplace.SCALE`` steps."""
        copy = steps.clone(memory_format=torch.contiguous_format)
        return laplace.noisy(copy, self._noise(steps.shape, steps.device))

    def _noise(self, shape: Sequence[int], device: torch.device) -> Tensor:
        return laplace.centred(math.prod(shape), partial(self._bits, device), device).view(*shape)

    def _bits(self, device: torch.device, count: int) -> Tensor:
        if self.seed is None:  # whoever sees much of the noise must not be able to predict the rest
            raw = np.frombuffer(os.urandom(2 * count), np.uint16)
        elif device.type == "cuda":
            generator = torch.Generator(device).manual_seed(int(self._rng.integers(2**63)))
            return torch.randint(2**16, [count], generator=generator, device=device).int()
        else:
            raw = self._rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count]
        return torch.from_numpy(raw.astype(np.int32)).to(device)
