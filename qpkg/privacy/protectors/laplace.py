"""Laplace noise on the integers, so that a bound on ε holds for the very bits released.

A float plus float noise can land on values that its neighbour cannot reach, which no ε covers
(Mironov 2012). Here every integer can follow from every other: moving the input by one step
changes no output's probability by more than a factor of exp(1 / SCALE).
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

SCALE = 64  # steps of the grid in one scale of the noise
REACH = 4 * SCALE  # of the table; each tail is the same distribution again, further out
AT_ONCE_ON_CPU = 2**18
Bits = Callable[[int], Tensor]  # that many uniform numbers below 2¹⁶, as int32


def _edges() -> Tensor:
    """Return the chance that the noise is below -REACH, ..., REACH, in units of 2⁻⁴⁸."""
    steps = np.arange(-REACH, REACH + 1)
    # A hair wider than promised, which pays for rounding these to whole numbers.
    beyond = np.rint(2**47 * np.exp(-np.abs(steps) / (SCALE * (1 + 1e-6)))).astype(np.int64)
    return torch.from_numpy(np.where(steps <= 0, beyond, 2**48 - beyond))


def _value(uniform: Tensor) -> Tensor:
    return torch.searchsorted(EDGES.to(uniform.device), uniform, right=True) - REACH - 1


def _by_first_bits() -> Tensor:
    """Return the noise that each 16 bits decide, or NaN where more bits are needed."""
    starts = torch.arange(2**16) << 32
    first, last = _value(starts), _value(starts + 2**32 - 1)
    return torch.where((first == last) & (-first <= REACH) & (first < REACH), first, torch.nan)


EDGES = _edges()
BY_FIRST_BITS = _by_first_bits()


def _looked_up(first: Tensor) -> tuple[Tensor, Tensor]:
    """Return the noise that the first bits decide, and the places where they do not."""
    if first.is_cpu:  # where NumPy is several times as fast
        values = BY_FIRST_BITS.numpy().take(first.numpy())
        return torch.from_numpy(values), torch.from_numpy(np.flatnonzero(np.isnan(values)))
    noise = BY_FIRST_BITS.to(first.device).index_select(0, first)
    return noise, noise.isnan().nonzero()[:, 0]


def draw(count: int, bits: Bits) -> Tensor:
    """Return whole numbers k as float32, with chances proportional to exp(-|k + ½| / SCALE)."""
    first = bits(count)
    noise, undecided = _looked_up(first)
    if len(undecided):
        second, third = bits(2 * len(undecided)).long().view(2, -1)
        found = _value(first[undecided].long() << 32 | second << 16 | third) + 0.5
        tails = (found.abs() > REACH).nonzero()[:, 0]
        found[tails] += found[tails].sign() * ((draw(len(tails), bits) + 0.5).abs() - 0.5)
        noise[undecided] = found - 0.5
    return noise


def centred(count: int, bits: Bits, device: torch.device) -> Tensor:
    """Return noise k + ½, which is exact, and symmetric about zero."""
    noise = torch.empty(count, dtype=torch.float32, device=device)
    for part in noise.split(AT_ONCE_ON_CPU if noise.is_cpu else 2**28):
        torch.add(draw(len(part), bits), 0.5, out=part)
    return noise


def noisy(steps: Tensor, noise: Tensor) -> Tensor:
    """Round float32 values to the grid, and add noise. Gradients pass as if nothing was rounded.

    Values that always lie from 0 to a whole number m cost an ε of m / SCALE each.
    """
    released = steps.clone(memory_format=torch.contiguous_format)
    released.detach().round_().add_(noise)
    return released
