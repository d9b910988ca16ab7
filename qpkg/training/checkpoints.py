"""Name a training run by all that determines it, and store its state without pickle."""

import hashlib
import inspect
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from qpkg.files import replacing

FORMAT, VERSION = "qpkg.checkpoint", "1"
Weights = dict[str, Tensor]


def run_key(model: nn.Module, settings: object, *code: object) -> str:
    """Hash a model's structure, code and initial weights, with some settings and further code."""
    sources = {_source(item) for item in (*map(type, model.modules()), *code)}
    options = [
        {name: value for name, value in vars(part).items() if isinstance(value, str | int | float)}
        for part in model.modules()
    ]
    frozen = [name for name, weight in model.named_parameters() if not weight.requires_grad]
    text = repr([str(model), options, frozen, settings, sorted(sources), torch.__version__])
    return hashlib.sha256(text.encode() + safetensors.torch.save(snapshot(model))).hexdigest()[:16]


def _source(item: Any) -> str:
    """Return the code of a class or function: its whole file, and the qpkg files that it uses."""
    if item.__module__.startswith("torch."):
        return ""
    if item.__module__ == "__main__":  # a notebook has no file, but remembers each function
        members = vars(item).values() if inspect.isclass(item) else [item]
        return "".join(inspect.getsource(m) for m in members if inspect.isfunction(m))
    names = [item.__module__]
    for name in names:
        used = {
            getattr(value, "__module__", None) or getattr(value, "__name__", "")
            for value in vars(sys.modules[name]).values()
        }
        names += sorted(n for n in used if str(n).startswith("qpkg.") and n not in names)
    return "".join(inspect.getsource(sys.modules[name]) for name in names)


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
    def load(cls, path: Path) -> "Checkpoint":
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
