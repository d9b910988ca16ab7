"""Classical protectors, to compare the quantum ones with."""

import math
from collections.abc import Sequence

import scipy
import torch
from torch import Tensor

from qpkg.privacy.protectors.base import Protector, Randomised
from qpkg.privacy.protectors.laplace import SCALE
from qpkg.quantum.patches import check_range


class Shuffle(Randomised):
    """Each frame's pixels in a new random order. Whoever knows the orders has lost nothing."""

    lowest = 0.0

    def forward(self, clips: Tensor) -> Tensor:
        pixels = self.rng.permuted(clips.flatten(2).cpu().numpy(), axis=2)
        return torch.from_numpy(pixels).to(clips.device).view_as(clips).unsqueeze(2)


class Blur(Protector):
    """A Gaussian blur of ``sigma`` pixels, kept at every second pixel in 32 grey levels.

    Without those last two steps, a blur is a linear map that can be undone.
    """

    def __init__(self, sigma: float) -> None:
        super().__init__()
        self.sigma = sigma

    def forward(self, clips: Tensor) -> Tensor:
        blurred = scipy.ndimage.gaussian_filter(clips.cpu().numpy(), self.sigma, axes=(2, 3))
        return (torch.from_numpy(blurred[:, :, None, ::2, ::2]).to(clips.device) * 31).round() / 31


class AddedNoise(Randomised):
    """Laplace noise of some ``scale`` on each pixel, which costs an ε of 1 / scale a pixel."""

    lowest = 0.0

    def __init__(self, scale: float, *, seed: int | None = None) -> None:
        super().__init__(seed)
        self.scale = scale

    def forward(self, clips: Tensor) -> Tensor:
        check_range(clips, wrap=False)
        white = math.floor(SCALE / self.scale)  # in steps of the noise's grid
        return (self.with_noise(clips.float() * white) * (self.scale / SCALE)).unsqueeze(2)

    def epsilon_per_clip(self, shape: Sequence[int]) -> float | None:
        return math.prod(shape) / self.scale
