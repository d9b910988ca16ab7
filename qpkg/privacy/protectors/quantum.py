"""The quanvolution as a protector, and ways to make it tell less."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from qpkg.privacy.accounting import depolarised_epsilon
from qpkg.privacy.protectors.base import Protector, Randomised
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.layer import quanvolve
from qpkg.quantum.module import Quanv2d
from qpkg.quantum.noise import Noise


class Quanvolution(Protector):
    """The layer of both papers, on each frame. It has no guarantee."""

    lowest = -1.0

    def __init__(self, layer: Circuit | Quanv2d) -> None:
        super().__init__()
        self.layer = copy.deepcopy(layer) if isinstance(layer, Quanv2d) else Quanv2d(layer)

    def forward(self, clips: Tensor) -> Tensor:
        return self.layer(clips.flatten(0, 1).unsqueeze(1)).unflatten(0, clips.shape[:2])


class FreshKey(Randomised):
    """A quanvolution with a new circuit for each clip, which is then forgotten."""

    def forward(self, clips: Tensor) -> Tensor:
        return torch.stack(
            [quanvolve(clip, Circuit.random(seed=self.next_seed())) for clip in clips]
        )


class Measured(Randomised):
    """A quanvolution that tells less: few ``shots``, depolarising ``p``, or few ``qubits`` read.

    Only shots and depolarising together give a guarantee.
    """

    def __init__(
        self,
        circuit: Circuit,
        *,
        shots: int | None = None,
        p: float = 0.0,
        qubits: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        self.layer, self.shots, self.p = Quanv2d(circuit), shots, p
        self.qubits = circuit.n_qubits if qubits is None else qubits
        if not 1 <= self.qubits <= circuit.n_qubits:
            raise ValueError(f"qubits must be from 1 to {circuit.n_qubits}, not {qubits}")

    def forward(self, clips: Tensor) -> Tensor:
        options = {
            "noise": Noise.depolarizing(self.p),
            "shots": self.shots,
            "seed": self.next_seed(),
        }
        return quanvolve(clips, self.layer.circuit, **options)[:, :, : self.qubits]  # type: ignore[arg-type]

    def epsilon_per_clip(self, shape: Sequence[int]) -> float | None:
        (frames, height, width), k = shape, self.layer.kernel_size
        each = depolarised_epsilon(self.qubits, self.p, self.shots)
        return None if math.isinf(each) else each * frames * (height // k) * (width // k)
