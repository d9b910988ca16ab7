import pytest
import torch

from qpkg.models.augment import Augment
from qpkg.models.keyword import BACK_ENDS, FRONT_ENDS, keyword_spotter


@pytest.mark.parametrize("back", BACK_ENDS)
@pytest.mark.parametrize("front", ["", *FRONT_ENDS])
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
