import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from qpkg import Circuit, quanvolve

CIRCUIT = Circuit.random(depth=3, seed=1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("depth", [1, 3, 12])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_random_circuits_agree_with_pennylane(k, depth, seed, rng, simulate):
    circuit = Circuit.random(k * k, depth=depth, seed=seed)
    patches = np.vstack([rng.random((30, k * k)), rng.integers(2, size=(10, k * k))])
    features = quanvolve(patches.reshape(-1, k, k), circuit)
    assert features.dtype == np.float32 and np.abs(features).max() <= 1
    expected = simulate(patches, circuit.to_pennylane())
    np.testing.assert_allclose(features[..., 0, 0], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("stride", [1, 2, 3, 5])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_patches_are_those_of_conv2d(k, stride, rng, simulate):
    x, circuit = rng.random((2, 3, 17, 22)), Circuit.random(k * k, seed=3)
    images = torch.from_numpy(x).view(6, 1, 17, 22)
    size = torch.conv2d(images, images[:1, :, :k, :k], stride=stride).shape[2:]
    patches = torch.nn.functional.unfold(images, k, stride=stride).mT.reshape(-1, k * k)
    expected = simulate(patches.numpy(), circuit.to_pennylane()).reshape(2, 3, *size, -1)
    features = quanvolve(x, circuit, stride=stride)
    np.testing.assert_allclose(features, np.moveaxis(expected, -1, 2), atol=1e-5)


def test_threads_layouts_and_types_change_nothing(rng):
    x = rng.random((301, 61, 97), np.float32)
    expected = np.stack([quanvolve(image, CIRCUIT) for image in x])
    for form in x, np.asfortranarray(x), x.astype(float), x.astype(">f4"), torch.from_numpy(x):
        np.testing.assert_array_equal(quanvolve(form, CIRCUIT), expected)
    with ThreadPoolExecutor(4) as pool:
        assert all((z == expected).all() for z in pool.map(quanvolve, [x] * 8, [CIRCUIT] * 8))
    assert isinstance(quanvolve(torch.from_numpy(x), CIRCUIT), torch.Tensor)
    assert quanvolve(x[:0], CIRCUIT).shape == (0, 4, 30, 48)


def test_wrapping_aliases_as_the_simulator_does(rng, simulate):
    patches = rng.uniform(-30, 30, (50, 4)).astype(np.float32)
    features = quanvolve(patches.reshape(-1, 2, 2), CIRCUIT, wrap=True)[..., 0, 0]
    np.testing.assert_allclose(features, simulate(patches, CIRCUIT.to_pennylane()), atol=1e-5)


@pytest.mark.parametrize("where", [(0, 0, 0), (199, 58, 95), (100, 60, 3), (100, 3, 96)])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN"), (np.inf, "infinity"), (1.001, "alias"), (-1e-4, "alias")],
)
def test_one_bad_pixel_is_caught_wherever_it_is(where, value, message):
    x = np.zeros((200, 61, 97), np.float32)
    x[where] = value
    for options in {}, {"stride": 3}, {"shots": 1}:
        with pytest.raises(ValueError, match=message):
            quanvolve(x, CIRCUIT, **options)


@pytest.mark.parametrize(
    ("x", "circuit", "options", "message"),
    [
        (np.zeros((4, 4)), Circuit(5), {}, "1, 4 or 9"),
        (np.zeros((4, 4)), Circuit(16), {}, "1, 4 or 9"),
        (np.zeros(4), CIRCUIT, {}, "H, W"),
        (np.zeros((1, 4)), CIRCUIT, {}, "at least 2"),
        (np.zeros((4, 4)), CIRCUIT, {"stride": 0}, "stride"),
        (np.zeros((4, 4)), CIRCUIT, {"shots": 0}, "shots"),
        (np.zeros((4, 4)), CIRCUIT, {"noise": "vigo"}, "qpkg.Noise"),
        (np.zeros((4, 4), complex), CIRCUIT, {}, "real"),
        (np.full((4, 4), 255, np.uint8), CIRCUIT, {}, "divide by 255"),
        (np.full((4, 4), np.nan), CIRCUIT, {"wrap": True}, "NaN"),
    ],
)
def test_bad_arguments_are_explained(x, circuit, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quanvolve(x, circuit, **options)


@pytest.mark.parametrize("step", [1, -1])
def test_extra_memory_is_under_a_tenth_of_the_output(step, monkeypatch):
    monkeypatch.setattr("qpkg.threads.THREADS", 2)
    x = np.zeros((2000, 96, 96), np.float32)[:, ::step]
    quanvolve(x[0], CIRCUIT)
    tracemalloc.start()
    size = quanvolve(x, CIRCUIT).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * size


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys, qpkg, qpkg.cli
assert not {"numpy", "numba"} & set(sys.modules)
qpkg.quanvolve([[0, 1], [1, 0]], qpkg.Circuit.random())
assert not {"torch", "pennylane", "librosa", "qiskit"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("shape", [(32, 32, 3), (2, 32, 24, 4), (28, 28, 1), (2, 3, 8, 8, 3)])
def test_a_channels_last_picture_is_refused_with_the_remedy(shape):
    import torch

    from qpkg import Quanv2d, iisr

    calls = [lambda x: quanvolve(x, Circuit(4))]
    calls += [iisr] if len(shape) == 5 else [lambda x: Quanv2d(Circuit(4), True)(torch.tensor(x))]
    for call in calls:
        with pytest.raises(ValueError, match=r"channel axis.*moveaxis"):
            call(np.zeros(shape))
    assert quanvolve(np.zeros((32, 1, 32, 3)), Circuit(4)).shape == (32, 1, 4, 16, 1)
