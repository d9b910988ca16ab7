from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import safetensors.torch
import torch

from qpkg import Circuit, Quanv2d, quanvolve

STORED = Path(__file__).parent / "version2"
X = np.linspace(0, 1, 16, dtype=np.float32).reshape(4, 4)


@qml.qnode(qml.device("default.qubit"))
def twice(inputs, weights):
    for layer in weights:
        qml.AngleEmbedding(np.pi * inputs, range(4), "Y")
        qml.BasicEntanglerLayers(layer[None], range(4))
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(1) @ qml.Y(2))]


def test_a_circuit_and_a_layers_state_keep_their_gates_and_features():
    circuit, layer = Circuit.load(STORED / "circuit.json"), Quanv2d(Circuit(4), trainable=True)
    layer.load_state_dict(safetensors.torch.load_file(STORED / "quanv2d.safetensors"))
    for found in circuit, layer.circuit:
        assert [gate.name for gate in found.gates[:4]] == ["Hadamard", "CZ", "Rot", "C[01](RX)"]
    expected = np.load(STORED / "circuit-features.npy")
    np.testing.assert_allclose(quanvolve(X, circuit), expected, 0, 1e-5)
    np.testing.assert_allclose(layer(torch.tensor(X[None])).detach(), expected, 0, 1e-5)


def test_a_qnodes_state_loads_into_that_qnode_alone():
    state = safetensors.torch.load_file(STORED / "quanv2d-qnode.safetensors")
    layer = Quanv2d(twice, kernel_size=2, weight_shapes={"weights": (2, 4)})
    layer.load_state_dict(state)
    expected = np.load(STORED / "qnode-features.npy")
    np.testing.assert_allclose(layer(torch.tensor(X[None])).detach(), expected, 0, 1e-5)
    with pytest.raises(ValueError, match="QNode"):
        Quanv2d(Circuit(4)).load_state_dict(state)
