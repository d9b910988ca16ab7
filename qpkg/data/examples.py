"""What the training loop reads."""

from __future__ import annotations  # or signature() fails on names imported for types alone

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from qpkg.data.corpus import Corpus

Batch = tuple[np.ndarray, ...]


class Examples(Protocol):
    """Inputs and targets, fetched a batch at a time."""

    @property
    def targets(self) -> np.ndarray: ...

    @property
    def fingerprint(self) -> str:
        """Text that changes whenever the examples do."""

    def batch(self, indices: np.ndarray, epoch: int) -> Batch:
        """Return the model's arguments for some examples."""


@dataclass(frozen=True, eq=False)
class Arrays:
    """Examples that fit in memory."""

    inputs: np.ndarray
    targets: np.ndarray

    def __post_init__(self) -> None:
        if len(self.inputs) != len(self.targets):
            raise ValueError(f"{len(self.inputs)} inputs do not match {len(self.targets)} targets")

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in self.inputs, self.targets:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def batch(self, indices: np.ndarray, epoch: int) -> Batch:
        inputs = self.inputs[indices]
        return (inputs.astype(np.float32) if inputs.dtype == np.float16 else inputs,)


def resplit(
    corpus: Corpus, splits: Mapping[str, Arrays], new: Any, *, kept_apart: str | None = None
) -> tuple[Corpus, dict[str, Arrays]]:
    """Move each clip, with its inputs, to the split that ``new`` gives for its row."""
    old, places = corpus.clips["split"].to_numpy(), corpus.clips.groupby("split").cumcount().values
    clips = corpus.clips.assign(split=new)
    moved, arrays = replace(corpus, clips=clips, kept_apart=kept_apart or corpus.kept_apart), {}
    for split in splits:
        rows = np.flatnonzero(clips["split"] == split)
        inputs = np.stack([splits[old[row]].inputs[places[row]] for row in rows])
        arrays[split] = Arrays(inputs, moved.labels(split))
    return moved, arrays
