"""Time the layer, and training, on a GPU: python benchmarks/cuda.py OUT.csv"""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import torch
from timing import RNG, Row, rate, write

from qpkg import Circuit, Quanv2d, quanvolve
from qpkg.data import Arrays
from qpkg.models import keyword_spotter
from qpkg.training import Recipe, fit


def layer_rows() -> Iterator[Row]:
    def both_ways(layer: Quanv2d, x: torch.Tensor) -> None:
        layer(x).sum().backward()

    for name, depth in {"one layer": 1, "depth 7": 7}.items():
        circuit = Circuit.random(depth=depth, seed=3)
        for count in 1, 1000:
            x, size = torch.rand(count, 1, 96, 96), f"{name}: {count:,} of 96×96"
            timed = partial(rate, items=x.numel() // 4, seconds=0.2)
            ours, theirs = (timed(partial(quanvolve, y, circuit)) for y in (x.cuda(), x))
            yield f"quanvolve, {size}", ours, "qpkg on the CPU", theirs
            layers = [Quanv2d(circuit, trainable=True).to(device) for device in ("cuda", "cpu")]
            ours, theirs = (timed(partial(both_ways, q, x.to(q.angles.device))) for q in layers)
            yield f"Quanv2d forward and backward, {size}", ours, "qpkg on the CPU", theirs


def training_rows() -> Iterator[Row]:
    clips = Arrays(RNG.random((1600, 1, 60, 126), np.float32), RNG.integers(10, size=1600))
    splits = {"train": clips, "validation": Arrays(clips.inputs[:64], clips.targets[:64])}

    def clips_a_second(name: str, replay: bool) -> float:
        def build() -> torch.nn.Module:
            model = keyword_spotter(name)
            model.back.replayable = replay
            return model

        run = fit(build, splits, Recipe(3), seed=0, cache=None)
        return len(clips.targets) / run.history["seconds"].min()

    for name in "quanv+uatt", "quanv+resnet":
        ours, theirs = (clips_a_second(name, replay) for replay in (True, False))
        yield f"fit, {name}: clips", ours, "the same without CUDA graphs", theirs


if __name__ == "__main__":
    write(chain(layer_rows(), training_rows()), sys.argv[1])
