"""QNodes against PennyLane itself, which sees one patch at a time as ``unfold`` cuts it."""

import copy
import functools
import itertools
import math
import random
import re
import tracemalloc
from math import acos
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import safetensors.torch
import torch
from scipy.stats import unitary_group

from qpkg import Circuit, Noise, Quanv2d, quanvolve
from qpkg.quantum import differentiable, fallback, kernel, statevector, teams

DEVICE = qml.device("default.qubit")
X = np.random.default_rng(1).random((4, 6), np.float32)
ONE = [qml.Hadamard, qml.S, qml.T, qml.SX, qml.Y, qml.RX, qml.RY, qml.RZ, qml.PhaseShift, qml.Rot]
TWO = [qml.CNOT, qml.CNOT, qml.CZ, qml.CY, qml.SWAP, qml.ISWAP, qml.CRX, qml.CRot, qml.IsingXX]
TWO += [qml.IsingZZ, qml.IsingXY, qml.ControlledPhaseShift, qml.SingleExcitation]
ENCODINGS = [
    lambda a, b, w: np.pi * a,
    lambda a, b, w: 0.3 - 2 * a,
    lambda a, b, w: (np.pi - a) * (np.pi - b),
    lambda a, b, w: qml.math.arctan(a**2) + b / 3,
    lambda a, b, w: w * a + w,
    lambda a, b, w: qml.math.sin(w + a) * qml.math.exp(-b),
]


def random_qnode(seed, n_pixels):
    """Draw encodings, gates and observables. Even seeds encode each pixel once, linearly."""
    rng = random.Random(seed)
    wires = rng.sample([0, 1, 2, "a", "b", 7], rng.randint(2, 5))
    plan = []
    for _ in range(1 if seed % 2 == 0 else rng.randint(1, 3)):
        for pixel in range(min(n_pixels, 6)):
            encoding = rng.choice(ENCODINGS[:2] if seed % 2 == 0 else ENCODINGS)
            pixels = (pixel + seed) % n_pixels, rng.randrange(n_pixels)
            plan.append(
                (rng.choice([qml.RX, qml.RY]), [wires[pixel % len(wires)]], encoding, pixels)
            )
        for gate in rng.choices(ONE + TWO, k=rng.randint(3, 10)):
            picks = rng.choices(range(5), k=3)
            plan.append((gate, rng.sample(wires, 1 + (gate in TWO)), None, picks))

    def word():
        factors = [
            rng.choice([qml.X, qml.Y, qml.Z])(w) for w in rng.sample(wires, rng.randint(1, 2))
        ]
        return functools.reduce(qml.prod, factors)

    observables = [word() for _ in range(rng.randint(1, 4))]
    observables.append(1.5 * word() - 0.7 * word() + 0.2 * qml.Identity(wires[0]))

    @qml.qnode(DEVICE)
    def qnode(inputs, w, v):
        values = [w[0, 0], w[0, 1], 2 * w[1, 0] - v, w[1, 1] * v, 0.9]
        for gate, where, encoding, picks in plan:
            if encoding:
                gate(encoding(inputs[..., picks[0]], inputs[..., picks[1]], v), where)
            else:
                count = gate.num_params  # PennyLane's Rot cannot mix tensors and numbers
                gate(*(values[i % 4 if count > 1 else i] for i in picks[:count]), wires=where)
        return [qml.expval(observable) for observable in observables]

    return qnode


def per_patch(qnode, x=X, wrapped=lambda patch: patch, **weights):
    patches = x.reshape(len(x) // 2, 2, -1, 2).transpose(0, 2, 1, 3).astype(float)
    rows = [[np.ravel(qnode(wrapped(p.ravel()), **weights)) for p in row] for row in patches]
    return np.moveaxis(np.array(rows), -1, 0)


def of(body, device=DEVICE, **options):
    """Make a QNode on four wires, whose encoding is ``body``."""

    @qml.qnode(device, **options)
    def qnode(inputs):
        body(inputs)
        qml.CNOT([0, 1])
        qml.RX(0.4, 1)
        return [qml.expval(qml.Z(wire)) for wire in range(4)]

    return qnode


def plain(inputs):
    for j in range(4):
        qml.RY(np.pi * inputs[j], j)


def engine(qnode):
    return Quanv2d(qnode, kernel_size=2).engine


@pytest.mark.parametrize("seed", range(60))
def test_random_qnodes_agree_with_pennylane_in_values_and_gradients(seed):
    rng, _ = random.Random(seed), torch.manual_seed(seed)
    size, stride, padding = (
        [rng.randint(low, high) for _ in "hw"] for low, high in [(1, 3), (1, 3), (0, 1)]
    )
    channels = rng.choice([1, 2])
    qnode = random_qnode(seed, channels * size[0] * size[1])
    sizes = {"kernel_size": size, "stride": stride, "padding": padding}
    layer = Quanv2d(qnode, weight_shapes={"w": (2, 2), "v": 1}, in_channels=channels, **sizes)
    assert "PennyLane" not in layer.engine
    x = torch.rand(3, channels, 11, 14, requires_grad=True)
    inputs = [x, layer.w, layer.v]

    patches = torch.nn.functional.unfold(x.double(), **sizes).mT
    z = qnode(patches.flatten(0, 1), layer.w.double(), layer.v.double())
    expected = torch.stack([v.expand(len(z[0])) for v in z]).unflatten(1, (3, -1)).transpose(0, 1)
    d_out = torch.randn_like(expected) / 4

    def gradients(out):
        found = torch.autograd.grad(out, inputs, d_out.to(out), materialize_grads=True)
        return [gradient.double() for gradient in found]

    theirs, flat = gradients(expected), torch.cat([layer.w.flatten(), layer.v[None]])
    in_torch = differentiable.in_torch(layer.plan().engine, x, layer.window, flat)
    for out in layer(x), in_torch, layer(x.double()):
        torch.testing.assert_close(out.flatten(2).double(), expected, atol=1e-5, rtol=0)
        torch.testing.assert_close(gradients(out.flatten(2)), theirs, atol=1e-4, rtol=0)
    array = quanvolve(
        x.detach().numpy(), qnode, in_channels=channels, weights=layer.qnode_weights, **sizes
    )
    np.testing.assert_allclose(array.reshape(expected.shape), expected.detach(), 0, 1e-5)


W = np.random.default_rng(0).uniform(0, 6, (3, 4, 3))
UNITARY = unitary_group.rvs(8, random_state=0)
PENNYLANES, LINEAR = qml.numpy.array(W[0, :, 0]), torch.nn.Linear(4, 3).double()
COMPILED = {
    "demo": lambda x: [plain(x), qml.RandomLayers(qml.numpy.array(W[0, :1]), range(4))],
    "rows": lambda x: [qml.RY(x[:, j], j) for j in range(4)],
    "loop": lambda x: [qml.RX(value * math.pi, j) for j, value in enumerate(x)],
    "numpy": lambda x: qml.AngleEmbedding(np.arccos(np.clip(2 * x - 1, -0.9, 0.9)), range(4)),
    "autograd": lambda x: qml.AngleEmbedding(qml.numpy.sin(x) * qml.numpy.ones(4), range(4)),
    "tensors": lambda x: [qml.RY(w * x.astype(float)[j], j) for j, w in enumerate(PENNYLANES)],
    "arrays": lambda x: qml.AngleEmbedding(PENNYLANES * x, range(4)),
    "linear": lambda x: qml.AngleEmbedding(LINEAR(x), range(3)),
    "math": lambda x: [qml.RY(math.sin(x[j]) + acos(x[j]), j) for j in range(4)],
    "torch": lambda x: qml.AngleEmbedding(torch.tensor(W[0, :, 0]) * torch.atan(x).cos(), range(4)),
    "stack": lambda x: qml.AngleEmbedding(torch.stack([x[3], x[0] * x[1]], dim=-1), range(2)),
    "matrix": lambda x: qml.AngleEmbedding(W[:, :, 0] @ (x - x.mean()) + np.max(x), range(3)),
    "threshold": lambda x: qml.AngleEmbedding(np.where(x > 0.5, 3.0, x) + (x < 0.2), range(4)),
    "iqp": lambda x: [qml.IQPEmbedding(x, range(4), n_repeats=2), qml.H(0), qml.H(3)],
    "qaoa": lambda x: qml.QAOAEmbedding(x, W.reshape(-1)[:16].reshape(2, 8), range(4)),
    "amplitudes": lambda x: qml.AmplitudeEmbedding(x - 0.3, [2, 0, 1], pad_with=0.1),
    "deep": lambda x: [(plain(x), qml.StronglyEntanglingLayers(W, range(4))) for _ in range(12)],
    "wrapped": lambda x: [qml.H(2), qml.ctrl(qml.adjoint(qml.Rot), [2, 3], [1, 0])(*x[:3], 0)],
    "unitary": lambda x: [plain(x), qml.QubitUnitary(UNITARY, [3, 0, 1])],
    "prepared": lambda x: [qml.BasisState([1, 0], [0, 1]), plain(x), qml.Toffoli([0, 1, 2])],
    "seeded": lambda x: [plain(x), Circuit.random(seed=1).to_pennylane()],
    "constant": lambda x: qml.RX(0.3, 0),
}  # fmt: skip


@pytest.mark.parametrize("name", COMPILED)
def test_qnodes_as_people_write_them_are_compiled(name):
    qnode = of(COMPILED[name])
    wrapped = torch.tensor if name in ("torch", "stack", "linear") else np.array
    wrapped = np.atleast_2d if name == "rows" else wrapped
    assert "PennyLane" not in engine(qnode)
    with torch.no_grad():
        expected = per_patch(qnode, wrapped=wrapped)
    np.testing.assert_allclose(quanvolve(X, qnode, kernel_size=2), expected, 0, 1e-5)


def test_the_engine_is_chosen_and_no_new_circuit_compiles_a_kernel():
    assert engine(of(COMPILED["demo"])) == "compiled terms"
    assert engine(of(COMPILED["iqp"])) == "state vector"
    for seed in 0, 1:
        layer = Quanv2d(random_qnode(seed, 4), kernel_size=2, weight_shapes={"w": (2, 2), "v": ()})
        layer(torch.rand(1, 1, 4, 4, requires_grad=bool(seed))).sum().backward()
    for module in kernel, statevector:
        assert len(module.evaluate.signatures) == len(module.differentiate.signatures) == 1


def test_observables_may_be_matrices_and_a_single_one_is_one_channel():
    matrix = W[0, :2, :2] + W[0, :2, :2].T
    for observable in qml.Hermitian(matrix, 1) @ qml.X(0), qml.Projector([1, 0], [0, 2]), qml.H(3):
        qnode = qml.QNode(lambda x, o=observable: (plain(x), qml.expval(o))[1], DEVICE)
        assert "PennyLane" not in engine(qnode)
        np.testing.assert_allclose(quanvolve(X, qnode, kernel_size=2), per_patch(qnode), 0, 1e-5)


def test_a_wide_shallow_kernel_runs_through_its_light_cones(rng):
    @qml.qnode(qml.device("default.qubit", wires=36))
    def qnode(inputs):
        qml.AngleEmbedding(inputs, range(36), "Y")
        for wire in range(36):
            qml.CZ([wire, (wire + 1) % 36])
        return [qml.expval(qml.X(wire)) for wire in range(36)]

    x = rng.random(36)
    expected = np.sin(x) * np.cos(np.roll(x, 1)) * np.cos(np.roll(x, -1))
    np.testing.assert_allclose(
        quanvolve(x.reshape(6, 6), qnode, kernel_size=6).ravel(), expected, 0, 1e-5
    )


@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize("size", [2, 3, (1, 4)])
def test_same_padding_is_that_of_conv2d(size):
    x = torch.rand(1, 1, 5, 6)
    weight = torch.rand(1, 1, *np.broadcast_to(size, 2))

    @qml.qnode(DEVICE)
    def qnode(inputs):
        qml.RY(inputs @ weight.flatten(), 0)
        return qml.expval(qml.Z(0))

    out = Quanv2d(qnode, kernel_size=size, stride=1, padding="same")(x)
    torch.testing.assert_close(out, torch.conv2d(x, weight, padding="same").cos())


def test_a_circuit_takes_the_same_sizes(rng):
    circuit, x = Circuit.random(6, depth=2, seed=0), rng.random((2, 3, 5, 7))

    @qml.qnode(DEVICE)
    def qnode(inputs):
        qml.AngleEmbedding(np.pi * inputs, range(6), "Y")
        circuit.to_pennylane()
        return [qml.expval(qml.Z(wire)) for wire in range(6)]

    sizes = {"kernel_size": (2, 1), "stride": (1, 2), "padding": (1, 0), "in_channels": 3}
    expected = quanvolve(x, qnode, **sizes)
    np.testing.assert_allclose(quanvolve(x, circuit, **sizes), expected, 0, 1e-5)
    np.testing.assert_allclose(quanvolve(x, circuit, shots=10**6, **sizes), expected, 0, 1e-2)
    trained = Quanv2d(circuit, True, **sizes)(torch.tensor(x).float())
    np.testing.assert_allclose(trained.detach(), expected, 0, 1e-5)


def caught(x):
    try:
        rare = bool(x[0] == 0.125)
    except Exception:
        rare = False
    qml.RX(2.0 * rare, 0)


BRANCHING = {
    "rare": lambda x: qml.X(0) if x[0] == 0.125 else None,
    "any": lambda x: qml.X(0) if np.any(np.isclose(x, 0.125)) else None,
    "largest": lambda x: qml.X(int(np.argmax(x))),
    "builtin": lambda x: qml.RX(max(x), 0),
    "count": lambda x: [qml.SX(0) for _ in range(int(4 * x[1]))],
    "basis": lambda x: qml.BasisEmbedding((x > 0.5).astype(int), range(4)),
    "cond": lambda x: qml.cond(x[0] < 0.13, qml.X)(0),
    "caught": caught,
    "truths": lambda x: qml.RX(1.0 * ((x[0] < 0.13) + (x[0] < 0.14)), 0),
    "type": lambda x: qml.RX(1.0 if isinstance(x[0], float) else 2.0, 0),
    "measured": lambda x: [plain(x), qml.cond(qml.measure(0), qml.X)(2)],
}


@pytest.mark.parametrize("name", BRANCHING)
def test_gates_that_depend_on_the_input_are_never_frozen(name):
    qnode, x = of(BRANCHING[name]), X.copy()
    x[2, 4] = 0.125
    assert engine(qnode).startswith("PennyLane, because")
    np.testing.assert_allclose(quanvolve(x, qnode, kernel_size=2), per_patch(qnode, x), 0, 1e-5)


class Owner:
    generator = np.random.default_rng(0)

    def draw(self):
        return self.generator.random()


@pytest.mark.parametrize(
    "draw",
    [
        random.random,
        np.random.default_rng(0).random,
        lambda: np.random.rand(),  # noqa: NPY002
        lambda: np.random.default_rng().random(),
        lambda: random.Random().random(),
        lambda: torch.rand(()),
        Owner().draw,
    ],
)
def test_rare_randomness_is_noticed(draw):
    assert "random" in engine(of(lambda x: qml.X(0) if draw() < 1e-9 else plain(x)))


def test_what_varies_from_call_to_call_varies_from_patch_to_patch():
    calls = itertools.count()
    for body in (
        lambda x: qml.RX(next(calls), 0),
        lambda x: qml.RandomLayers(W[0], range(4), seed=None),
    ):
        out = quanvolve(np.zeros((4, 6)), of(body), kernel_size=2)
        assert np.ptp(out, axis=(1, 2)).max() > 0.01


def test_a_closure_is_read_afresh_and_its_parameters_train():
    array, parameter = np.ones(4), torch.nn.Parameter(torch.ones(2))

    class Own(qml.operation.Operation):
        def decomposition(self):
            return [qml.RY(array[0], 2)]

    for body in lambda x: qml.AngleEmbedding(array * x, range(4)), lambda x: Own(wires=2):
        for array[0] in 1, 2:
            out = quanvolve(X, of(body), kernel_size=2)
            np.testing.assert_allclose(out, per_patch(of(body)), 0, 1e-5)
    qnode = of(lambda x: [qml.RX(parameter[0] * x[0], 0), qml.RY(parameter[1], 1)])
    layer, x = Quanv2d(qnode, kernel_size=2), torch.rand(1, 2, 2)
    for _ in range(2):
        ours, theirs = (
            torch.autograd.grad(sum(out), parameter)[0]
            for out in (layer(x).flatten(), qnode(x.flatten()))
        )
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
        parameter.data += 1


MIXED = qml.device("default.mixed", wires=4)
MODEL = qml.NoiseModel({qml.noise.op_eq(qml.CNOT): lambda op, **_: qml.BitFlip(0.2, op.wires[0])})
NOISY = {
    "channel": lambda: of(lambda x: [plain(x), qml.AmplitudeDamping(0.3, 2)], MIXED),
    "device": lambda: of(plain, qml.noise.insert(MIXED, qml.BitFlip, 0.2, before=True)),
    "pure device": lambda: of(plain, qml.noise.insert(DEVICE, qml.RX, 0.2)),
    "model": lambda: qml.add_noise(of(plain, MIXED), MODEL),
}


@pytest.mark.parametrize("name", NOISY)
def test_noise_and_transforms_are_honoured(name):
    qnode = NOISY[name]()
    out = quanvolve(X, qnode, kernel_size=2)
    np.testing.assert_allclose(out, per_patch(qnode), 0, 1e-5)
    assert np.abs(out - quanvolve(X, of(plain), kernel_size=2)).max() > 0.01
    assert Quanv2d(qnode, kernel_size=2).plan().takes_batches()


@pytest.mark.filterwarnings("ignore:Setting shots on device")
def test_shots_are_honoured_wherever_they_are_set():
    x, exact = np.tile(X[:2, :2], (10, 10)), quanvolve(X[:2, :2], of(plain), kernel_size=2).ravel()
    for qnode, options in [
        (of(plain, qml.device("default.qubit", seed=0), shots=4), {}),
        (of(plain, qml.device("default.qubit", seed=0, shots=4)), {}),
        (of(plain, qml.device("default.qubit", seed=0)), {"shots": 4}),
    ]:
        out = quanvolve(x, qnode, kernel_size=2, **options)
        assert set(out.ravel()) == {-1, -0.5, 0, 0.5, 1}
        np.testing.assert_allclose(out.mean(axis=(1, 2)), exact, atol=0.2)


@pytest.mark.parametrize("branches", [False, True])
def test_pennylane_passes_gradients_and_shows_its_progress(branches, monkeypatch, capsys):
    @qml.qnode(MIXED)
    def qnode(inputs, w):
        qml.RY(w[0] * inputs[0] + inputs[3], 0)
        qml.BitFlip(0.1, 0)
        qml.RX(w[1] if not branches or inputs[1] > 0.5 else -inputs[2], 0)
        return [qml.expval(qml.Z(0)), qml.expval(qml.Y(0))]

    monkeypatch.setattr(fallback, "PATIENCE", 0)
    layer = Quanv2d(qnode, kernel_size=(1, 4), weight_shapes={"w": 2})
    x = torch.tensor(X[None, :, :4], requires_grad=True)
    ours = torch.autograd.grad(layer(x).sum(), [x, layer.w])
    theirs = torch.autograd.grad(sum(sum(qnode(row, layer.w)) for row in x[0]), [x, layer.w])
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    assert "on PennyLane, because" in capsys.readouterr().err


def chain(inputs):
    qml.AngleEmbedding(inputs, range(36))
    qml.BasicEntanglerLayers(np.ones((3, 36)), range(36))


@pytest.mark.parametrize(
    ("qnode", "options", "message"),
    [
        (of(plain), {"kernel_size": None}, "needs kernel_size"),
        (plain, {}, "QNode, not function"),
        (of(plain), {"noise": Noise.depolarizing(0.1)}, "noise is for a Circuit"),
        (of(plain), {"seed": 0}, "seed is for a Circuit"),
        (of(plain, shots=[5, 6]), {}, "shot vector"),
        (of(plain), {"padding": "same"}, "stride=1"),
        (of(plain), {"in_channels": 3}, r"\(\.\.\., 3, H, W\)"),
        (of(plain), {"weights": {"w": 1.0}}, "takes the weights"),
        (random_qnode(0, 4), {}, "takes the weights"),
        (random_qnode(0, 4), {"weights": {"w": np.ones((2, 2)), "v": np.nan}}, "NaN"),
        (of(plain), {"kernel_size": 40}, "1024 pixels"),
        (of(chain), {"kernel_size": 6}, "too wide.*qubits"),
        (of(lambda x: qml.RX(np.log(x[0] - 0.01), 0)), {}, "NaN"),
        (qml.QNode(lambda x: qml.state(), DEVICE), {}, "must return expectations"),
        (of(plain, qml.device("default.qubit", wires=2)), {}, "wires"),
        (of(plain), {"kernel_size": 1}, "out of bounds"),
    ],
)
def test_what_cannot_run_is_refused_with_the_reason(qnode, options, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        quanvolve(np.zeros((6, 6)), qnode, **{"kernel_size": 2} | options)


@pytest.mark.parametrize("name", ["demo", "deep", "iqp"])
def test_bad_and_empty_inputs(name):
    qnode = of(COMPILED[name])
    assert quanvolve(np.zeros((0, 6, 6)), qnode, kernel_size=2).shape == (0, 4, 3, 3)
    for x in np.full((2, 2), np.nan), torch.full((2, 2), torch.inf, requires_grad=True):
        with pytest.raises(ValueError, match="NaN or infinity"):
            quanvolve(x, qnode, kernel_size=2)


def test_a_lost_gradient_is_refused():
    @qml.qnode(DEVICE)
    def qnode(inputs, w):
        qml.RX(float(inputs[0]) + w, 0)
        return qml.expval(qml.Z(0))

    layer = Quanv2d(qnode, kernel_size=2, weight_shapes={"w": 1})
    layer(torch.ones(1, 2, 2)).sum().backward()
    torch.testing.assert_close(layer.w.grad, -(1 + layer.w).sin())
    with pytest.raises(ValueError, match="no gradient"):
        layer(torch.rand(1, 2, 2, requires_grad=True))


def test_large_inputs_take_little_memory_and_threads_change_nothing(rng):
    x, qnode = rng.random((1500, 64, 64), np.float32), of(COMPILED["iqp"])
    last = quanvolve(x[-1], qnode, kernel_size=2)
    tracemalloc.start()
    out = quanvolve(x, qnode, kernel_size=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * out.nbytes
    np.testing.assert_array_equal(out[-1], last)


def test_one_large_image_is_taken_in_bands(rng, monkeypatch):
    x, qnode = rng.random((37, 20)), of(COMPILED["iqp"])
    whole = quanvolve(x, qnode, kernel_size=2, stride=(3, 1), padding=1)
    monkeypatch.setattr("qpkg.quantum.engine.FEATURES_HELD", 256)
    banded = quanvolve(x, qnode, kernel_size=2, stride=(3, 1), padding=1)
    np.testing.assert_array_equal(banded, whole)


def test_torchs_threads_return_results_in_order_and_pass_errors_on():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        team = teams.beside_torch()
        assert team.map(lambda job: job * job, range(9)) == [job * job for job in range(9)]
        with pytest.raises(ZeroDivisionError):
            team.map(lambda job: 1 / job, [1, 0, 2])
    finally:
        torch.set_num_threads(before)


@qml.qnode(DEVICE)
def layers(inputs, weights):
    for layer in weights:
        qml.AngleEmbedding(inputs, range(4))
        qml.BasicEntanglerLayers(layer[None], range(4))
    return [qml.expval(qml.Z(wire)) for wire in range(4)]


@pytest.mark.parametrize("depth", [1, 2])
def test_gradients_of_gradients_and_of_large_batches_agree_with_double_precision(depth):
    layer = Quanv2d(layers, kernel_size=2, stride=1, weight_shapes={"weights": (depth, 4)})
    x = torch.rand(12, 1, 48, 48, requires_grad=True)

    def first(x, **options):
        return torch.autograd.grad(layer(x).square().mean(), [x, layer.weights], **options)

    def second(x):
        return torch.autograd.grad(first(x, create_graph=True)[1].square().sum(), x)[0].float()

    torch.testing.assert_close(first(x), first(x.double()), atol=1e-5, rtol=0, check_dtype=False)
    small = x[:1, :, :3, :3]
    torch.testing.assert_close(second(small), second(small.double()), atol=1e-5, rtol=0)
    functional = torch.func.grad(lambda x: layer(x).square().mean())(small)
    torch.testing.assert_close(functional, first(small)[0], atol=1e-5, rtol=0)


def test_weights_follow_torchlayer_and_the_state_identifies_the_circuit():
    shapes, x = {"weights": (2, 4)}, torch.rand(1, 2, 2)
    make = functools.partial(Quanv2d, kernel_size=2, weight_shapes=shapes)
    torch.manual_seed(0)
    theirs = qml.qnn.TorchLayer(layers, shapes)
    torch.manual_seed(0)
    layer, loaded = make(layers), make(layers, False, init_method=torch.nn.init.zeros_)
    torch.testing.assert_close(layer(x).flatten(), theirs(x.flatten()))
    assert not loaded.weights.any() and not list(loaded.parameters())
    for source in theirs, layer:
        loaded.weights.zero_()
        loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(source.state_dict())))
        torch.testing.assert_close(loaded(x), layer(x))

    twin = copy.deepcopy(layer)
    twin.weights.data += 1
    assert repr(twin) == repr(layer) and not torch.allclose(twin(x), layer(x))
    changed = qml.QNode(lambda inputs, weights: layers.func(2 * inputs, weights), DEVICE)
    others = [make(changed), make(qml.set_shots(layers, 9)), make(layers, stride=1)]
    for other, difference in zip(others, ["circuit", "shots", "window"], strict=True):
        assert repr(other) != repr(layer)
        with pytest.raises(ValueError, match=difference):
            other.load_state_dict(layer.state_dict())


def test_copies_share_their_device():
    qnode = qml.QNode(layers.func, qml.device("lightning.qubit", wires=4), shots=2)
    layer, x = (
        Quanv2d(qnode, False, kernel_size=2, weight_shapes={"weights": (1, 4)}),
        torch.rand(1, 8, 8),
    )
    assert not torch.equal(copy.deepcopy(layer)(x), layer(x))


def test_the_manuals_example_trains_a_colour_layer():
    page = (Path(__file__).parents[2] / "book/manual/circuits.md").read_text()
    code, names = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {}
    exec(code, names)
    assert len([line for line in code.splitlines() if line]) <= 10
    assert names["features"].shape == (8, 4, 16, 16)
    names["features"].sum().backward()
    assert names["layer"].weights.grad.abs().max() > 0 and "PennyLane" not in names["layer"].engine
