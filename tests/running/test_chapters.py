import json

import pytest

from qpkg.results import RECORDED, provenance, recorded
from qpkg.running import parameters as profiles
from qpkg.running.parameters import NOTEBOOKS


@pytest.mark.parametrize("chapter", profiles.chapters())
def test_a_committed_notebook_is_executed_small_and_complete(chapter):
    text = (NOTEBOOKS / f"{chapter}.ipynb").read_text("utf-8")
    code = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    # nbval compares nothing in a cell that has no execution count.
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert len(text) < 1.5e6 and "injected-parameters" not in text
    assert text.count("{exercise}") == text.count("{solution-start}") >= 3
    for cell in code:
        if any("image/png" in output.get("data", {}) for output in cell["outputs"]):
            assert cell["metadata"]["mystnb"]["image"]["alt"]
    assert profiles.parameters(chapter, "reduced", {}) == profiles.defaults(chapter)


@pytest.mark.parametrize("name", ["reduced", "laptop", "full"])
def test_every_setting_of_a_profile_reaches_a_chapter(name):
    known = {key for chapter in profiles.chapters() for key in profiles.defaults(chapter)}
    assert profiles.profile(name).keys() <= known


@pytest.mark.parametrize("chapter", sorted(path.stem for path in RECORDED.glob("*.json")))
def test_recorded_results_come_from_real_data(chapter):
    assert "synthetic" not in provenance(chapter)["data"]
    assert set(recorded(chapter)["data"]) == {provenance(chapter)["data"]}


def test_text_from_the_command_line_takes_each_parameters_type():
    texts = {"seeds": "[3, 4]", "models": "quanv+uatt", "learning_rate": "1e-3"}
    texts |= {"augment": "false", "snr_db": "none"}
    values = profiles.parameters("kws", "laptop", texts)
    assert [values[name] for name in texts] == [[3, 4], ["quanv+uatt"], 0.001, False, None]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["kws", "-p", "epoch", 1], "Did you mean 'epochs'"),
        (["kws", "-p", "epochs", "many"], "epochs takes"),
        (["kws", "-p", "epochs"], "-p NAME VALUE"),
        (["kws", "--profile", "huge"], "laptop"),
        (["kws", "--data", "nowhere"], "not a folder"),
        (["bloch", "--out", NOTEBOOKS], "overwrite"),
        (["kws", "--out", __file__], "not a folder"),
        (["nothing"], "bloch"),
    ],
)
def test_a_bad_command_stops_before_any_work(words, message, tmp_path, command):
    done = command("run", *words, cwd=tmp_path)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_the_full_profile_runs_on_a_folder_like_v001(v001, tmp_path, command):
    fewer = "-p", "epochs", 1, "-p", "seeds", 7, "-p", "models", "quanv+uatt,conv+att"
    done = command(
        "run", "kws", "--profile", "full", "--data", tmp_path, "--out", "o", *fewer, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    runs, record = recorded("kws", folder=tmp_path / "o"), provenance("kws", folder=tmp_path / "o")
    assert runs[["model", "seed"]].to_numpy().tolist() == [["quanv+uatt", 7], ["conv+att", 7]]
    assert runs["accuracy"].between(0, 1).all()
    papers = {"epochs": 1, "batch_size": 16, "learning_rate": 0.02, "optimizer": "sgd"}
    assert record["settings"]["recipe"].items() >= papers.items()
    assert record["data"] == v001.name and str(tmp_path) not in json.dumps(record)
