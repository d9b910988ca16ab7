"""Train a circuit's angles to keep the word and lose the speaker."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from qpkg.data.examples import Arrays
from qpkg.models.reader import Reader
from qpkg.privacy.learners import Lessons
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.module import Quanv2d
from qpkg.training.recipe import Recipe


class Contest(nn.Module):
    """One measured qubit, read by two networks. Returns their logits, shape (N, 2, classes)."""

    def __init__(self, circuit: Circuit, shape: Sequence[int], n_classes: int) -> None:
        super().__init__()
        self.layer = Quanv2d(circuit, trainable=True)
        seen = self._features(torch.zeros(1, *shape)).shape[1:]
        self.words, self.speakers = Reader(seen, n_classes), Reader(seen, n_classes)

    def _features(self, clips: Tensor) -> Tensor:
        return self.layer(clips.flatten(0, 1)[:, None])[:, :1].unflatten(0, clips.shape[:2])

    def forward(self, clips: Tensor) -> Tensor:
        z = self._features(clips)
        opposed = 2 * z.detach() - z  # the same values, with the gradient reversed
        return torch.stack([self.words(z), self.speakers(opposed)], dim=1)


class Contesting(Recipe):
    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return super().loss(logits.flatten(0, 1), labels.flatten())

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        return super().score(outputs[:, 0], targets)


def trained_circuit(start: Circuit, lessons: Lessons) -> Circuit:
    """Return the circuit with new angles."""
    splits, speakers, learner = lessons.splits, lessons.speakers, lessons.learner
    clips = splits["train"]
    labels = np.stack([clips.targets, np.unique(speakers, return_inverse=True)[1]], axis=1)
    contest = learner.train(
        lambda: Contest(start, clips.inputs.shape[1:], int(labels.max()) + 1),
        {"train": Arrays(clips.inputs, labels), "validation": splits["validation"]},
        Contesting(learner.epochs, 32, 1e-2),
        "adversarial circuit",
    )
    return contest.layer.circuit
