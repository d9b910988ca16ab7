"""Time the layer on a GPU: python benchmarks/cuda.py OUT.csv"""

import sys
from collections.abc import Iterator
from functools import partial

import torch
from timing import Row, rate, write

from qpkg import Circuit, Quanv2d, quanvolve


def rows() -> Iterator[Row]:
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


if __name__ == "__main__":
    write(rows(), sys.argv[1])
