"""Noise is really drawn, and a claimed ε holds for the bits that are released."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from qpkg.privacy.catalogue import CODES, FIXED, protector
from qpkg.privacy.protectors.base import Randomised
from qpkg.privacy.protectors.certified import Certified

PAIR = np.float32([[[[0, 0.3], [0.1, 0.7]]], [[[1, 0.123], [0.9, 0]]]])


class Brightness(torch.nn.Module):
    def forward(self, clips):
        return (5 * clips[:, 0, 0, 0]).long()


def make(name, seed=None):
    if name in CODES:
        layout = {"certified": (16, 1), "certified-open": (64, 3)}[name]
        return Certified(Brightness(), layout[0], epsilon=2, bits_each=layout[1], seed=seed)
    return protector(name, PAIR, seed=seed)


NOISY = [n for n in [*FIXED, *CODES] if isinstance(make(n), Randomised) and n != "one-qubit"]
BOUNDED = [name for name in NOISY if make(name).epsilon_per_clip((1, 2, 2))]


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("name", NOISY)
def test_noise_is_fresh_for_each_clip_and_each_call(name, seed):
    made, copies = make(name, seed), np.repeat(PAIR[1:] / 2, 400, axis=0)
    made.load_state_dict(make(name, 0).state_dict())  # one key, so that only the noise can differ
    first, second = made.release(copies), made.release(copies)
    assert len(np.unique(first, axis=0)) > 1 and not np.array_equal(first, second)


@pytest.mark.parametrize("name", ["one-shot", "depolarised"])
def test_each_patch_gets_shots_of_its_own(name):
    made = make(name)
    made.load_state_dict(make(name, 0).state_dict())
    released = made.release(np.full((1, 1, 100, 100), 0.5, np.float32))
    assert released.std(axis=(-2, -1)).max() > 0.5


@pytest.mark.parametrize("name", BOUNDED)
def test_no_released_bits_are_likelier_from_one_clip_than_epsilon_allows(name):
    made, count = make(name, 0), 100_000
    sides = [made.release(np.repeat(clip[None], count, axis=0)).reshape(count, -1) for clip in PAIR]
    epsilon = made.epsilon_per_clip((1, 2, 2))
    # Independent noise shares the budget among the values; a code or a shot spends it on them all.
    apart = name in ("dct", "noise")
    for place in np.array_split(range(sides[0].shape[1]), sides[0].shape[1] if apart else 1)[:24]:
        bits = np.concatenate([side[:, place] for side in sides]).view(np.uint32)
        outputs = np.unique(
            bits @ (1 + np.arange(len(place)) ** 7 * 1_000_003), return_inverse=True
        )[1]
        a, b = (np.bincount(half, minlength=outputs.max() + 1) for half in np.split(outputs, 2))
        assert (a[b == 0].sum() + b[a == 0].sum()) / count < 0.03
        odds = math.exp(epsilon * len(place) / sides[0].shape[1])
        assert stats.binom.sf(np.maximum(a, b) - 1, a + b, odds / (1 + odds)).min() > 1e-8


def test_one_step_changes_no_chance_by_more_than_it_should():
    from qpkg.privacy.protectors.laplace import EDGES, REACH, SCALE

    # The exact chances, out to three times the table's reach: a tail is the table again.
    near, tail = np.diff(EDGES.numpy())[REACH:] / 2**48, int(EDGES[0]) / 2**48
    assert np.array_equal(np.diff(EDGES.numpy()), np.diff(EDGES.numpy())[::-1])
    chances = np.concatenate([near * (2 * tail) ** turn for turn in range(3)])
    steps = -np.diff(np.log(chances))
    assert steps.min() > 0.9999 / SCALE and steps.max() <= 1 / SCALE


def test_the_sampler_draws_the_discrete_laplace_tails_and_all(rng):
    from qpkg.privacy.protectors.laplace import SCALE, draw

    noise = draw(2_000_000, lambda n: torch.from_numpy(rng.integers(2**16, size=n, dtype=np.int32)))
    edges = np.arange(-9 * SCALE, 9 * SCALE + 1)
    counts = np.bincount(np.searchsorted(edges, noise.numpy(), "right"))
    expected = np.diff(stats.laplace.cdf([-np.inf, *edges, np.inf], scale=SCALE))
    assert noise.equal(noise.round())
    assert stats.chisquare(counts, len(noise) * expected).pvalue > 1e-3


def test_the_processors_sampler_equals_the_one_for_gpus():
    from qpkg.privacy.protectors import laplace

    def sample(within_reach):
        generator = torch.Generator().manual_seed(0)

        def bits(count):
            return torch.randint(2**16, [count], generator=generator, dtype=torch.int32)

        return within_reach(bits(10**6), bits)

    ours, theirs = sample(laplace._within_reach_on_cpu), sample(laplace._within_reach)
    assert len(ours[1]) and all(a.equal(b) for a, b in zip(ours, theirs, strict=True))
