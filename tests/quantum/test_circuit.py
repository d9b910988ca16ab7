import json
import random

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.stats import unitary_group

from qpkg import Circuit, Noise, Quanv2d, quanvolve
from qpkg.quantum import gates, ibm


def test_a_seed_fixes_the_circuit_and_no_seed_ignores_global_generators():
    assert Circuit.random(seed=np.int64(3)) == Circuit.random(seed=3) != Circuit.random(seed=4)
    random.seed(0)
    first = Circuit.random()
    random.seed(0)
    assert Circuit.random() != first


def test_random_circuits_follow_the_published_recipe():
    circuit = Circuit.random(4, depth=1000, seed=0)
    names = [gate.name for gate in circuit.gates]
    assert len(circuit.angles) == 4000
    assert set(names) == {"RX", "RY", "RZ", "CNOT"}
    assert names.count("CNOT") / len(names) == pytest.approx(0.3, abs=0.02)


def test_the_papers_circuits_match_their_closed_forms(rng):
    x, (a, b, g, d) = rng.random(4), rng.uniform(0, 6, 4)
    c, s, sin, cos = np.cos(np.pi * x), np.sin(np.pi * x), np.sin, np.cos
    z0 = c[0] * c[3] * (cos(a) * cos(g) * cos(d) - sin(a) * sin(d)) - s[0] * sin(g) * cos(d)
    expected = {
        Circuit.yang2021: [z0, c[1] * c[2], c[2], c[3]],
        Circuit.wang2023: [
            c[0] * cos(a), c[0] * c[1] * cos(a), c[2], c[2] * c[3] * cos(g) - s[3] * sin(g),
        ],
    }  # fmt: skip
    for make, values in expected.items():
        features = quanvolve(x.reshape(2, 2), make([a, b, g, d]))
        np.testing.assert_allclose(features.ravel(), values, atol=1e-6)


@pytest.mark.parametrize(
    "op",
    [
        qml.Hadamard(1),
        qml.Toffoli([2, 0, 3]),
        qml.adjoint(qml.S(0)),
        qml.ctrl(qml.Rot(1, 2, 3, wires=0), control=[1, 3], control_values=[0, 1]),
        qml.IsingXY(0.7, [3, 1]),
        qml.QFT(range(4)),
        qml.pow(qml.SX(2), 3),
        qml.PauliRot(0.3, "XIY", [3, 0, 1]),
        qml.MultiControlledX([3, 1, 0, 2], [1, 0, 1]),
        qml.ApproxTimeEvolution(qml.X(0) @ qml.Z(1) + 0.5 * qml.Y(1), 0.4, 2),
        qml.X(0) @ qml.Y(1),
        qml.exp(qml.X(0) @ qml.Z(2), 0.3j),
        qml.StronglyEntanglingLayers(np.arange(24.0).reshape(2, 4, 3), range(4)),
        qml.RandomLayers(qml.numpy.array([[1.0, 2, 3, 4]]), range(4)),
        *(qml.QubitUnitary(unitary_group.rvs(2**n, random_state=n), range(n)) for n in (1, 2, 3)),
    ],
    ids=lambda op: op.name,
)
def test_any_unitary_operation_can_be_imported(op, rng, simulate, tmp_path):
    ops = [qml.RX(0.4, 0), op, *Circuit.random(depth=3, seed=0).to_pennylane()]
    patches = rng.random((5, 4))
    circuit, x = Circuit.from_pennylane(ops, 4), patches.reshape(5, 2, 2)
    np.testing.assert_allclose(quanvolve(x, circuit)[..., 0, 0], simulate(patches, ops), atol=1e-5)
    circuit.save(tmp_path / "c.json")
    layer = Quanv2d(Circuit(4))
    layer.load_state_dict(Quanv2d(Circuit.load(tmp_path / "c.json")).state_dict())
    features = layer(torch.tensor(x[:, None]))[..., 0, 0]
    np.testing.assert_allclose(features, simulate(patches, ops), atol=1e-5)
    undone = Circuit(4, circuit.gates + circuit.inverse().gates)
    np.testing.assert_allclose(quanvolve(x, undone), quanvolve(x, Circuit(4)), atol=1e-5)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (qml.BitFlip(0.1, 0), "not a unitary"),
        (qml.BasisState([1], 0), "not a unitary"),
        (qml.QubitUnitary(np.ones((2, 2)), 0), "not a unitary"),
        (qml.expval(qml.Z(0)), "not a unitary"),
        (qml.RX(0.1, 4), "from 0 to 3"),
        (qml.RX(0.1, "a"), "from 0 to 3"),
        (qml.RX(np.nan, 0), "finite"),
        (qml.RX([0.1, 0.2], 0), "batch"),
    ],
)
def test_other_operations_are_refused(op, message):
    with pytest.raises(ValueError, match=message):
        Circuit.from_pennylane([op], 4)


def test_round_trips_are_exact_and_the_file_is_private(tmp_path):
    circuit, path = Circuit.random(9, depth=3), tmp_path / "key.json"
    circuit.save(path)
    assert Circuit.load(path) == circuit == Circuit.from_pennylane(circuit.to_pennylane(), 9)
    assert path.stat().st_mode & 0o077 == 0
    assert list(tmp_path.iterdir()) == [path]


def test_a_version_1_file_opens_even_as_windows_saves_it(tmp_path):
    gates = [{"name": "RY", "wires": [1], "angle": 0.5}, {"name": "CNOT", "wires": [1, 0]}]
    record = {"format": "qpkg.circuit", "version": 1, "n_qubits": 4, "gates": gates}
    (tmp_path / "c.json").write_text(json.dumps(record, indent=1), "utf-8-sig", newline="\r\n")
    expected = Circuit.from_pennylane([qml.RY(0.5, 1), qml.CNOT([1, 0])], 4)
    assert Circuit.load(tmp_path / "c.json") == expected


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format": "qpkg.circuit", "version": 3}'])
def test_a_bad_file_is_named(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(ValueError, match=r"bad\.json"):
        Circuit.load(tmp_path / "bad.json")


def test_only_a_drawing_shows_the_angles():
    circuit = Circuit.yang2021([1.25, 2, 3, 4])
    assert "RX(1.25)" in circuit.draw()
    assert "1.25" not in repr(circuit)


def test_a_bare_template_is_one_operation():
    template = qml.BasicEntanglerLayers(np.ones((1, 4)), wires=range(4))
    assert Circuit.from_pennylane(template, 4) == Circuit.from_pennylane([template], 4)
    with pytest.raises(ValueError, match="call it first"):
        Circuit.from_pennylane(qml.BasicEntanglerLayers, 4)


@pytest.mark.parametrize("name", [name for name, (wires, _) in gates.SHAPES.items() if wires])
def test_each_named_gate_is_kept_and_trains_only_its_own_angles(name):
    width, count = gates.SHAPES[name]
    wires, x = [2, 0, 3, 1][:width], torch.rand(4, dtype=torch.float64)

    def written(angles):
        return [getattr(qml, name)(*angles[:count], wires=wires), qml.RX(angles[count], 2)]

    @qml.qnode(qml.device("default.qubit"))
    def qnode(angles):
        qml.AngleEmbedding(np.pi * x, range(4), "Y")
        written(angles)
        return [qml.expval(qml.Z(wire)) for wire in range(4)]

    angles = [0.5 + i for i in range(count + 1)]
    circuit, tensor = Circuit.from_pennylane(written(angles), 4), torch.tensor(angles).double()
    assert circuit.to_pennylane() == written(angles) and circuit.angles == tuple(angles)
    layer, mix = Quanv2d(circuit, trainable=True), torch.arange(4.0)
    (layer(x.float().view(1, 2, 2)).flatten() @ mix).backward()
    (torch.stack(qnode(tensor.requires_grad_())) @ mix.double()).backward()
    torch.testing.assert_close(layer.angles.grad, tensor.grad.float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("position", [qml.Hadamard, qml.CZ, qml.Identity, qml.Rot, "all"])
def test_a_devices_noise_falls_on_the_gates_as_written(position, rng, simulate):
    template = qml.StronglyEntanglingLayers(np.ones((1, 2, 3)), [2, 3])
    ops = [qml.Hadamard(0), qml.CZ([0, 1]), qml.Identity(1), template]
    mixed = qml.device("default.mixed", wires=4)
    if position == "all":
        device = qml.noise.insert(mixed, qml.BitFlip, 0.2)
    else:
        flip = qml.NoiseModel(
            {qml.noise.op_eq(position): lambda op, **_: qml.BitFlip(0.2, op.wires[0])}
        )
        device = qml.add_noise(mixed, flip)
    circuit, patches = Circuit.from_pennylane(ops, 4), rng.random((3, 4))
    features = quanvolve(patches.reshape(3, 2, 2), circuit, noise=Noise.pennylane(device))
    np.testing.assert_allclose(features[..., 0, 0], simulate(patches, ops, device=device), 0, 1e-5)
    assert np.abs(features[..., 0, 0] - simulate(patches, ops)).max() > 0.05


def test_an_ibm_device_spends_one_cnot_on_a_cz():
    circuit = Circuit.from_pennylane([qml.H(0), qml.Barrier([0, 1]), qml.CZ([0, 1])], 4)
    assert ibm.transpiled(circuit, "vigo").count_ops()["cx"] == 1
    x = np.full((2, 2), 0.3)
    assert (
        0
        < np.abs(quanvolve(x, circuit, noise=Noise.ibm("vigo")) - quanvolve(x, circuit)).max()
        < 0.2
    )


def test_angles_that_the_author_did_not_write_never_train():
    assert Circuit.from_pennylane([qml.QFT(range(4)), qml.RX(0.5, 0)], 4).angles == (0.5,)
    tied = Circuit.from_pennylane(qml.IQPEmbedding([0.1, 0.2], [0, 1]), 4)
    parts = Circuit.from_pennylane(qml.exp(qml.X(0) @ qml.Z(2), 0.3j), 4)
    for circuit in tied, parts:
        with pytest.raises(ValueError, match="another experiment"):
            Quanv2d(circuit, trainable=True)
    with pytest.raises(ValueError, match="only in parts"):
        quanvolve(np.zeros((2, 2)), parts, noise=Noise.pennylane(qml.device("default.qubit")))


@pytest.mark.parametrize(
    "gate",
    [("device", (0,)), ("C[2](RX)", (0, 1), 1.0), ("Rot", (0,), 1.0), ("PauliRot[XZ]", (0,), 1.0)],
)
def test_a_malformed_gate_is_refused(gate):
    with pytest.raises(ValueError, match=r"unknown gate|needs"):
        Circuit(4, (gate,))
