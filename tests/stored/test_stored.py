import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from qpkg import Circuit, Quanv2d, quanvolve
from qpkg.audit import report
from qpkg.data.cache import read_frames, read_wave
from qpkg.data.commands import SAMPLE
from qpkg.release.decode import decode
from qpkg.release.encode import encode
from qpkg.results import provenance, recorded
from qpkg.running.parameters import book_tool
from qpkg.training.checkpoints import Checkpoint


@pytest.fixture
def stored(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "version1", tmp_path / "stored")
    packed = (folder / "dct.key.jsonl.gz").read_bytes()
    (folder / "dct.key.jsonl").write_bytes(gzip.decompress(packed))
    for key in folder.glob("*.key.jsonl"):
        key.chmod(0o600)
    return folder


def test_a_circuit_and_a_layers_state_give_the_features_that_they_gave(stored):
    x, expected = np.linspace(0, 1, 16).reshape(4, 4), np.load(stored / "circuit-features.npy")
    np.testing.assert_allclose(
        quanvolve(x, Circuit.load(stored / "circuit.json")), expected, 0, 1e-6
    )
    layer = Quanv2d(Circuit(4), trainable=True)
    layer.load_state_dict(safetensors.torch.load_file(stored / "quanv2d.safetensors"))
    np.testing.assert_allclose(layer(torch.tensor(x[None])).detach(), expected, 0, 1e-5)


def test_checkpoints_open_whole(stored):
    done, begun = (
        Checkpoint.load(stored / f"checkpoint{s}.safetensors") for s in ("", "-unfinished")
    )
    assert [row["epoch"] for row in done.history] == [1, 2] and done.history[:1] == begun.history
    assert done.best["3.weight"].shape == begun.optimizer[0]["exp_avg"].shape == (10, 16)
    assert begun.latest.keys() == begun.best.keys() and not done.latest


def test_a_decoded_recording_opens(stored):
    file = str(stored / "recording.safetensors")
    assert read_frames([file], [12], 25).shape == (1, 25, 12, 12)
    assert read_wave(file, 12, 25).shape == (16_000,) and read_wave(file, 12, 25).max() > 0.1


@pytest.mark.parametrize(
    ("folder", "name"),
    [(name, name) for name in ("quanv", "noise", "certified", "dct")]
    + [("interrupted", "one-shot")],
)
def test_a_release_and_its_key_resume(folder, name, stored, read_release):
    out = stored / folder
    before = {path: path.read_bytes() for path in out.glob("*.npz")}
    shutil.copy(SAMPLE / "yes/piper-john_nohash_0.flac", stored / "recordings/again.flac")
    assert encode(stored / "recordings", name, out) == (3, 0)
    rows = read_release(out)
    assert sorted(rows) == [("again.flac", 0), ("no.flac", 0), ("yes.flac", 0)]
    assert all(path.read_bytes() == content for path, content in before.items())
    if name == "quanv":
        np.testing.assert_allclose(rows["again.flac", 0], rows["yes.flac", 0], atol=1e-3)


def test_an_audits_folder_is_still_known_as_one(stored):
    report.check_folder(stored / "audit")
    assert json.loads((stored / "audit/report.json").read_text())["verdict"] == "leaks"


def test_a_lab_is_marked(stored):
    with np.load(stored / "lab.secrets.npz") as truth:
        answer = {part: truth[part][0] for part in ("probe_features", "target")}
    np.savez(stored / "student 1.npz", **answer)
    assert book_tool("lab").mark(stored, stored / "lab.secrets.npz")["marks"].tolist() == [2]


@pytest.mark.parametrize("part", [None, "curves", "confusions"])
def test_results_open_whole(part, stored):
    plain = pd.read_csv(stored / "results" / (f"kws-{part}.csv" if part else "kws.csv"))
    pd.testing.assert_frame_equal(recorded("kws", part, folder=stored / "results"), plain)
    assert provenance("kws", folder=stored / "results")["settings"]["recipe"]["epochs"] == 2


def test_releases_decode(stored):
    decode(stored / "certified", stored / "words", key=stored / "certified.key.jsonl")
    words = pd.read_csv(stored / "words/words.csv").set_index("file")["word"]
    assert words.to_dict() == {"no.flac": "word 0", "yes.flac": "word 1"}
    sounds = decode(stored / "quanv", stored / "back", key=stored / "quanv.key.jsonl")
    assert sorted(path.name for path in sounds) == ["no.wav", "yes.wav"]
