import json
import random

import numpy as np
import pennylane as qml
import pytest
from scipy.stats import unitary_group

from qpkg import Circuit, quanvolve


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
        qml.X(0) @ qml.Y(1),
        qml.exp(qml.X(0) @ qml.Z(2), 0.3j),
        qml.StronglyEntanglingLayers(np.arange(24.0).reshape(2, 4, 3), range(4)),
        qml.RandomLayers(qml.numpy.array([[1.0, 2, 3, 4]]), range(4)),
        *(qml.QubitUnitary(unitary_group.rvs(2**n, random_state=n), range(n)) for n in (1, 2, 3)),
    ],
    ids=lambda op: op.name,
)
def test_any_unitary_operation_can_be_imported(op, rng, simulate):
    ops = [qml.RX(0.4, 0), op, *Circuit.random(depth=3, seed=0).to_pennylane()]
    patches = rng.random((5, 4))
    features = quanvolve(patches.reshape(5, 2, 2), Circuit.from_pennylane(ops, 4))
    np.testing.assert_allclose(features[..., 0, 0], simulate(patches, ops), atol=1e-5)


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


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format": "qpkg.circuit", "version": 2}'])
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
