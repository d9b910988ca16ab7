"""The book's one training loop: cached, resumable, on CPUs or GPUs, in one process or many."""

import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from accelerate.utils import InitProcessGroupKwargs, broadcast, broadcast_object_list, gather_object
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from qpkg.data.examples import Arrays, Examples
from qpkg.files import StrPath, replacing, sole_writer
from qpkg.threads import THREADS
from qpkg.training.checkpoints import Checkpoint, run_key, snapshot
from qpkg.training.recipe import Recipe

MAX_GRADIENT_NORM = 5.0
MAX_LOADERS = 8
TIMED_STEPS = 2


@dataclass(frozen=True)
class Run:
    """A model with the weights of its best epoch on validation data, and a row for each epoch."""

    model: nn.Module
    history: pd.DataFrame
    checkpoint: Path | None

    @property
    def validation_accuracy(self) -> float:
        return float(self.history["validation_accuracy"].max())

    def guesses(self, examples: Examples) -> np.ndarray:
        """Return the class given to each example. Like the training, this is done only once."""
        first, suffix = _accelerator().is_main_process, f".guesses-{examples.fingerprint[:16]}.npy"
        path = self.checkpoint.with_suffix(suffix) if first and self.checkpoint else None
        (guesses,) = broadcast_object_list([np.load(path) if path and path.exists() else None])
        if guesses is None:
            guesses = predict(self.model, examples).argmax(axis=1)
            if path:
                with replacing(path) as partial:
                    np.save(partial, guesses)
        return np.asarray(guesses)


@dataclass(frozen=True)
class Pending:
    """A run that is about to be trained, or read from the cache."""

    model: nn.Module
    train: Examples
    validation: Examples
    recipe: Recipe
    path: Path | None
    finished: bool

    def seconds(self) -> float:
        """Estimate the whole training from a few steps, which leave the model barely trained."""
        count, state = len(self.train.targets), Checkpoint()
        targets = self.train.targets[: TIMED_STEPS * self.recipe.batch_size]
        few: Any = SimpleNamespace(targets=targets, batch=self.train.batch)
        for _ in _epochs(self.model, few, None, replace(self.recipe, epochs=3), state, 0, None):
            pass  # the first epoch warms up
        # A forward pass alone takes about a third of a step.
        examples = self.recipe.epochs * (count + len(self.validation.targets) / 3)
        return min(epoch["seconds"] for epoch in state.history) * examples / len(targets)


# While this is set, it sees each run first. If it returns True, the run is left untrained.
on_fit: ContextVar[Callable[[Pending], bool] | None] = ContextVar("on_fit", default=None)


def fit(
    build: Callable[[], nn.Module],
    splits: Mapping[str, Examples],
    recipe: Recipe,
    *,
    seed: int,
    cache: StrPath | None,
    name: str = "model",
) -> Run:
    """Train the model that ``build`` returns, on ``splits["train"]``.

    ``seed`` fixes the initial weights, the order of the batches and the augmentation. Each epoch
    is saved in ``cache`` under a hash of the data, the settings and the code, so the same call
    resumes an interrupted run and returns a finished one at once. Without a cache, nothing reaches
    the disk. The test split is never read.
    """
    accelerator = _accelerator()
    train, validation = splits["train"], splits["validation"]
    if min(recipe.batch_size, len(train.targets)) < accelerator.num_processes:
        raise ValueError(
            f"a batch needs an example for each of {accelerator.num_processes} processes"
        )
    torch.manual_seed(seed)
    model = build()
    path = None
    # The first process alone reads and writes, so that machines need not share a disk.
    if cache is not None and accelerator.is_main_process:
        settings = recipe, seed, train.fingerprint, validation.fingerprint
        probe = partial(_tensors, train, 0, np.arange(min(4, len(train.targets))))
        key = run_key(model, probe, settings, _epochs, type(train))
        path = Path(cache) / f"{re.sub(r'[^a-zA-Z0-9+]+', '-', name)[-60:]}-{key}.safetensors"
    with sole_writer(path) if path else nullcontext():
        saved = Checkpoint.load(path) if path and path.exists() else Checkpoint()
        (state,) = broadcast_object_list([saved])
        model.to(accelerator.device)
        finished, watch = len(state.history) >= recipe.epochs, on_fit.get()
        if watch and watch(Pending(model, train, validation, recipe, path, finished)):
            return Run(model.eval(), pd.DataFrame([{"epoch": 0, recipe.measure: 0.0}]), None)
        if not finished:
            title = f"{name}, seed {seed}, on {accelerator.device}"
            for _ in _epochs(model, train, validation, recipe, state, seed, title):
                if path:
                    state.save(path)
    model.load_state_dict(state.best)
    return Run(model.eval(), pd.DataFrame(state.history), path)


def _epochs(
    model: nn.Module,
    train: Examples,
    validation: Examples | None,
    recipe: Recipe,
    state: Checkpoint,
    seed: int,
    title: str | None,
) -> Iterator[None]:
    """Carry ``state`` through the remaining epochs, pausing after each."""
    accelerator = _accelerator()
    optimizer = recipe.make_optimizer(model)
    if state.history:
        model.load_state_dict(state.latest)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state.optimizer})
        # Fused optimisers walk through memory, so moments must be laid out as their weights are.
        for weights, moments in optimizer.state.items():
            for kind in moments.keys() - {"step"}:
                moments[kind] = torch.empty_like(weights).copy_(moments[kind])
    parallel = accelerator.prepare_model(model)
    n_batches = max(1, len(train.targets) // recipe.batch_size)
    step, steps = len(state.history) * n_batches, recipe.epochs * n_batches
    halved = recipe.halves(accelerator.device)
    quiet = not title or not accelerator.is_main_process
    with tqdm(desc=title, total=steps, initial=step, mininterval=2, disable=quiet) as progress:
        for epoch in range(len(state.history), recipe.epochs):
            started, total_loss = time.perf_counter(), torch.zeros((), device=accelerator.device)
            # Seeding each epoch makes a resumed run equal to an unbroken one.
            rng = np.random.default_rng([seed, epoch])
            batches = np.array_split(recipe.order(train.targets, rng), n_batches)
            torch.manual_seed(int(rng.integers(2**62)) + accelerator.process_index)
            parallel.train()
            mine = [b[accelerator.process_index :: accelerator.num_processes] for b in batches]
            for indices, inputs in zip(mine, _load(train, mine, epoch), strict=True):
                targets = torch.from_numpy(train.targets[indices]).to(accelerator.device)
                with torch.autocast(accelerator.device.type, torch.bfloat16, enabled=halved):
                    loss = recipe.loss(parallel(*inputs), targets)
                optimizer.zero_grad()
                accelerator.backward(loss)
                accelerator.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
                for group in optimizer.param_groups:
                    group["lr"] = recipe.rate(step, steps)
                optimizer.step()
                total_loss, step = total_loss + loss.detach(), step + 1
                progress.update()
            mean_loss = float(accelerator.reduce(total_loss, "mean")) / n_batches
            if title and not math.isfinite(mean_loss):
                raise ValueError(f"{title} diverged in epoch {epoch + 1}: lower the learning rate")
            # Each process has its own batch statistics; the first's are the ones that get saved.
            for buffer in model.buffers():
                broadcast(buffer)
            score = (
                recipe.score(predict(model, validation), validation.targets) if validation else 0
            )
            latest = snapshot(model)
            if all(score >= row[recipe.measure] for row in state.history):
                state.best = latest
            seconds = time.perf_counter() - started
            state.history.append(
                {"epoch": epoch + 1, "loss": mean_loss, recipe.measure: score, "seconds": seconds}
            )
            going_on = step < steps
            state.latest = latest if going_on else {}
            state.optimizer = optimizer.state_dict()["state"] if going_on else {}
            progress.set_postfix(validation=f"{score:.3f}", refresh=False)
            yield


@torch.no_grad()
def predict(model: nn.Module, examples: Examples, *, batch_size: int = 64) -> np.ndarray:
    """Return the model's output for every example, once and in order, in every process."""
    accelerator = _accelerator()
    model.to(accelerator.device).eval()
    everything = np.arange(len(examples.targets))
    mine = np.array_split(everything, accelerator.num_processes)[accelerator.process_index]
    batches = [mine[start : start + batch_size] for start in range(0, len(mine), batch_size)]
    outputs = [model(*inputs).float().cpu().numpy() for inputs in _load(examples, batches, 0)]
    return np.concatenate(gather_object(outputs))


def accuracy(model: nn.Module, examples: Examples) -> float:
    """Return the fraction of examples that a classifier gets right."""
    return float(np.mean(predict(model, examples).argmax(axis=1) == examples.targets))


def _load(examples: Examples, batches: Sequence[np.ndarray], epoch: int) -> Iterator[list[Tensor]]:
    """Yield each batch on the device. Spare cores make the next ones while a GPU works."""
    device = _accelerator().device
    ahead = (
        device.type == "cuda" and len(batches) > MAX_LOADERS and not isinstance(examples, Arrays)
    )
    workers = min(MAX_LOADERS, THREADS // torch.cuda.device_count()) if ahead else 0
    loader: DataLoader = DataLoader(
        batches,  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=partial(_tensors, examples, epoch),
        num_workers=workers,
        # Python's usual start would import torch, and pickle the corpus, in every epoch.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        pin_memory=ahead,
        generator=torch.Generator(),  # leave the model's random numbers alone
    )
    for inputs in loader:
        yield [tensor.to(device, non_blocking=True) for tensor in inputs]


def _tensors(examples: Examples, epoch: int, indices: Any) -> list[Tensor]:
    return [torch.from_numpy(array) for array in examples.batch(indices, epoch)]


def _accelerator() -> Accelerator:
    gpu = torch.cuda.is_available()
    torch.backends.cudnn.deterministic = True  # or a seed would not fix a run on a GPU
    # One machine may still be decoding its copy of the corpus when the others are ready.
    patience = InitProcessGroupKwargs("nccl" if gpu else "gloo", timeout=timedelta(hours=6))
    return Accelerator(cpu=not gpu, kwargs_handlers=[patience] if "RANK" in os.environ else [])
