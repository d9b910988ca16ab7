"""Encoders that squeeze a whole clip into one number, for :class:`Certified` to release."""

from __future__ import annotations  # or signature() fails on names imported for types alone

import math
from typing import TYPE_CHECKING

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from qpkg.data.examples import Arrays
from qpkg.models.reader import EMBEDDING, Reader
from qpkg.privacy.protectors.nonwords import nonwords

if TYPE_CHECKING:
    from qpkg.privacy.learners import Lessons


class WordCode(nn.Module):
    """The number of the word that a :class:`Reader` hears, or ``n_words`` for `other`.

    `other` is the reader's last class, and is sent if no word's probability reaches ``threshold``.
    A key of version 1 has no such word.
    """

    threshold: Tensor | None
    bits_each = 1
    given_up = 0.015  # of known words, for the sake of `other`; chosen on validation speakers

    def __init__(self, reader: Reader, *, other: bool = True) -> None:
        super().__init__()
        self.reader, self.n_words = reader, reader.classes.out_features - other
        self.codes = 2 ** max(1, math.ceil(math.log2(self.n_words + other)))
        self.register_buffer("threshold", torch.zeros(()) if other else None)

    @classmethod
    def trained(cls, lessons: Lessons) -> WordCode:
        train, validation = lessons.splits["train"], lessons.splits["validation"]
        count, other = (
            1 + len(train.targets) // 2,
            max(train.targets.max(), validation.targets.max()) + 1,
        )
        made_up = nonwords(train, count, np.random.default_rng(lessons.learner.seed))
        both = Arrays(
            np.concatenate([train.inputs, made_up]), np.r_[train.targets, [other] * count]
        )
        splits = {"train": _as_released(both), "validation": _as_released(validation)}
        code = cls(lessons.learner.words(splits, "word code").cpu())
        with torch.no_grad():
            heard = [code.hear(x) for x in torch.from_numpy(validation.inputs).split(64)]
        confidence, words = (torch.cat(parts).numpy() for parts in zip(*heard, strict=True))
        right = np.sort(confidence[words == validation.targets])
        spare = min(len(right), int(cls.given_up * len(words)))
        # Too few clips to spare one say little of how unsure a right answer can be.
        least = right[spare - 1] if spare else right[:1].sum() / 2
        code.get_buffer("threshold").fill_(float(least))
        return code

    def hear(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Return the probability of each clip's likeliest word, and that word."""
        return self.reader(clips.unsqueeze(2)).softmax(dim=1)[:, : self.n_words].max(dim=1)

    def forward(self, clips: Tensor) -> Tensor:
        confidence, word = self.hear(clips)
        if self.threshold is None:
            return word
        blank = (clips.flatten(1) == 0).all(dim=1)  # digital silence, which training seldom shows
        return torch.where(blank | (confidence < self.threshold), self.n_words, word)


class OpenCode(nn.Module):
    """A code for words in general: the directions of an embedding where speakers differ least."""

    centre: Tensor
    directions: Tensor
    edges: Tensor
    digits, bits_each = 6, 3  # chosen on validation speakers
    codes = 2 ** (digits * bits_each)

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.reader = reader
        self.register_buffer("centre", torch.zeros(EMBEDDING))
        self.register_buffer("directions", torch.zeros(EMBEDDING, self.digits))
        self.register_buffer("edges", torch.zeros(2**self.bits_each - 1, self.digits))

    @classmethod
    def trained(cls, lessons: Lessons) -> OpenCode:
        # Played backwards, each word is one more to learn.
        both_ways = {s: _with_reversed(lessons.splits[s]) for s in ("train", "validation")}
        code, train = (
            cls(lessons.learner.words(both_ways, "open code").cpu()),
            lessons.splits["train"],
        )
        with torch.no_grad():
            batches = torch.from_numpy(train.inputs).unsqueeze(2).split(64)
            embeddings = torch.cat([code.reader.embed(x) for x in batches]).double().numpy()
        centre = embeddings.mean(axis=0)
        scatter = _speaker_scatter(embeddings, train.targets, lessons.speakers)
        directions = scipy.linalg.eigh(np.cov(embeddings.T), scatter)[1][:, -cls.digits :]
        shares = np.arange(1, 2**cls.bits_each) / 2**cls.bits_each
        edges = np.quantile((embeddings - centre) @ directions, shares, axis=0)
        for name, values in {"centre": centre, "directions": directions, "edges": edges}.items():
            code.get_buffer(name).copy_(torch.from_numpy(values.copy()))
        return code

    def forward(self, clips: Tensor) -> Tensor:
        values = (self.reader.embed(clips.unsqueeze(2)) - self.centre) @ self.directions
        levels = (values[:, None] > self.edges).sum(dim=1)
        return (levels << self.bits_each * torch.arange(self.digits).to(levels)).sum(dim=1)


def _as_released(clips: Arrays) -> Arrays:
    return Arrays(clips.inputs[:, :, None], clips.targets)


def _with_reversed(clips: Arrays) -> Arrays:
    backwards = np.flip(clips.inputs, axis=1 if clips.inputs.shape[1] > 1 else -1)
    labels = np.concatenate([2 * clips.targets, 2 * clips.targets + 1])
    return _as_released(Arrays(np.concatenate([clips.inputs, backwards]), labels))


def _speaker_scatter(embeddings: np.ndarray, words: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """Return the covariance of two different clips of one speaker, once the word is taken out."""
    rest = embeddings.copy()
    for word in np.unique(words):
        rest[words == word] -= rest[words == word].mean(axis=0)
    sums = np.array([rest[speakers == speaker].sum(axis=0) for speaker in np.unique(speakers)])
    sizes, axes = np.linalg.eigh(sums.T @ sums - rest.T @ rest)
    sizes = sizes.clip(0)
    return np.asarray(axes * (sizes + (0.01 * sizes.mean() or 1)) @ axes.T)
