"""For every model in the book, a run that is killed and resumed equals an unbroken one."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch

from qpkg import Circuit
from qpkg.data.examples import Arrays
from qpkg.models.audiovisual import WordRecogniser
from qpkg.models.keyword import BACK_ENDS, FRONT_ENDS, keyword_spotter
from qpkg.models.reader import Reader, Verifier
from qpkg.models.unet import UNet
from qpkg.privacy.catalogue import protector
from qpkg.privacy.learners import Reconstructing, Verifying
from qpkg.privacy.protectors.adversarial import Contest, Contesting
from qpkg.training import Recipe, fit
from qpkg.training.checkpoints import Checkpoint

LABELS = np.arange(8) % 2


def clips(*shape):
    return np.random.default_rng(0).random((8, *shape), np.float32)


@dataclass
class TwoStreams:
    inputs = clips(1, 8, 12), clips(3, 12, 12)
    targets, fingerprint = LABELS, "two streams"

    def batch(self, indices, epoch):
        return tuple(x[indices] for x in self.inputs)


def recogniser(name):
    samples = dict(zip(["audio", "video"], TwoStreams.inputs, strict=True))
    made = {stream: protector(name, x, seed=0) for stream, x in samples.items()}
    return WordRecogniser(made, {s: x.shape[1:] for s, x in samples.items()}, 2, frames=3, width=2)


def spotter(name, optimizer="adamw"):
    build = partial(keyword_spotter, name, n_words=2, shape=(1, 60, 24))
    return build, Arrays(clips(1, 60, 24), LABELS), partial(Recipe, optimizer=optimizer)


CASES = {name: spotter(name) for name in BACK_ENDS}
CASES |= {f"{front}+dscnn": spotter(f"{front}+dscnn") for front in FRONT_ENDS if front}
CASES["quanv+uatt, sgd"] = spotter("quanv+uatt", "sgd")
for name in "original", "quanv", "dct", "dct-released", "depolarised", "noise", "fresh-key":
    CASES[f"avsr, {name}"] = partial(recogniser, name), TwoStreams(), Recipe
for shape in (1, 4, 16, 16), (3, 1, 8, 8):
    data = Arrays(clips(*shape), LABELS)
    CASES[f"reader, {shape}"] = partial(Reader, shape, 2, distort=True), data, Recipe
    CASES[f"verifier, {shape}"] = partial(Verifier, shape, 2), data, Verifying
CASES["u-net"] = (
    partial(UNet, 4, (16, 16), full_size=False),
    Arrays(clips(4, 8, 8), clips(16, 16)),
    Reconstructing,
)
CASES["adversarial"] = (
    partial(Contest, Circuit.random(depth=4, seed=0), (1, 8, 8), 2),
    Arrays(clips(1, 8, 8), np.stack([LABELS] * 2, axis=1)),
    Contesting,
)


@pytest.mark.parametrize("name", CASES)
def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path, monkeypatch):
    build, data, recipe = CASES[name]
    validation = Arrays(data.inputs, LABELS) if name == "adversarial" else data
    train = partial(fit, build, {"train": data, "validation": validation}, recipe(3, 4), seed=0)
    unbroken, save = train(cache=tmp_path / "unbroken"), Checkpoint.save

    def save_then_die(state, path):
        save(state, path)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_then_die)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            train(cache=tmp_path)
    resumed = train(cache=tmp_path)
    assert resumed.history.drop(columns="seconds").equals(unbroken.history.drop(columns="seconds"))
    torch.testing.assert_close(
        resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0
    )
