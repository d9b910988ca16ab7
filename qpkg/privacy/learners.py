"""Whoever receives released clips, and trains on them: to hear words, or to attack."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar, cast

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeCV
from torch import Tensor, nn

from qpkg.data.examples import Arrays
from qpkg.models.reader import Reader, Verifier
from qpkg.models.unet import UNet
from qpkg.privacy.metrics.eer import match
from qpkg.training.loop import fit, predict
from qpkg.training.recipe import Recipe

Splits = Mapping[str, Arrays]
Mapper = Callable[[np.ndarray], np.ndarray]
COMPONENTS = 200  # that the linear attackers keep
VALUES_FITTED = 2**27  # by a linear attacker's costly steps; it takes an even share of any more


class Verifying(Recipe):
    """Tell training speakers apart by a margin in cosine; keep the epoch that verifies best."""

    measure: ClassVar[str] = "validation_one_minus_eer"

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        margins = 0.2 * nn.functional.one_hot(labels, logits.shape[1])
        return nn.functional.cross_entropy(20 * (logits - margins), labels)

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        return 1 - match(outputs, targets).eer


class Reconstructing(Recipe):
    measure: ClassVar[str] = "validation_psnr"

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.l1_loss(logits, labels)

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        return float(-10 * np.log10(np.mean(np.square(outputs - targets))))


@dataclass(frozen=True)
class Learner:
    """Trains each network for ``epochs``, once: finished runs are kept in ``cache``, if any."""

    cache: Path | None = None
    epochs: int = 12
    seed: int = 0

    def words(self, splits: Splits, name: str = "words") -> Reader:
        """Train a :class:`Reader` on released clips."""
        train = splits["train"]
        build = partial(Reader, train.inputs.shape[1:], int(train.targets.max()) + 1, distort=True)
        return self.train(build, splits, Recipe(self.epochs, _batch(train), 5e-3), f"words {name}")

    def speakers(self, splits: Splits, name: str = "speakers") -> Mapper:
        """Train a :class:`Verifier`, where targets number the speakers; return its embedding."""
        train = splits["train"]
        build = partial(Verifier, train.inputs.shape[1:], int(train.targets.max()) + 1)
        recipe = Verifying(self.epochs, _batch(train), 5e-3)
        return partial(outputs, self.train(build, splits, recipe, f"speakers {name}"))

    def pictures(self, splits: Splits, name: str = "u-net") -> Mapper:
        """Train a U-Net on :func:`frames_of` some clips; return it as a function of clips."""
        build = partial(unet_for, splits["train"])
        model = self.train(build, splits, Reconstructing(self.epochs, 8, 1e-2), name)
        return partial(decode_frames, model)

    def train[Model: nn.Module](
        self, build: Callable[[], Model], splits: Splits, recipe: Recipe, name: str
    ) -> Model:
        run = fit(build, splits, recipe, seed=self.seed, cache=self.cache, name=name)
        return cast(Model, run.model)


@dataclass(frozen=True)
class Lessons:
    """What a learned protector is trained on: clips with words, and who spoke the training ones."""

    splits: Splits
    speakers: np.ndarray
    learner: Learner


def _batch(train: Arrays) -> int:
    """Take smaller batches of a small corpus, or an epoch would be too few steps to learn from."""
    return min(32, max(8, len(train.targets) // 16))


def unet_for(frames: Arrays) -> UNet:
    """Return an untrained U-Net from these inputs to these targets."""
    (_, channels, rows, _), (_, *size) = frames.inputs.shape, frames.targets.shape
    return UNet(channels, size, full_size=rows >= size[0])


def frames_of(clips: Arrays, most_values: int) -> Arrays:
    """Split pairs of released and original clips into frames, keeping an even share of them."""
    released, original = (x.reshape(-1, *x.shape[2:]) for x in (clips.inputs, clips.targets))
    count = min(len(original), max(8, most_values // original[0].size))
    chosen = np.random.default_rng(0).choice(len(original), count, replace=False)
    return Arrays(released[chosen], original[chosen])


def decode_frames(model: UNet, released: np.ndarray) -> np.ndarray:
    """Rebuild released clips (N, T, C, H', W') frame by frame."""
    frames = outputs(model, released.reshape(-1, *released.shape[2:])).clip(0, 1)
    return frames.reshape(*released.shape[:2], *model.size)


def outputs(model: nn.Module, inputs: np.ndarray) -> np.ndarray:
    return predict(model, Arrays(inputs, np.zeros(len(inputs))))


def _components(inputs: np.ndarray, most: int) -> Mapper:
    def flat(x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1).astype(np.float32)

    if inputs[0].size <= most:
        return flat
    some = flat(inputs[:: 1 + inputs.size // VALUES_FITTED])
    pca = PCA(min(most, len(some) - 1), copy=False, svd_solver="randomized", random_state=0)
    with np.errstate(invalid="ignore"):  # a constant release has no variance to explain
        pca.fit(some)
    return lambda x: np.concatenate(
        [pca.transform(flat(p)) for p in np.split(x, range(512, len(x), 512))]
    )


def _discriminants(train: Arrays) -> tuple[Mapper, LinearDiscriminantAnalysis]:
    """Fit principal components and then discriminants, for which the order of values is nothing."""
    reduce = _components(train.inputs, min(COMPONENTS, max(2, len(train.targets) // 4)))
    x = reduce(train.inputs).astype(float)
    centre, scale = x.mean(axis=0), x.std() or 1
    # A code can be constant within a class, which would leave nothing to divide by.
    x = np.tile((x - centre) / scale, (2, 1))
    x += np.random.default_rng(0).normal(0, 1e-3, x.shape)
    model = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.05)
    return lambda inputs: (reduce(inputs) - centre) / scale, model.fit(x, np.tile(train.targets, 2))


def linear_embedding(train: Arrays) -> Mapper:
    """Return the linear map that best separates the training classes."""
    reduce, model = _discriminants(train)
    return lambda inputs: model.transform(reduce(inputs))


def linear_classifier(train: Arrays) -> Mapper:
    reduce, model = _discriminants(train)
    return lambda inputs: model.predict(reduce(inputs))


def linear_decoder(train: Arrays) -> Mapper:
    """Fit a ridge regression from the release's principal components to the original clips."""
    reduce, shape = _components(train.inputs, 2 * COMPONENTS), train.targets.shape[1:]
    step = 1 + 4 * train.targets.size // VALUES_FITTED
    x, y = reduce(train.inputs[::step]), train.targets.reshape(len(train.targets), -1)[::step]
    scale = len(x) * float(x.var(axis=0).mean()) or 1
    ridge = RidgeCV(scale * np.logspace(-4, 1, 3)).fit(x, y)
    return lambda inputs: ridge.predict(reduce(inputs)).reshape(-1, *shape).clip(0, 1)
