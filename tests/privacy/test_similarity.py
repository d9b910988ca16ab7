from itertools import combinations

import numpy as np
import pytest
from skimage import metrics

from qpkg import iisr
from qpkg.data.faces import photograph
from qpkg.privacy.metrics.ssim import ssim


def double_loop(clips):
    within, between = [], []
    for a, b in combinations(np.ndindex(clips.shape[:2]), 2):
        x, y = clips[a].astype(float), clips[b].astype(float)
        (within if a[0] == b[0] else between).append(
            [
                metrics.mean_squared_error(x, y) ** -0.5,
                metrics.peak_signal_noise_ratio(x, y, data_range=1),
                metrics.structural_similarity(
                    x, y, data_range=1, channel_axis=0 if x.ndim == 3 else None
                ),
            ]
        )
    return np.mean(between, axis=0) / np.mean(within, axis=0)


def talking(rng, shape):
    people = rng.random((shape[0], 1, *shape[2:]))
    return np.float32(0.5 * photograph(40)[: shape[-2], : shape[-1]] + 0.4 * people) + np.float32(
        0.02 * rng.random(shape)
    )


@pytest.mark.parametrize("shape", [(2, 2, 7, 7), (4, 5, 21, 33), (3, 3, 4, 12, 9)])
@pytest.mark.parametrize("block", [4, 1024])
def test_iisr_agrees_with_a_scikit_image_double_loop(shape, block, rng, monkeypatch):
    monkeypatch.setattr("qpkg.privacy.metrics.iisr.BLOCK_FRAMES", block)
    clips = talking(rng, shape)
    for result in iisr(clips), iisr(255 * clips, data_range=255):
        assert [result.rmse, result.psnr, result.ssim] == pytest.approx(
            double_loop(clips), abs=1e-4
        )


def test_the_interval_is_the_jackknife_over_clips(rng):
    clips = talking(rng, (5, 3, 12, 12))
    without = [iisr(np.delete(clips, n, axis=0)).ssim for n in range(5)]
    low, high = iisr(clips).intervals["ssim"]
    assert (high - low) / 2 == pytest.approx(1.96 * np.sqrt(4 * np.var(without)), rel=1e-3)


def test_identical_frames_are_counted_and_leave_the_result_finite(rng):
    clips = talking(rng, (3, 3, 12, 12))
    clips[0, 1] = clips[0, 0]
    result = iisr(clips)
    assert result.identical_pairs == 1 and 0 < result.rmse < 1 and 0 < result.psnr < 1


@pytest.mark.parametrize(
    ("clips", "message"),
    [
        (np.zeros((1, 3, 8, 8)), "two clips"),
        (np.zeros((2, 2, 8, 8)), "identical"),
        (np.full((2, 2, 8, 8), np.nan), "NaN"),
        (np.linspace(-1, 1, 256).reshape(2, 2, 8, 8), "rescale"),
        (np.linspace(0, 1, 64).reshape(2, 2, 4, 4), "7"),
    ],
)
def test_bad_clips_are_refused(clips, message):
    with pytest.raises(ValueError, match=message):
        iisr(clips)


def test_ssim_is_that_of_scikit_image(rng):
    a, b = talking(rng, (2, 3, 30, 17))
    expected = [metrics.structural_similarity(*p, data_range=1) for p in zip(a, b, strict=True)]
    np.testing.assert_allclose(ssim(a, b), expected, atol=1e-5)
