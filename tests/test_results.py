from pathlib import Path

import pandas as pd
import pytest

from qpkg.results import Results, provenance, recorded


def results(accuracy, *parts):
    tables = {part: pd.DataFrame({"accuracy": [accuracy]}) for part in ("", *parts)}
    return Results.of("kws", {"data": "mine", "settings": {"accuracy": accuracy}}, tables)


def test_text_stays_text(tmp_path):
    words = ["null", "NA", "007", "1e3", "=2+3", "-1", "@a", "'quoted", "a,b\n", ""]
    table = pd.DataFrame({"word": words, "change": -1.5})
    Results.of("kws", {"data": "=mine"}, {"": table}).write(tmp_path)
    assert recorded("kws", folder=tmp_path).equals(table.assign(data="=mine"))
    cells = pd.read_csv(tmp_path / "kws.csv", dtype=str, keep_default_na=False)[["word", "data"]]
    assert not cells.map(lambda cell: cell.startswith(tuple("=+-@"))).any(axis=None)


def test_a_new_run_takes_the_old_ones_parts_away_and_nothing_else(tmp_path):
    results(0.1, "old").write(tmp_path)
    (tmp_path / "kws-notes.csv").write_text("mine")
    results(0.2, "new").write(tmp_path)
    assert {path.name for path in tmp_path.glob("kws*")} == {
        "kws.csv",
        "kws-new.csv",
        "kws-notes.csv",
        "kws.json",
    }
    with pytest.raises(ValueError, match=r"kws-notes\.csv was not written by qpkg"):
        results(0.3, "notes").write(tmp_path)
    assert (tmp_path / "kws-notes.csv").read_text() == "mine"


def test_no_interruption_puts_new_settings_on_old_numbers(tmp_path, monkeypatch):
    replace, seen = Path.replace, set()

    def watched(source, target):
        replace(source, target)
        try:
            settings = provenance("kws", folder=tmp_path)["settings"]["accuracy"]
            seen.add(
                (settings, *(recorded("kws", p, folder=tmp_path)["accuracy"][0] for p in ("", "a")))
            )
        except FileNotFoundError:
            seen.add(None)

    results(0.1, "a").write(tmp_path)
    monkeypatch.setattr(Path, "replace", watched)
    results(0.2, "a").write(tmp_path)
    assert seen == {None, (0.2, 0.2, 0.2)}


@pytest.mark.parametrize("name", ["kws.csv", "kws.json"])
def test_someone_elses_file_is_kept(name, tmp_path):
    (tmp_path / name).write_text("[]")
    with pytest.raises(ValueError, match="not written by qpkg"):
        results(0.1).write(tmp_path)
    assert (tmp_path / name).read_text() == "[]"
