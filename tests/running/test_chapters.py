import json
import subprocess
import sys

import pytest

from qpkg.results import RECORDED, provenance, recorded
from qpkg.running import parameters
from qpkg.running.chapters import copy_chapters
from qpkg.running.parameters import NOTEBOOKS


@pytest.mark.parametrize("chapter", parameters.chapters())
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
    assert parameters.settle(chapter, {"profile": "reduced"}) == parameters.defaults(chapter)


@pytest.mark.parametrize("name", ["laptop", "recorded", "full"])
def test_every_setting_of_a_profile_reaches_a_chapter_and_is_valid(name):
    settled = {c: parameters.settle(c, {"profile": name}) for c in parameters.chapters()}
    known = {key for settings in settled.values() for key in settings}
    for chapter, settings in settled.items():
        assert parameters.profile(name, chapter).keys() <= known
        seeds = [value for key, value in settings.items() if key.endswith("seeds") and value]
        assert name == "laptop" or all(len(value) > 2 for value in seeds)


@pytest.mark.parametrize("chapter", sorted(path.stem for path in RECORDED.glob("*.json")))
def test_recorded_results_come_from_real_data(chapter):
    assert "synthetic" not in provenance(chapter)["data"]
    assert set(recorded(chapter)["data"]) == {provenance(chapter)["data"]}


def test_text_from_the_command_line_takes_each_parameters_type():
    texts = {"seeds": "[3, 4]", "models": "quanv+uatt", "learning_rate": "1e-3"}
    texts |= {"augment": "false", "snr_db": "none"}
    values = parameters.settle("kws", texts | {"profile": "laptop"})
    assert [values[name] for name in texts] == [[3, 4], ["quanv+uatt"], 0.001, False, None]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["kws", "-p", "epoch", 1], "Did you mean 'epochs'"),
        (["kws", "-p", "epochs", "many"], "epochs takes"),
        (["kws", "-p", "seeds", "abc"], "seeds takes"),
        (["kws", "-p", "seeds", "0.5"], "seeds takes"),
        (["kws", "-p", "epochs", 0], "positive"),
        (["kws", "-p", "learning_rate", "nan"], "finite"),
        (["kws", "-p", "scale", "db"], "log or unscaled"),
        (["kws", "-p", "models", "quanv+nope"], "unknown model"),
        (["kws", "-p", "models", "absent:front+att"], "cannot load absent:front"),
        (["attacks", "-p", "protectors", "qanv"], "unknown protector"),
        (["kws", "--share", "0/2"], "I/N"),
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
    assert record["settings"].items() >= (papers | {"scale": "unscaled"}).items()
    assert record["data"] == v001.name and str(tmp_path) not in json.dumps(record)


def test_checking_parameters_loads_no_torch():
    code = "from qpkg.running.parameters import settle; settle('defences', {}); settle('kws', {})"
    code += "; import sys; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_given_data_a_chapter_never_takes_the_sample(tmp_path, command):
    (tmp_path / "empty").mkdir()
    done = command("run", "avsr", "--data", "empty", cwd=tmp_path)
    assert done.returncode == 1 and "holds no videos" in done.stderr


def test_a_notebook_that_someone_edited_is_never_replaced(tmp_path, command):
    copy_chapters(tmp_path)
    (tmp_path / "bloch.ipynb").write_text(
        edited := (tmp_path / "bloch.ipynb").read_text().replace("1.3", "1.4")
    )
    copy_chapters(tmp_path)
    assert "not as a run left it" in command("run", "bloch", "--out", tmp_path).stderr
    assert (tmp_path / "bloch.ipynb").read_text() == edited
