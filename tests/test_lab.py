import io
import unicodedata

import numpy as np
import pandas as pd
import pytest

from qpkg.privacy.attacks.cloning import clone, terms
from qpkg.privacy.attacks.inversion import recover
from qpkg.privacy.attacks.solver import Solver
from qpkg.quantum.patches import to_channels
from qpkg.running.parameters import book_tool

lab = book_tool("lab")


def solve(given):
    copy = clone(given["known"], given["known_features"])
    probe = copy @ terms(to_channels(given["probe"], 2).reshape(4, -1).T).T
    return {
        "probe_features": probe.reshape(4, 10, 10),
        "target": recover(given["target_features"], Solver(copy)),
    }


def test_a_solver_gets_full_marks_and_a_copier_none(tmp_path, command, monkeypatch):
    (tmp_path / "class.txt").write_text("student 1\r\nstudent-é\r\n\r\ns3\r\ns4\r\n", "utf-8-sig")
    seeds, seeded = iter(range(4)), np.random.default_rng
    with monkeypatch.context() as patch:
        patch.setattr(np.random, "default_rng", lambda: seeded(next(seeds)))
        secrets = lab.make(tmp_path / "class.txt", tmp_path / "lab")
    assert secrets.stat().st_mode & 0o777 == 0o600
    (answers := tmp_path / "answers").mkdir()
    for name in "student 1", "student-é":
        np.savez(answers / f"{name}.npz", **solve(np.load(tmp_path / "lab/student 1.npz")))
    np.savez(answers / "s3.npz", target=np.array([{}]))
    done = command("lab", "mark", answers, "--secrets", secrets)
    marks = pd.read_csv(io.StringIO(done.stdout))
    assert marks["marks"].tolist() == [2, 0, 0, 0] and "s4.npz" in marks["note"][3]
    assert (
        "in use" in command("lab", "make", tmp_path / "class.txt", "--out", tmp_path / "lab").stderr
    )


@pytest.mark.parametrize(
    "names", ["../up", "=SUM(A1)", "a\nA", "", "@a", "-1", "a;=1", "é\ne\u0301", "あ" * 99]
)
def test_names_must_be_distinct_and_plain(names, tmp_path):
    (tmp_path / "class.txt").write_text(names, "utf-8")
    with pytest.raises(ValueError, match=r"class\.txt"):
        lab.make(tmp_path / "class.txt", tmp_path / "lab")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8", ["विद्यार्थी १", "นักเรียน", "e\u0301le\u0300ve (2)"]),
        ("utf-16", ["विद्यार्थी १", "élève, un"]),
        ("cp1252", ['"élève, un"', "l’élève"]),
    ],
)
def test_names_in_any_script_are_marked_however_they_are_composed(
    encoding, names, tmp_path, capsys
):
    (tmp_path / "class.txt").write_text("\r\n".join(names), encoding)
    secrets = lab.make(tmp_path / "class.txt", tmp_path / "lab")
    (answers := tmp_path / "answers").mkdir()
    with np.load(secrets) as truth:
        for n, name in enumerate(truth["names"]):
            file = unicodedata.normalize("NFD", name).replace("’", "'") + ".npz"
            np.savez(answers / file, **{key: truth[key][n] for key in ("target", "probe_features")})
    (answers / "final version.npz").touch()
    marks = lab.mark(answers, secrets)
    assert marks["student"].tolist() == [unicodedata.normalize("NFC", n.strip('"')) for n in names]
    assert set(marks["marks"]) == {2}
    (line,) = capsys.readouterr().err.splitlines()
    assert "final version.npz" in line
