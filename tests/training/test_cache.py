"""A run is trained again whenever its model computes something else, and only then."""

import subprocess
import sys

import av
import numpy as np
import pytest

from qpkg import parts
from qpkg.data import Arrays
from qpkg.fingerprint import fingerprint
from qpkg.training import Recipe, fit

MODEL = """
import numpy as np
import pennylane as qml
import torch
import qpkg
from qpkg.privacy import protector

GAIN = 1.0
unrelated = 1
noise = np.random.default_rng()

def squash(x):
    import helper_{n}
    return helper_{n}.bend(GAIN * x) * float(open("gain.txt").read())

@qml.qnode(qml.device("default.qubit"))
def circuit(x):
    qml.RY(x, 0)
    return qml.expval(qml.Z(0))

def protect(clip):
    return 1 * clip

class Net(torch.nn.Linear):
    "A docstring."
    guard: object

    def __init__(self):
        super().__init__(4, 2)
        self.guard = protector("model_{n}:protect", np.zeros((1, 1, 2, 2)))

    def forward(self, x):
        x = self.guard(x).flatten()
        x = x * 1 if self.training else x  # a comment
        return super().forward(squash(circuit(x).float().view(-1, 4)))
"""
EDITS = {
    "a QNode": ("model", "qml.RY(x, 0)", "qml.RY(2 * x, 0)", True),
    "a protector": ("model", "1 * clip", "0 * clip", True),
    "a constant": ("model", "GAIN = 1.0", "GAIN = 2.0", True),
    "training alone": ("model", "x * 1 if", "x * 2 if", True),
    "another module": ("helper", "x + 0", "x + 1", True),
    "a file that it reads": ("gain", "1", "2", True),
    "a comment": ("model", "a comment", "another", False),
    "a docstring": ("model", "A docstring.", "Another.", False),
    "what it never reaches": ("model", "unrelated = 1", "unrelated = 2", False),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_trains_anew_if_it_matters(edit, tmp_path, monkeypatch, rng):
    n, (file, old, new, matters) = list(EDITS).index(edit), EDITS[edit]
    files = {name: tmp_path / f"{name}_{n}.py" for name in ("model", "helper")}
    files["gain"] = tmp_path / "gain.txt"
    for name, text in {
        "model": MODEL.format(n=n),
        "helper": "bend = lambda x: x + 0",
        "gain": "1",
    }.items():
        files[name].write_text(text)
    monkeypatch.chdir(tmp_path)
    data = Arrays(rng.random((8, 1, 2, 2), np.float32), np.arange(8) % 2)

    def checkpoint():
        parts.load(f"helper_{n}:bend")
        splits = {"train": data, "validation": data}
        return fit(
            parts.load(f"model_{n}:Net"), splits, Recipe(1), seed=0, cache="cache"
        ).checkpoint

    before = checkpoint()
    assert checkpoint() == before
    files[file].write_text(files[file].read_text().replace(old, new))
    assert (checkpoint() != before) == matters


def test_a_function_edited_in_a_cell_counts():
    def cell(source):
        exec(
            f"def gate(x): return {source}\nclass Net:\n  def forward(self, x): return gate(x)",
            scope,
        )
        return fingerprint(scope["Net"]()).text

    scope = {"__name__": "__main__"}
    assert cell("x + 1") == cell("x + 1") != cell("x + 2")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_lazy_import_counts_whether_or_not_it_was_used(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    keys = []
    for n in 1, 2:
        (tmp_path / f"late_{n}.py").write_text(f"def shift(x): return x + {n}")
        scope = {"__name__": "__main__"}
        exec(f"lazy from late_{n} import shift\nlazy import not_installed", scope)
        exec("def front(x): return shift(x) if x else not_installed.fill(x)", scope)
        keys.append(fingerprint(scope["front"]))
        assert scope["front"](1) == 1 + n and fingerprint(scope["front"]) == keys[-1]
    assert keys[0] != keys[1]


def test_compiled_functions_are_told_apart():
    assert fingerprint(av.open) == fingerprint(av.open) != fingerprint(av.logging.get_level)


def test_a_key_is_the_same_in_any_process():
    code = """if True:
        import torch
        from qpkg.fingerprint import fingerprint
        from qpkg.models import keyword_spotter
        from qpkg.training import loop
        torch.manual_seed(0)
        print(fingerprint(keyword_spotter("quanv+dscnn"), loop._epochs))
    """
    warmed = "import qpkg.quantum.ibm, qpkg.privacy.evaluation, os\n" + code
    first, second = (
        subprocess.check_output([sys.executable, "-c", text], env={"NUMBA_NUM_THREADS": threads})
        for text, threads in [(code, "1"), (warmed, "3")]
    )
    assert first == second


def test_an_edit_during_a_study_waits_for_the_next(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parts, "PINNED", {})
    (tmp_path / "changing.py").write_text("value = 1")
    parts.load("changing:value", pin=True)
    (tmp_path / "changing.py").write_text("value = 2")
    assert parts.load("changing:value") == 1
    parts.PINNED.clear()
    assert parts.load("changing:value") == 2
