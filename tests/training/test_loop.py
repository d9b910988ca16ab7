import resource
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from qpkg import Circuit, Quanv2d
from qpkg.data.examples import Arrays
from qpkg.training import Recipe, accuracy, fit
from qpkg.training.checkpoints import Checkpoint, run_key

RECIPE = Recipe(epochs=4, batch_size=16, learning_rate=0.03)


def build():
    return nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(0.1), nn.Linear(2, 2))


@pytest.fixture
def splits(rng):
    points = {
        name: rng.normal(size=(201, 2)).astype(np.float32) for name in ("train", "validation")
    }
    return {name: Arrays(x, (x[:, 0] > x[:, 1]).astype(int)) for name, x in points.items()}


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_it_learns_and_returns_the_best_epoch(splits, optimizer, tmp_path):
    run = fit(build, splits, replace(RECIPE, optimizer=optimizer), seed=0, cache=tmp_path)
    assert accuracy(run.model, splits["validation"]) == run.validation_accuracy > 0.9
    assert run.history["epoch"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_killed_run_resumes_exactly_and_never_repeats(splits, optimizer, tmp_path, monkeypatch):
    recipe, save, saved = replace(RECIPE, optimizer=optimizer), Checkpoint.save, []
    unbroken = fit(build, splits, recipe, seed=0, cache=tmp_path / "unbroken")

    def save_then_die(state, path):
        save(state, path)
        saved.append(len(state.history))
        if len(saved) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_then_die)
    with pytest.raises(KeyboardInterrupt):
        fit(build, splits, recipe, seed=0, cache=tmp_path)
    for _ in range(2):
        resumed = fit(build, splits, recipe, seed=0, cache=tmp_path)
        assert resumed.history["loss"].equals(unbroken.history["loss"])
        torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict())
    assert saved == [1, 2, 3, 4]


@pytest.mark.parametrize("mixed", [False, True])
def test_steps_are_in_bfloat16_only_if_asked_and_native_and_tests_never_are(splits, mixed):
    recipe, seen = replace(RECIPE, mixed_precision=mixed), set()

    def watched():
        model = build()
        model.register_forward_hook(lambda module, _, out: seen.add((module.training, out.dtype)))
        return model

    run = fit(watched, splits, recipe, seed=0, cache=None)
    halved = mixed and recipe.halves(next(run.model.parameters()).device)
    assert seen == {(True, torch.bfloat16 if halved else torch.float32), (False, torch.float32)}
    assert run.validation_accuracy > 0.9


def test_other_data_settings_or_seeds_train_anew(splits, tmp_path):
    recipe = replace(RECIPE, epochs=1)
    relabelled = splits | {"train": Arrays(splits["train"].inputs, 1 - splits["train"].targets)}
    faster = replace(recipe, learning_rate=0.1)
    for data, how, seed in (
        (splits, recipe, 0),
        (relabelled, recipe, 0),
        (splits, faster, 0),
        (splits, recipe, 1),
    ):
        fit(build, data, how, seed=seed, cache=tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) == 4


def test_the_key_follows_the_circuit():
    first, same, other = (run_key(Quanv2d(Circuit.random(seed=s)), None) for s in (0, 0, 1))
    assert first == same != other


def test_a_balanced_epoch_draws_every_class_equally(rng):
    targets = np.repeat([0, 1, 2], [70, 10, 10])
    order = replace(RECIPE, balance=True).order(targets, rng)
    assert np.bincount(targets[order]).tolist() == [30] * 3 and len(set(order)) == 50


def test_a_damaged_checkpoint_is_named(splits, tmp_path):
    fit(build, splits, RECIPE, seed=0, cache=tmp_path)
    (path,) = tmp_path.glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=path.name):
        fit(build, splits, RECIPE, seed=0, cache=tmp_path)


def test_a_full_disk_is_named_and_loses_nothing(splits, tmp_path):
    state, path = Checkpoint(best={"weights": torch.zeros(10)}), tmp_path / "run.safetensors"
    state.save(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**26, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write .*run\.safetensors"):
            Checkpoint(best={"weights": torch.zeros(2**24 + 1)}).save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(Checkpoint.load(path).best["weights"]) == 10 and list(tmp_path.iterdir()) == [path]
