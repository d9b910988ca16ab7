"""Protection with a guarantee: squeeze a clip into a short code, and sometimes release another."""

import math
import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qpkg.privacy.accounting import depolarising_for
from qpkg.privacy.protectors.base import Randomised
from qpkg.quantum.patches import check_range


class Certified(Randomised):
    """Depolarise the basis state that an encoder picks, and measure it, within ``epsilon`` a clip.

    ``encoder`` maps clips to whole numbers below ``codes``, which is 2ⁿ for n qubits. A shot gives
    the code or, with probability p, a uniform one: exactly what measuring that state gives. For
    other ``codes`` this is classical randomised response. Each shot is released as digits of
    ``bits_each`` bits, scaled into [-1, 1]: shape (N, 1, digits, 1, shots).
    """

    def __init__(
        self,
        encoder: nn.Module,
        codes: int,
        *,
        epsilon: float = 8.0,
        shots: int = 1,
        bits_each: int = 1,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        self.encoder, self.codes, self.epsilon = encoder.eval(), codes, epsilon
        self.shots, self.bits_each = shots, bits_each
        self.p = depolarising_for(epsilon, math.log2(codes), shots)
        if self.p == 0 and epsilon < math.inf:
            raise ValueError(f"an epsilon of {epsilon} asks for no noise at all: say inf")

    @torch.no_grad()
    def forward(self, clips: Tensor) -> Tensor:
        check_range(clips, wrap=False)
        rng = random.SystemRandom() if self.seed is None else random.Random(self.next_seed())
        chosen = self.encoder.eval()(clips).long().view(len(clips)) % self.codes
        codes = chosen.repeat_interleave(self.shots).tolist()
        seen = [rng.randrange(self.codes) if rng.random() < self.p else code for code in codes]
        places = torch.arange(0, (self.codes - 1).bit_length(), self.bits_each)[:, None, None]
        top = 2**self.bits_each - 1
        digits = torch.tensor(seen).view(-1, 1, 1, 1, self.shots) >> places & top
        return (1 - 2 * digits / top).to(clips.device)

    def epsilon_per_clip(self, shape: Sequence[int]) -> float | None:
        return None if math.isinf(self.epsilon) else float(self.epsilon)
