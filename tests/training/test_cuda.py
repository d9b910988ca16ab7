from functools import partial

import numpy as np
import pytest
import torch

from qpkg.data import Arrays
from qpkg.models import keyword_spotter
from qpkg.training import Recipe, fit
from qpkg.training.checkpoints import Checkpoint

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
MODELS = ["quanv+uatt", "conv+att", "trained+resnet", "dscnn", "quanv+bcresnet"]


def train(name, recipe, *, cache=None):
    build = partial(keyword_spotter, name)
    rng = np.random.default_rng(0)
    examples = Arrays(rng.random((50, 1, 60, 126), np.float32), rng.integers(10, size=50))
    return fit(build, {"train": examples, "validation": examples}, recipe, seed=0, cache=cache)


@pytest.mark.parametrize("mixed_precision", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_resumed_run_equals_an_unbroken_one(name, mixed_precision, tmp_path, monkeypatch):
    recipe, save = Recipe(3, 16, mixed_precision=mixed_precision), Checkpoint.save

    def save_and_stop(state, path):
        save(state, path)
        raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Checkpoint, "save", save_and_stop)
        train(name, recipe, cache=tmp_path)
    resumed, unbroken = train(name, recipe, cache=tmp_path), train(name, recipe)
    assert len(list(tmp_path.glob("*.safetensors"))) == 1
    assert list(resumed.history["loss"]) == list(unbroken.history["loss"])
