"""Name a training run by all that determines it, and store its state without pickle."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from qpkg.files import replacing
from qpkg.fingerprint import fingerprint

FORMAT, VERSION = "qpkg.checkpoint", "1"
Weights = dict[str, Tensor]


def run_key(model: nn.Module, probe: Callable[[], Sequence[Tensor]], *rest: object) -> str:
    """Hash a model's code and initial weights, with whatever else decides its training.

    A model with someone else's code also counts by what it makes of the inputs from ``probe``,
    so that a file which it reads cannot change unnoticed.
    """
    key, foreign = fingerprint(model, rest, str(torch.__version__))
    if foreign and fingerprint(model).foreign:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            inputs = probe()
            first, second = (model.eval()(*inputs) for _ in range(2))
        if first.equal(second):  # or it draws noise of its own, and has no one answer
            key = fingerprint(key, first.bfloat16()).text
    return key


def snapshot(model: nn.Module) -> Weights:
    """Copy a model's state to the CPU."""
    plain = torch.contiguous_format
    return {k: v.to("cpu", copy=True, memory_format=plain) for k, v in model.state_dict().items()}


@dataclass
class Checkpoint:
    """A run after some epoch. A finished run keeps only ``history`` and ``best``."""

    history: list[dict[str, float]] = field(default_factory=list)
    best: Weights = field(default_factory=dict)
    latest: Weights = field(default_factory=dict)
    optimizer: dict[int, Weights] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        groups = {"best": self.best, "latest": self.latest}
        groups |= {str(index): state for index, state in self.optimizer.items()}
        tensors = {
            f"{group}/{name}": value.cpu().clone(memory_format=torch.contiguous_format)
            for group, weights in groups.items()
            for name, value in weights.items()
        }
        metadata = {"format": FORMAT, "version": VERSION, "history": json.dumps(self.history)}
        with replacing(path) as partial:
            partial.write_bytes(safetensors.torch.save(tensors, metadata))

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        groups: dict[str, Weights] = {}
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is damaged ({error}); delete it to train again") from error
        if (metadata.get("format"), metadata.get("version")) != (FORMAT, VERSION):
            raise ValueError(f"{path} is not a {FORMAT} file of version {VERSION}")
        best, latest = groups.pop("best"), groups.pop("latest", {})
        optimizer = {int(index): state for index, state in groups.items()}
        return cls(json.loads(metadata["history"]), best, latest, optimizer)
