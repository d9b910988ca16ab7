"""Run a fixed layer over a corpus once, and not in every epoch."""

from pathlib import Path
from typing import TypeGuard

import numpy as np
import torch

from qpkg.files import replacing, sole_writer
from qpkg.fingerprint import fingerprint
from qpkg.quantum.module import Quanv2d

VALUES_AT_ONCE = 2**21


def is_fixed_qnode(layer: object) -> TypeGuard[Quanv2d]:
    """Say whether a layer runs a QNode, with nothing in it that trains."""
    if not isinstance(layer, Quanv2d) or layer.qnode is None:
        return False
    with torch.enable_grad():
        patch = torch.full((1, layer.window.in_channels or 1, *layer.window.kernel), 0.5)
        return not layer(patch).requires_grad


def features_once(layer: Quanv2d, pictures: np.ndarray, cache: Path | None) -> np.ndarray:
    """Return the features of pictures (N, C, H, W). What PennyLane has to run is kept on disk."""
    if cache is None or not layer.engine.startswith("PennyLane"):
        return _features(layer, pictures)
    # The layer's text holds a digest of what it computes.
    path = cache / "features" / f"{fingerprint(layer, repr(layer), pictures).text}.npy"
    with sole_writer(path):
        if not path.exists():
            features = _features(layer, pictures)
            with replacing(path) as partial:
                np.save(partial, features)
    return np.asarray(np.load(path))


@torch.no_grad()
def _features(layer: Quanv2d, pictures: np.ndarray) -> np.ndarray:
    batches = torch.from_numpy(pictures).split(max(1, VALUES_AT_ONCE // pictures[0].size))
    return np.concatenate([layer(batch).numpy() for batch in batches])
