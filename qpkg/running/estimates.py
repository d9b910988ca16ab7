"""Estimate a study's time, memory and disk from a few real steps of each kind of case."""

import os
import random
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import psutil

from qpkg.running.jobs import Case, fixed_threads

REPEATS = "seed", "fold"  # cases that differ only in these cost the same
PATIENCE_SECONDS = 60  # after this, the kinds that are left count as the mean of those tried


@dataclass
class Cost:
    """Seconds, and bytes of disk."""

    preparing: float = 0.0
    training: float = 0.0
    testing: float = 0.0
    disk: float = 0.0
    counted: set[Path | None] = field(default_factory=set)


def rehearse(
    cases: Sequence[Case], cost: Cost, *, scale: float = 1.0, test_scale: float = 1.0
) -> None:
    """Add the cost of some cases from an empty cache.

    The real training split is ``scale`` times theirs, and the real test split ``test_scale`` times.
    """
    from qpkg.training.loop import Pending, on_fit

    trained = 0.0  # when the last run of the present case was done

    def stand_in(run: Pending) -> bool:
        nonlocal trained
        started = time.perf_counter()
        if run.path not in cost.counted:  # cases share some runs
            cost.counted.add(run.path)
            tried.training += repeats * scale * run.seconds()
            tried.disk += repeats * sum(x.nbytes for x in run.model.state_dict().values())
        trained = time.perf_counter()
        tried.testing -= repeats * (trained - started)
        return True

    kinds: dict[str, list[Case]] = {}
    for case in cases:
        rest = {name: value for name, value in case.keywords.items() if name not in REPEATS}
        kinds.setdefault(repr([case.func.__name__, rest]), []).append(case)
    tried, count, begun = Cost(), 0, time.perf_counter()
    watching = on_fit.set(stand_in)
    try:
        with fixed_threads():
            for alike in random.Random(0).sample(list(kinds.values()), len(kinds)):
                repeats, started = len(alike), time.perf_counter()
                trained = started
                alike[0]()
                tested = test_scale * (time.perf_counter() - trained)
                tried.testing += repeats * (trained - started + tested)
                count += repeats
                if time.perf_counter() - begun > PATIENCE_SECONDS and "RANK" not in os.environ:
                    break
    finally:
        on_fit.reset(watching)
    for name in "training", "testing", "disk":
        setattr(cost, name, getattr(cost, name) + getattr(tried, name) * len(cases) / max(1, count))


def report(cost: Cost, cache: Path, jobs: int) -> pd.DataFrame:
    """Print and return the estimates. Raises if the disk is too small."""
    torch = sys.modules.get("torch")
    on_gpu = torch.cuda.max_memory_allocated() if torch and torch.cuda.is_available() else 0
    at_once = min(jobs, psutil.cpu_count() or 1)
    estimates = {
        "decoding (hours)": cost.preparing / 3600,
        "training (hours)": cost.training / 3600,
        "testing (hours)": cost.testing / 3600,
        f"time with {jobs} job(s) (hours)": (
            cost.preparing + (cost.training + cost.testing) / at_once
        )
        / 3600,
        "memory of a process (GB)": _peak_memory() / 1e9,
        "memory of a GPU (GB)": on_gpu / 1e9,
        "disk (GB)": cost.disk / 1e9,
    }
    lines = (f"  {name:<30}{value:9.3f}" for name, value in estimates.items())
    print("Estimates, from an empty cache:", *lines, sep="\n", file=sys.stderr)
    cache.mkdir(parents=True, exist_ok=True)
    if cost.disk > (room := shutil.disk_usage(cache).free + size_of(cache)):
        raise ValueError(
            f"the study needs about {cost.disk / 1e9:.1f} GB in {cache}, which has "
            f"{room / 1e9:.1f} GB: choose another --out, or a smaller study"
        )
    return pd.Series(estimates).rename_axis("quantity").reset_index(name="estimate")


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("[!.]*.safetensors"))


def _peak_memory() -> int:
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
