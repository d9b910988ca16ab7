import numpy as np
import pytest
import torch
from torch import nn

from qpkg.data.examples import Arrays
from qpkg.models.attention import keras_count
from qpkg.models.augment import Augment
from qpkg.models.keyword import BACK_ENDS, FRONT_ENDS, keyword_spotter
from qpkg.models.saliency import class_activation_maps, correlations, deletion_curve

# What Keras counts for the layers of Yang's released code; four are also on the authors' poster.
KERAS = {"att": 190_153, "conv+att": 174_975, "quanv+att": 174_955}
KERAS |= {"uatt": 195_683, "conv+uatt": 180_595, "quanv+uatt": 180_575}


@pytest.mark.parametrize(("name", "count"), KERAS.items())
def test_parameter_counts_match_the_released_layers(name, count):
    assert keras_count(keyword_spotter(name)) == count


@pytest.mark.parametrize("back", BACK_ENDS)
@pytest.mark.parametrize("front", FRONT_ENDS)
def test_every_pairing_has_a_gradient_for_each_weight(front, back):
    torch.manual_seed(0)
    model = keyword_spotter(f"{front}+{back}", n_words=7)
    logits = model(torch.rand(2, 1, 60, 126))
    logits.sum().backward()
    assert logits.shape == (2, 7)
    gradients = [p.grad for p in model.parameters() if p.requires_grad]
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


def test_one_seed_gives_paired_back_ends():
    weights = []
    for front in "quanv", "conv":
        torch.manual_seed(0)
        weights.append(keyword_spotter(f"{front}+uatt").back.state_dict())
    torch.testing.assert_close(*weights)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match=r"quanv.*uatt"):
        keyword_spotter("quantum+uatt")


def test_augmentation_stays_in_range_and_stops_outside_training():
    x = torch.rand(8, 1, 60, 126)
    distorted = Augment()(x)
    assert not distorted.equal(x) and x.min() <= distorted.min() and distorted.max() <= x.max()
    assert Augment().eval()(x) is x


@pytest.fixture
def brightest_channel():
    """Predicts which of two channels has the larger mean."""
    mixer = nn.Conv2d(2, 2, 1, bias=False)
    nn.init.dirac_(mixer.weight)
    return nn.Sequential(mixer, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def test_the_map_of_a_pooling_model_is_its_evidence(brightest_channel, rng):
    x = rng.random((3, 2, 5, 6), np.float32) + np.float32([0.3, 0])[:, None, None]
    evidence = np.maximum(x[:, 0] - x[:, 1], 0)
    maps = class_activation_maps(brightest_channel, brightest_channel[0], x)
    np.testing.assert_allclose(maps, evidence / evidence.max((1, 2), keepdims=True), atol=1e-5)
    expected = [np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(maps, x[:, 0], strict=True)]
    np.testing.assert_allclose(correlations(maps, x[:, 0]), expected)


def test_deletion_erases_the_hottest_cells_first(brightest_channel):
    x = np.zeros((4, 2, 5, 10), np.float32)
    x[:, 0], x[:, 1, 2, 3] = 0.01, 1
    examples, fractions = Arrays(x, np.ones(4, int)), np.array([0, 0.02])
    assert deletion_curve(brightest_channel, examples, x[:, 1], fractions).tolist() == [1, 0]
    assert deletion_curve(brightest_channel, examples, -x[:, 1], fractions).tolist() == [1, 1]
