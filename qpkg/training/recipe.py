"""How a model is trained: its batches, loss, optimiser and schedule."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn


@dataclass(frozen=True)
class Recipe:
    """How to train.

    "adamw" warms up over the first tenth of the steps and then follows a cosine to zero, with
    smoothed labels. "sgd" is the recipe of Yang's released code: Nesterov momentum 0.9 and a rate
    that decays as 1 / (1 + step / 10⁶).
    """

    epochs: int
    batch_size: int = 32
    learning_rate: float = 3e-3
    optimizer: str = "adamw"
    weight_decay: float = 0.05  # for AdamW
    mixed_precision: bool = False  # bfloat16, on a GPU or processor that has it
    balance: bool = False  # draw every class equally often
    measure: ClassVar[str] = "validation_accuracy"  # the name of what ``score`` returns

    def __post_init__(self) -> None:
        if self.optimizer not in ("adamw", "sgd"):
            raise ValueError(f"optimizer must be 'adamw' or 'sgd', not {self.optimizer!r}")
        if min(self.epochs, self.batch_size, self.learning_rate) <= 0:
            raise ValueError(f"epochs, batch_size and learning_rate must be positive: {self}")

    def halves(self, device: torch.device) -> bool:
        """Say whether a step runs in bfloat16. Emulating it would be slower than float32."""
        if not self.mixed_precision:
            return False
        if device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
        return wide and bool(get_host_cpu_features().get("avx512bf16"))

    def order(self, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one epoch's examples, as many as there are targets."""
        if not self.balance:
            return rng.permutation(len(targets))
        classes = [rng.permutation(np.flatnonzero(targets == c)) for c in np.unique(targets)]
        each = -(-len(targets) // len(classes))
        drawn = np.concatenate([np.resize(examples, each) for examples in classes])
        return rng.permutation(drawn)[: len(targets)]

    def make_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        if self.optimizer == "sgd":
            return torch.optim.SGD(model.parameters(), momentum=0.9, nesterov=True)
        matrices = [p for p in model.parameters() if p.ndim > 1]
        rest = [p for p in model.parameters() if p.ndim <= 1]  # biases, scales and angles
        groups = [
            {"params": matrices, "weight_decay": self.weight_decay},
            {"params": rest, "weight_decay": 0},
        ]
        return torch.optim.AdamW(groups, fused=True)

    def rate(self, step: int, steps: int) -> float:
        if self.optimizer == "sgd":
            return self.learning_rate / (1 + 1e-6 * step)
        warm_up = min(1, 10 * (step + 1) / steps)
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / steps)) / 2

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        smoothing = 0.1 if self.optimizer == "adamw" else 0.0
        return nn.functional.cross_entropy(logits, labels, label_smoothing=smoothing)

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """Judge an epoch on validation data; the highest is kept."""
        return float(np.mean(outputs.argmax(axis=1) == targets))
