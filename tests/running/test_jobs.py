import json
import os
import re
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from qpkg.results import provenance, recorded
from qpkg.training.checkpoints import Checkpoint

# Two threads a run, whatever the tests themselves are given.
USUAL = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}


@pytest.fixture(scope="module")
def study(six_speakers):
    words = ["run", "kws", "--data", six_speakers, "-p", "pattern", "{word}_{speaker}_{n}"]
    return [*words, "-p", "folds", "3", "-p", "models", "quanv+dscnn,resnet", "-p", "epochs", "3"]


@pytest.fixture(scope="module")
def alone(study, command, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    done = command(*study, "--out", out, "--jobs", 1, env=USUAL)
    assert done.returncode == 0, done.stderr
    return out


def same_tables(first, second):
    for part in None, "speakers", "confusions", "curves":
        tables = (recorded("kws", part, folder=folder) for folder in (first, second))
        pd.testing.assert_frame_equal(
            *(t.drop(columns="seconds", errors="ignore") for t in tables), check_exact=True
        )


def test_six_speakers_are_each_tested_once_and_their_words_stay_text(alone):
    speakers = recorded("kws", "speakers", folder=alone).query("model == 'resnet'")
    assert sorted(speakers["speaker"]) == list(range(6)) and set(speakers["clips"]) == {18}
    assert set(recorded("kws", "confusions", folder=alone)["word"]) == {"007", "null", "=2+3"}
    assert not re.search(r"(^|,)=", (alone / "kws-confusions.csv").read_text(), re.M)
    cell = json.loads((alone / "kws.ipynb").read_bytes())["cells"][1]["source"]
    assert list(provenance("kws", folder=alone)["settings"]) == [line.split()[0] for line in cell]


def test_jobs_give_the_tables_of_one_process_even_after_a_kill(study, alone, command, tmp_path):
    words = [sys.executable, "-m", "qpkg", *study, "--out", tmp_path, "--jobs", "2"]
    run = psutil.Popen(words, env=USUAL, stderr=subprocess.PIPE, text=True)
    while not (saved := list(tmp_path.glob("cache/[!.]*.safetensors"))) and run.poll() is None:
        time.sleep(0.02)
    next(p for p in run.children(recursive=True) if "popen_loky" in " ".join(p.cmdline())).kill()
    errors = run.communicate()[1]
    assert run.returncode == 1 and "a job died" in errors and not list(tmp_path.glob("kws*"))
    before = Checkpoint.load(saved[0]).history
    assert subprocess.run(words, env=USUAL, capture_output=True).returncode == 0
    assert Checkpoint.load(saved[0]).history[: len(before)] == before
    same_tables(alone, tmp_path)


def test_shares_merge_without_training_again(study, alone, command, tmp_path):
    for share in "1/2", "2/2":
        assert command(*study, "--out", tmp_path, "--share", share, env=USUAL).returncode == 0
    trained = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/[!.]*")}
    assert not list(tmp_path.glob("kws*"))
    command(*study, "--out", tmp_path, "--jobs", 2, env=USUAL)
    assert trained == {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/[!.]*")}
    same_tables(alone, tmp_path)


def test_an_estimate_trains_nothing_and_knows_the_disk(study, alone, command, tmp_path):
    done = command(*study, "--out", tmp_path, "--estimate", "-p", "epochs", 30_000)
    found = {
        name: float(value) for name, value in re.findall(r"  (\w+).*\) +([\d.]+)", done.stderr)
    }
    assert done.returncode == 0 and found["training"] > 0.1 and "disk" in found
    (kept,) = tmp_path.rglob("[!.]*.*")  # no checkpoint, and no result
    assert kept.parent.name == "spectrograms" and found["disk"] >= kept.stat().st_size / 1e9


def test_plain_papermill_types_its_parameters_and_takes_a_profile_quietly(six_speakers, tmp_path):
    from qpkg.running.parameters import NOTEBOOKS

    given = {"data": six_speakers, "pattern": "{word}_{speaker}_{n}", "models": "dscnn"}
    given |= {"augment": "false", "seeds": "(0, 1)", "batch_size": 16, "epochs": 1}
    words = [NOTEBOOKS / "kws.ipynb", "out.ipynb", "-f", NOTEBOOKS / "profiles/laptop.yml"]
    words += [str(word) for pair in given.items() for word in ("-p", *pair)]
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"  # noqa: PTH120
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "capture_output": True}
    done = subprocess.run([sys.executable, "-m", "papermill", *words], text=True, **options)
    assert done.returncode == 0 and "unknown parameter" not in done.stderr, done.stderr
    settings = provenance("kws", folder=tmp_path / "_build")["settings"]
    assert settings["archive"] == "speech_commands_test_set_v0.02"  # from the profile
    assert [settings[name] for name in ("augment", "seeds", "batch_size")] == [False, [0, 1], 16]


def test_a_worker_that_grows_is_replaced_quietly():
    script = """
import os, sys, time
from qpkg.running.jobs import _in_workers, each

def grow(number):
    vars(sys).setdefault("held", []).append(b"x" * 400_000_000)
    time.sleep(1.1)  # how often a worker's memory is looked at
    return os.getpid()

print(len(set(_in_workers(each(grow, number=range(6)), 2))))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert int(done.stdout) > 2 and not done.stderr
