import pytest
import torch

from qpkg import Quanv2d
from qpkg.data import Arrays, spectrograms, speech_commands
from qpkg.models import Spotting
from qpkg.models.augment import Augment
from qpkg.models.keyword import BACK_ENDS, FRONT_ENDS, keyword_spotter
from qpkg.privacy import Evaluation, Learner, protector
from qpkg.training import Recipe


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


def test_bfloat16_leaves_the_augmentation_and_the_circuit_exact():
    model, x, found = keyword_spotter("quanv+uatt"), torch.rand(8, 1, 60, 126), []
    for halved in False, True:
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16, enabled=halved):
            found.append(model.front(model.augment(x)))
    assert found[0].equal(found[1])


@pytest.mark.parametrize("shots", [None, 50])
def test_a_fixed_qnode_runs_once_as_a_front_end_and_as_a_protector(shots, tmp_path, monkeypatch):
    (tmp_path / f"patch_{shots}.py").write_text(
        f"""import pennylane as qml
@qml.qnode(qml.device("default.qubit"), shots={shots})
def circuit(inputs):
    qml.RY(3 * inputs[..., 0] * inputs[..., 3], 0)
    return [qml.expval(qml.Z(0))]
"""
    )
    monkeypatch.chdir(tmp_path)
    corpus, splits = spectrograms(speech_commands())
    splits = {s: Arrays(x.inputs[..., :10:2, 40:48].copy(), x.targets) for s, x in splits.items()}
    name, clips, forward = f"patch_{shots}:circuit", [], Quanv2d.forward
    monkeypatch.setattr(
        Quanv2d, "forward", lambda self, x: clips.append(len(x)) or forward(self, x)
    )
    trial = Spotting(corpus, splits, Recipe(3), tmp_path)
    first, again = (trial.answers(trial.train(f"{name}+resnet", 0)) for _ in range(2))
    released = Evaluation(corpus, splits, Learner(tmp_path)).release(protector(name, None))
    assert first.equals(again) and released["test"].shape == (80, 1, 1, 2, 4)
    # What PennyLane has to run is kept, and what is compiled is made again for each of the three.
    assert sum(count for count in clips if count > 2) == 400 * (1 if shots else 3)
