"""Time QNodes as quanvolutions, beside PennyLane and whichever of its faster forms are installed.

python benchmarks/qnodes.py OUT.csv

The peers are lightning.qubit and, if it can be imported, jax.jit over the QNode.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pennylane as qml
import torch
from timing import RNG, Row, rate, write

from qpkg import Circuit, Quanv2d, quanvolve

BATCHES = 500, 2_000, 8_000, 32_000  # the best of PennyLane and of JAX lie among these
FRAMES, SPECTROGRAM = (500, 96, 96), (60, 126)
KERNELS = {4: (2, 2), 5: (1, 5), 6: (2, 3)}
Function = Callable[..., Any]


def reuploading(inputs: Any, weights: Any) -> Any:
    wires = range(inputs.shape[-1])
    for layer in weights:
        qml.AngleEmbedding(np.pi * inputs, wires, "Y")
        qml.StronglyEntanglingLayers(layer[None], wires)
    return [qml.expval(qml.Z(wire)) for wire in wires]


def iqp(inputs: Any, weights: Any) -> Any:
    wires = range(inputs.shape[-1])
    qml.IQPEmbedding(inputs, wires, n_repeats=2)
    qml.StronglyEntanglingLayers(weights, wires)
    return [qml.expval(qml.Z(wire)) for wire in wires]


def zz_map(inputs: Any, weights: Any) -> Any:
    wires = range(inputs.shape[-1])
    for j in wires:
        qml.Hadamard(j)
        qml.RZ(2 * qml.math.arctan(inputs[..., j]), j)
    for i, j in combinations(wires, 2):
        qml.IsingZZ((np.pi - inputs[..., i]) * (np.pi - inputs[..., j]), [i, j])
    qml.BasicEntanglerLayers(weights, wires)
    return [qml.expval(qml.X(j) @ qml.Y(j + 1) + 0.5 * qml.Z(j)) for j in wires[:-1]]


def demo(inputs: Any, weights: Any) -> Any:
    for j in range(4):
        qml.RY(np.pi * inputs[..., j], j)
    qml.RandomLayers(weights, range(4))
    return [qml.expval(qml.Z(j)) for j in range(4)]


def entangler(inputs: Any, weights: Any) -> Any:
    wires = range(inputs.shape[-1])
    qml.AngleEmbedding(2 * inputs - 1, wires)
    qml.StronglyEntanglingLayers(weights, wires)
    return [qml.expval(qml.Z(wire)) for wire in wires]


# Each function, with its qubits and the shape of its weights.
QNODES = {
    "three re-uploading layers, 4 qubits": (reuploading, 4, (3, 4, 3)),
    "three re-uploading layers, 6 qubits": (reuploading, 6, (3, 6, 3)),
    "IQP map, 4 qubits": (iqp, 4, (1, 4, 3)),
    "ZZ map with Pauli sums, 5 qubits": (zz_map, 5, (2, 5)),
    "encoded once, random layer, 4 qubits": (demo, 4, (1, 4)),
    "encoded once, two entangling layers, 4 qubits": (entangler, 4, (2, 4, 3)),
    "encoded once, two entangling layers, 6 qubits": (entangler, 6, (2, 6, 3)),
}
TRAINED = [name for name in QNODES if "4 qubits" in name and "IQP" not in name]


def qnode(function: Function, device: str = "default.qubit", **options: Any) -> Any:
    return qml.QNode(function, qml.device(device, **options))


def best(task: Function, n: int, most: int, convert: Function = np.asarray) -> float:
    """Return the rate at the best batch size, on patches that are already cut."""
    batches = [convert(RNG.random((size, n))) for size in {min(size, most) for size in BATCHES}]
    return max(rate(partial(task, x), len(x), seconds=0.3) for x in batches)


def peers(function: Function, n: int, weights: np.ndarray) -> Iterator[tuple[float, str]]:
    with suppress(qml.exceptions.DeviceError):  # it runs a batch one patch at a time
        lightning = partial(qnode(function, "lightning.qubit", wires=n), weights=weights)
        yield best(lightning, n, 100), "lightning.qubit"
    with suppress(ImportError):
        import jax

        # In float32, and with the weights as constants, which both favour it.
        jitted = jax.jit(partial(qnode(function), weights=weights))
        task = lambda x: jax.block_until_ready(jitted(x))  # noqa: E731
        yield best(task, n, BATCHES[-1], jax.numpy.asarray), "jax.jit"


def forward() -> Iterator[Row]:
    for name, (function, n, shape) in QNODES.items():
        weights, (tall, wide) = RNG.uniform(0, 2 * np.pi, shape), KERNELS[n]
        options = {"kernel_size": (tall, wide), "weights": {"weights": weights}}
        broadcast = partial(qnode(function), weights=weights)
        for size, pictures in {"500 frames": FRAMES, "one spectrogram": SPECTROGRAM}.items():
            x = RNG.random(pictures, np.float32)
            ours = partial(quanvolve, x, qnode(function), **options)
            patches, task = ours()[..., 0, :, :].size, f"QNode, {name}: {size}"
            speed = rate(ours, patches)
            yield task, speed, "PennyLane", best(broadcast, n, patches)
            if pictures == FRAMES and (found := sorted(peers(function, n, weights))):
                yield task, speed, found[-1][1], found[-1][0]


def training() -> Iterator[Row]:
    def both_ways(layer: torch.nn.Module, x: torch.Tensor) -> None:
        layer(x).sum().backward()

    def as_function(circuit: Circuit, inputs: Any, weights: Any) -> Any:
        qml.AngleEmbedding(np.pi * inputs, range(4), "Y")
        left = iter(weights)
        for name, wires, angle in circuit.gates:
            getattr(qml, name)(*([] if angle is None else [next(left)]), wires=wires)
        return [qml.expval(qml.Z(wire)) for wire in range(4)]

    layers = {}
    for depth in 1, 5:
        circuit = Circuit.random(depth=depth, seed=11)
        function = partial(as_function, circuit)
        layers[f"Circuit of depth {depth}"] = Quanv2d(circuit, True), function, (4 * depth,)
    for name in TRAINED:
        function, _, shape = QNODES[name]
        layer = Quanv2d(qnode(function), kernel_size=2, weight_shapes={"weights": shape})
        layers[f"QNode, {name}"] = layer, function, shape
    tracked = partial(torch.tensor, dtype=torch.float32, requires_grad=True)
    for name, (layer, function, shape) in layers.items():
        theirs = partial(both_ways, qml.qnn.TorchLayer(qnode(function), {"weights": shape}))
        for clips in 32, 1:
            x, patches = torch.rand(clips, 1, *SPECTROGRAM, requires_grad=True), clips * 30 * 63
            ours = rate(partial(both_ways, layer, x), patches)
            task = f"Quanv2d forward and backward, {name}: batch of {clips}"
            yield task, ours, "TorchLayer", best(theirs, 4, patches, tracked)


def rows() -> Iterator[Row]:
    yield from training()  # first, since JAX leaves threads behind
    yield from forward()


if __name__ == "__main__":
    write(rows(), sys.argv[1])
