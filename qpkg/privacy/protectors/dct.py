"""The frequency-domain baseline of Wang 2023."""

import math
from collections.abc import Sequence

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from qpkg.privacy.protectors.base import Randomised
from qpkg.privacy.protectors.laplace import SCALE, noisy
from qpkg.quantum.patches import check_range

CACHED_VALUES = 2**20  # so many stay in a processor's cache from one operation to the next


class BlockDCT(Randomised):
    """The baseline of Ji et al. 2022: 63 frequencies for each pixel, with Laplace noise.

    Each frame is enlarged eightfold and cut into 8×8 blocks, whose DCT is kept without its mean.
    The budget, ``epsilon`` an element on average, is shared out by a softmax that is trained with
    the recogniser. Each frequency is clipped to the range that holds 98% of it in ``sample``, and
    that range sets the noise. With ``released``, nothing is clipped and the range is taken to be
    one grey level, as in the published code; that has no guarantee.
    """

    low: Tensor
    high: Tensor
    down: Tensor
    across: Tensor
    BUDGET_RATE = 30  # the budget learns this much faster than the weights, as in that code

    def __init__(
        self,
        sample: Tensor,
        *,
        epsilon: float = 0.5,
        released: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        if not 0 < epsilon < math.inf:
            raise ValueError(f"epsilon must be positive and finite, not {epsilon}")
        self.epsilon, self.released = epsilon, released
        height, width = sample.shape[-2:]
        self.register_buffer("down", _block_basis(height), persistent=False)
        self.register_buffer("across", _block_basis(width), persistent=False)
        frames = sample.flatten(0, 1)
        some = frames[:: 1 + frames.numel() // 2**18]
        values = self.frequencies(some).transpose(0, 1).flatten(1).numpy()
        low, high = np.quantile(values, [0.01, 0.99], axis=1).astype(np.float32)[..., None, None]
        self.register_buffer("low", torch.from_numpy(low))
        self.register_buffer("high", torch.from_numpy(np.maximum(high, low + 1e-3)))
        self.shares = nn.Parameter(torch.zeros(63 * height * width))

    def frequencies(self, frames: Tensor) -> Tensor:
        """Map frames (..., H, W) to their coefficients in grey levels, (..., 63, H, W)."""
        rows = self.down @ (255 * frames).unsqueeze(-3)
        blocks = (rows @ self.across.flatten(0, 1).T).unflatten(-1, (8, -1)).transpose(-2, -3)
        return blocks.flatten(-4, -3)[..., 1:, :, :]

    def budgets(self) -> Tensor:
        """Return each element's ε, shape (63, H, W): its share, rounded down to whole steps."""
        shares = (self.BUDGET_RATE * self.shares.cpu().double()).softmax(dim=0)
        steps = SCALE * self.epsilon * len(shares) * shares
        whole = (steps.detach() + 1e-10).floor() + (steps - steps.detach())
        return (whole / SCALE).float().to(self.shares.device).view(63, self.down.shape[1], -1)

    def forward(self, clips: Tensor) -> Tensor:
        check_range(clips.detach(), wrap=False)
        with torch.autocast(clips.device.type, enabled=False):
            radius = (self.high - self.low) / 2
            signal = self.budgets() * (radius if self.released else 0.5)
            middle = SCALE * signal  # in steps of the noise's grid
            # Dividing by the total spread afterwards costs no privacy, and keeps an element with
            # almost no budget from swamping the recogniser.
            spread = SCALE * (signal.square() + 2).sqrt()
            offset, factor = -middle / spread, 1 / spread

            def protect(some: Tensor, noise: Tensor) -> Tensor:
                values = (self.frequencies(some.float()) - self.low).div_(radius)
                if not self.released:
                    values.clamp_(0, 2)
                return torch.addcmul(offset, noisy(values * middle, noise), factor)

            noise = self._noise((*clips.shape[:-2], *signal.shape), clips.device)
            size = max(1, CACHED_VALUES // noise.shape[1:].numel()) if clips.is_cpu else len(clips)
            return torch.cat([*map(protect, clips.split(size), noise.split(size), strict=True)])

    def epsilon_per_clip(self, shape: Sequence[int]) -> float | None:
        return None if self.released else self.epsilon * 63 * math.prod(shape)


def _block_basis(size: int) -> Tensor:
    """Return the matrices (8, size, size) that enlarge one axis and take each block's DCT."""
    identity = torch.eye(size, dtype=torch.float64)[None]
    enlarged = nn.functional.interpolate(
        identity, scale_factor=8, mode="linear", align_corners=True
    )
    blocks = scipy.fft.dct(enlarged.view(size, size, 8).numpy(), norm="ortho")
    return torch.from_numpy(blocks).permute(2, 1, 0).float().contiguous()
