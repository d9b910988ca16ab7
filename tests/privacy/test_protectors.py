import numpy as np
import pytest
import torch
from scipy import fft

from qpkg.privacy.catalogue import FIXED, protector
from qpkg.privacy.protectors.dct import BlockDCT


@pytest.fixture
def clips(rng):
    return torch.from_numpy(rng.random((4, 3, 10, 12), np.float32))


def test_frequencies_are_the_dct_of_each_enlarged_block(clips):
    frame = 255 * clips[:1, :1].double()
    large = torch.nn.functional.interpolate(
        frame, scale_factor=8, mode="bilinear", align_corners=True
    )
    blocks = (large.numpy() - 128).reshape(10, 8, 12, 8).transpose(1, 3, 0, 2)
    expected = fft.dctn(blocks, axes=(0, 1), norm="ortho").reshape(64, 10, 12)[1:]
    np.testing.assert_allclose(BlockDCT(clips).frequencies(clips[0, 0]), expected, atol=1e-3)


def test_a_learned_budget_is_never_overspent_and_the_release_is_on_its_grid(clips):
    faint, extremes = 0.5 + 0.01 * (clips - 0.5), torch.stack([clips[0], 1 - clips[0]])
    baseline = BlockDCT(faint, epsilon=0.5, seed=0)
    baseline.shares.data.normal_(0, 0.03)
    budgets = baseline.budgets().detach()
    first, second = (baseline.eval()(clip[None]).detach() for clip in extremes)  # the same noise
    draws = baseline(extremes[:1].expand(400, -1, -1, -1)).detach()
    scales = draws.flatten(0, 1).sub(draws.mean(0).repeat(400, 1, 1, 1)).abs().mean(0)
    spent = ((first - second).abs().amax((0, 1)) / scales / budgets)[budgets > 0]
    assert spent.median() == pytest.approx(1, abs=0.02) and spent.max() < 1.15
    assert 0.98 < 3 * budgets.sum() / baseline.epsilon_per_clip((3, 10, 12)) <= 1


def test_the_budget_starts_equal_and_can_be_learned(clips):
    baseline = BlockDCT(clips)
    torch.testing.assert_close(baseline.budgets(), torch.full((63, 10, 12), 0.5))
    baseline(clips)[:, :, 0].square().sum().backward()
    assert baseline.shares.grad.abs().sum() > 0


def test_the_released_setting_adds_almost_no_noise(clips):
    released, calibrated = protector("dct-released", clips), protector("dct", clips)
    for made, (low, high) in (released, (0.99, 1)), (calibrated, (-0.2, 0.2)):
        first, second = (made(clips)[:, :, 0].detach().ravel() for _ in range(2))
        assert low < np.corrcoef(first, second)[0, 1] <= high


@pytest.mark.parametrize("name", FIXED)
def test_only_a_seed_makes_a_protector_predictable(name, clips):
    def release(seed):
        torch.manual_seed(0)
        made = protector(name, clips, seed=seed)
        return made.state_dict().get("layer.angles", made(clips))

    assert release(1).equal(release(1))
    assert release(None).equal(release(None)) == (name in ("original", "blur"))
    bounded = protector(name, clips).epsilon_per_clip((3, 10, 12)) is not None
    assert bounded == (name in ("dct", "depolarised", "noise"))
