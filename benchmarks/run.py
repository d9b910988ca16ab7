"""Time qpkg beside what a user would pick instead, and write the ratios as CSV.

python benchmarks/run.py [RECORDINGS [OUT.csv]]

RECORDINGS is a folder of WORD/clip files for the commands; by default, the bundled sample.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import combinations, count
from pathlib import Path

import deployment
import librosa
import numpy as np
import qnodes
import torch
from qiskit_aer import AerSimulator
from skimage import metrics
from timing import RNG, Row, pennylane_rate, rate, write

from qpkg import Circuit, Noise, iisr, invert, load_audio, quanvolve
from qpkg.data.audiovisual import talkers
from qpkg.data.cache import cached
from qpkg.data.commands import SAMPLE, spectrograms, speech_commands
from qpkg.data.faces import photograph
from qpkg.data.word_clips import WordClips
from qpkg.privacy.protectors.quantum import Quanvolution
from qpkg.quantum import ibm

TABLE = "book/results/benchmarks.csv"
SHAPES = {
    "1,000 frames": (1000, 96, 96),
    "4,000 spectrograms": (4000, 60, 126),
    "one spectrogram": (60, 126),
}


def layer() -> Iterator[Row]:
    deep = (Circuit.random(depth=7, seed=seed) for seed in count())
    circuits = {
        "2×2, one layer": Circuit.random(seed=3),
        "2×2, 40 gates": next(circuit for circuit in deep if len(circuit.gates) == 40),
        "3×3, one layer": Circuit.random(9, seed=3),
        "3×3, depth 8": Circuit.random(9, depth=8, seed=3),
    }
    for name, circuit in circuits.items():
        for size, shape in SHAPES.items():
            if circuit.n_qubits == 9 and size == "4,000 spectrograms":
                continue
            x = RNG.random(shape, np.float32)
            patches, task = x.size // circuit.n_qubits, f"{name}: {size}"
            ours = rate(partial(quanvolve, x, circuit), patches)
            yield task, ours, "PennyLane", pennylane_rate(circuit, patches)
            if name == "2×2, one layer":
                yield task, ours, "x.copy()", rate(x.copy, patches)


def device_noise() -> Iterator[Row]:
    circuit, x = Circuit.yang2021([1, 2, 3, 4]), RNG.random((200, 60, 126), np.float32)
    for name in "vigo", "melbourne":
        physical, aer = ibm.transpiled(circuit, name), AerSimulator.from_backend(ibm.backend(name))
        binds = [{pixel: RNG.random(500) for pixel in physical.parameters}]
        submit = partial(aer.run, physical, parameter_binds=binds, shots=1024)
        theirs = rate(lambda submit=submit: submit().result(), 500)
        ours = rate(partial(quanvolve, x, circuit, noise=Noise.ibm(name), shots=1024), x.size // 4)
        yield f"{name} with 1,024 shots: 200 spectrograms", ours, "Aer, batched binds", theirs


def features() -> Iterator[Row]:
    def with_librosa() -> None:
        for path in corpus.clips["path"]:
            wave, _ = librosa.load(path, sr=16_000)
            mel = librosa.feature.melspectrogram(
                y=wave, sr=16_000, n_fft=1024, hop_length=128, n_mels=60
            )
            librosa.power_to_db(mel)

    corpus = speech_commands()
    ours, theirs = (
        rate(task, len(corpus.clips)) for task in (partial(spectrograms, corpus), with_librosa)
    )
    yield "files to spectrograms: 400 clips", ours, "librosa loop", theirs
    path = corpus.clips["path"][0]
    theirs = rate(partial(librosa.load, path, sr=16_000), 1)
    yield "load_audio: one FLAC clip", rate(partial(load_audio, path), 1), "librosa.load", theirs


def attacks() -> Iterator[Row]:
    def with_scikit_image(frames: np.ndarray) -> None:
        for a, b in combinations(frames, 2):
            metrics.peak_signal_noise_ratio(a, b, data_range=1)
            metrics.structural_similarity(a, b, data_range=1)

    theirs = rate(partial(with_scikit_image, RNG.random((20, 96, 96), np.float32)), 190)
    for n, m in (4, 5), (30, 29):
        ours = rate(partial(iisr, RNG.random((n, m, 96, 96), np.float32)), n * m * (n * m - 1) // 2)
        yield f"iisr, in pairs: {n} clips of {m}×96×96", ours, "scikit-image", theirs
    photo = photograph(125)
    clip = np.stack([photo[n : n + 96, n : n + 96] for n in range(29)])
    for depth in 1, 4:
        circuit = Circuit.random(depth=depth, seed=3)
        ours = rate(partial(invert, quanvolve(clip, circuit), circuit), clip.size // 4)
        theirs = pennylane_rate(circuit, clip.size // 4)
        yield f"invert, depth {depth}: 29×96×96", ours, "PennyLane, encoding", theirs


def mouth_clips() -> Iterator[Row]:
    def deliver() -> None:
        for indices in np.arange(256).reshape(-1, 32):
            layer(torch.from_numpy(clips.batch(indices, 0)[0]))

    circuit = Circuit.random(seed=3)
    with tempfile.TemporaryDirectory() as folder:
        corpus, _ = cached(talkers("drawn"), folder, size=106)  # training crops it to 96
        clips, layer = WordClips(corpus, "train", 29, {}, ["video"]), Quanvolution(circuit)
        ours = rate(deliver, 256)
    theirs = pennylane_rate(circuit, 29 * 48 * 48) / (29 * 48 * 48)
    yield "cached 29×96×96 clips, loaded and protected", ours, "PennyLane", theirs


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else SAMPLE
    groups = [layer(), device_noise(), features(), mouth_clips(), attacks()]
    groups += [deployment.commands(folder), deployment.client(folder), qnodes.rows()]
    write((row for group in groups for row in group), sys.argv[2] if sys.argv[2:] else TABLE)
