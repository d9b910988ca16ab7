"""Laplace noise on the integers, so that a bound on ε holds for the very bits released.

A float plus float noise can land on values that its neighbour cannot reach, which no ε covers
(Mironov 2012). Here every integer can follow from every other: moving the input by one step
changes no output's probability by more than a factor of exp(1 / SCALE).
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from qpkg.quantum.jit import kernel

SCALE = 64  # steps of the grid in one scale of the noise
REACH = 4 * SCALE  # of the table; each tail is the same distribution again, further out
UNDECIDED = 2.0 * REACH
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
    """Return the noise that each 16 bits decide, or UNDECIDED where more bits are needed."""
    starts = torch.arange(2**16) << 32
    first, last = _value(starts), _value(starts + 2**32 - 1)
    return torch.where((first == last) & (-first <= REACH) & (first < REACH), first, UNDECIDED)


EDGES = _edges()
BY_FIRST_BITS = _by_first_bits()


def draw(count: int, bits: Bits) -> Tensor:
    """Return whole numbers k as float32, with chances proportional to exp(-|k + ½| / SCALE)."""
    first = bits(count)
    noise, tails = (_within_reach_on_cpu if first.is_cpu else _within_reach)(first, bits)
    if len(tails):
        ends = noise[tails]
        noise[tails] = ends + ends.sign() * ((draw(len(tails), bits) + 0.5).abs() - 0.5)
    return noise


def _within_reach(first: Tensor, bits: Bits) -> tuple[Tensor, Tensor]:
    """Return noise that stops where a tail begins, and the places where it does."""
    noise = BY_FIRST_BITS.to(first.device).index_select(0, first)
    undecided = (noise == UNDECIDED).nonzero()[:, 0]
    second, third = bits(2 * len(undecided)).long().view(2, len(undecided))
    found = _value(first[undecided].long() << 32 | second << 16 | third).float()
    noise[undecided] = found
    return noise, undecided[(found + 0.5).abs() > REACH]


def _within_reach_on_cpu(first: Tensor, bits: Bits) -> tuple[Tensor, Tensor]:
    noise, undecided = _look_up(first.numpy(), BY_FIRST_BITS.numpy())
    rest = bits(2 * len(undecided)).numpy()
    tails = _decide(first.numpy(), rest, EDGES.numpy(), undecided, noise)
    return torch.from_numpy(noise), torch.from_numpy(tails)


@kernel
def _look_up(first: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    noise, undecided = np.empty(len(first), np.float32), np.empty(len(first), np.int64)
    count = np.uint64(0)
    for place in range(len(first)):
        noise[place] = value = table[np.uint16(first[place])]
        undecided[count] = place  # without a branch, which would often be mispredicted
        count += np.uint64(value == UNDECIDED)
    return noise, undecided[:count]


@kernel
def _decide(
    first: np.ndarray, rest: np.ndarray, edges: np.ndarray, places: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    for n, place in enumerate(places):
        uniform = np.int64(first[place]) << 32 | np.int64(rest[n]) << 16 | rest[len(places) + n]
        noise[place] = np.searchsorted(edges, uniform, side="right") - REACH - 1
    return places[np.abs(noise[places] + 0.5) > REACH]


def centred(count: int, bits: Bits, device: torch.device) -> Tensor:
    """Return noise k + ½, which is exact, and symmetric about zero."""
    noise = torch.empty(count, dtype=torch.float32, device=device)
    for part in noise.split(AT_ONCE_ON_CPU if noise.is_cpu else 2**28):
        torch.add(draw(len(part), bits), 0.5, out=part)
    return noise


def noisy(steps: Tensor, noise: Tensor) -> Tensor:
    """Round float32 values to the grid and add noise, in place. Gradients ignore the rounding.

    Values that always lie from 0 to a whole number m cost an ε of m / SCALE each.
    """
    steps.detach().round_().add_(noise)
    return steps
