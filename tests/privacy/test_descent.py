import numpy as np
import pennylane as qml
import pytest
import torch

from qpkg import Circuit, Quanv2d, invert, quanvolve
from qpkg.data.faces import photograph
from qpkg.privacy.attacks.cloning import clone
from qpkg.privacy.attacks.descent import clone_weights
from qpkg.privacy.metrics.ssim import ssim

FACE = photograph(96)[24:72, 24:72]
DEVICE = qml.device("default.qubit")


@qml.qnode(DEVICE)
def twice(inputs, weights):
    wires = range(len(inputs))
    for layer in weights:
        qml.AngleEmbedding(np.pi * inputs, wires, "Y")
        qml.StronglyEntanglingLayers(layer[None], wires)
    return [qml.expval(qml.Z(wire)) for wire in wires]


@qml.qnode(DEVICE)
def products(inputs, weights):
    qml.IQPEmbedding(inputs, range(4))
    qml.StronglyEntanglingLayers(weights, range(4))
    return [qml.expval(2 * pauli(wire)) for wire in range(4) for pauli in (qml.X, qml.Z)]


def layer(qnode=twice, *, seed=0, qubits=4, **sizes):
    torch.manual_seed(seed)
    shapes = {"weights": (2, qubits, 3)}
    return Quanv2d(qnode, False, weight_shapes=shapes, **{"kernel_size": 2} | sizes)


@pytest.mark.parametrize("qnode", [twice, products])
def test_a_qnode_and_its_weights_bring_the_picture_back(qnode):
    options = {"kernel_size": 2, "weights": layer(qnode).qnode_weights}
    assert ssim(invert(quanvolve(FACE, qnode, **options), qnode, **options), FACE) > 0.95


@pytest.mark.parametrize(
    "made",
    [
        lambda: layer(),
        lambda: layer(kernel_size=(1, 3), qubits=3),
        lambda: layer(stride=1, padding="same"),
        lambda: layer(kernel_size=(2, 1), in_channels=2),
        lambda: Quanv2d(Circuit.random(depth=2, seed=5), stride=1),
        lambda: Quanv2d(Circuit.random(2, depth=2, seed=1), kernel_size=(1, 2)),
    ],
    ids=["channels apart", "rectangle", "overlapping", "channels together", "circuit", "pair"],
)
def test_a_layer_of_any_shape_is_inverted(made):
    layer, x = made(), torch.tensor(np.stack([FACE, 0.9 * FACE])[None, :, :24, :24])
    found = invert(layer(x), layer)
    assert found.shape == x.shape and ssim(found.numpy(), x.numpy()).mean() > 0.85


@pytest.mark.parametrize("harmonics", [1, 2])
def test_a_clone_is_inverted_without_the_key(harmonics, rng):
    circuit = Circuit.random(depth=2, seed=5) if harmonics == 1 else twice
    options = {"kernel_size": 2, "weights": layer().qnode_weights if harmonics == 2 else None}
    known, face = rng.random((80, 80)), FACE[:24, :24]
    copy = clone(known, quanvolve(known, circuit, **options), harmonics=harmonics)
    assert ssim(invert(quanvolve(face, circuit, **options), copy), face) > 0.95


def test_known_gates_give_up_their_weights():
    secret, guess, known = layer(seed=1), layer(seed=2), torch.rand(1, 32, 32)
    before = guess.weights.clone()
    copy, error = clone_weights(guess, known, secret(known))
    assert error < 1e-4 and torch.equal(guess.weights, before) and repr(copy) == repr(guess)
    assert ssim(invert(secret(torch.tensor(FACE[None])), copy).numpy()[0], FACE) > 0.95
    with pytest.raises(ValueError, match="do not match"):
        clone_weights(guess, known, secret(known)[:3])


def test_what_cannot_be_inverted_is_refused():
    features, noisy = np.zeros((4, 3, 3)), qml.noise.insert(twice, qml.RX, 0.1)
    for circuit, options, message in [
        (layer(noisy), {}, "Clone it"),
        (layer(), {"kernel_size": 3}, "its own sizes"),
        (layer(products), {}, r"shape \(\.\.\., 8"),
        (np.zeros((4, 80)), {}, "coefficients of a clone"),
    ]:
        with pytest.raises(ValueError, match=message):
            invert(features, circuit, **options)
