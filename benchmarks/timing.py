"""What the benchmarks share: a clock, PennyLane as the yardstick, and the table of ratios."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pennylane as qml
import torch

from qpkg import Circuit

Row = tuple[str, float, str, float]  # task, our items a second, the alternative, and its
RNG = np.random.default_rng(0)
BATCHES = {4: (2_000, 8_000, 32_000), 9: (30, 120, 500)}  # PennyLane's best lies among these


def rate(task: Callable[[], Any], items: int, *, seconds: float = 1.0) -> float:
    """Return items a second in the fastest of at least three calls, after one to warm up."""
    task()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        task()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return items / min(times)


def qnode(circuit: Circuit) -> Callable[..., Any]:
    @qml.qnode(qml.device("default.qubit"))
    def run(pixels: Any, angles: Any) -> Any:
        for wire in range(circuit.n_qubits):
            qml.RY(np.pi * pixels[wire], wire)
        left = iter(angles)
        for name, wires, angle in circuit.gates:
            getattr(qml, name)(*([] if angle is None else [next(left)]), wires=wires)
        return [qml.expval(qml.Z(wire)) for wire in range(circuit.n_qubits)]

    return run


def pennylane_rate(circuit: Circuit, patches: int) -> float:
    """Time broadcast PennyLane at its best batch size, on patches that are already cut."""
    sizes = {min(size, patches) for size in BATCHES[circuit.n_qubits]}
    batches = [RNG.random((circuit.n_qubits, size)) for size in sizes]
    return max(rate(partial(qnode(circuit), x, circuit.angles), x.shape[1]) for x in batches)


def write(rows: Iterable[Row], path: str) -> None:
    table = []
    for task, ours, alternative, theirs in rows:
        figures = [f"{float(f'{value:.3g}'):,.10g}" for value in (ours, theirs, ours / theirs)]
        table.append([task, figures[0], alternative, *figures[1:]])
        print(*table[-1], sep=" | ", flush=True)
    columns = ["Task", "qpkg, a second", "Against", "Its rate", "Ratio"]
    pd.DataFrame(table, columns=columns).to_csv(path, index=False)
