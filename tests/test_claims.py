import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from qpkg.results import RECORDED, Results
from qpkg.running import book_tool
from qpkg.statistics import Estimate, accuracies

rules, claims, claims_page = map(book_tool, ["rules", "claims", "claims_page"])
HEADLINE = "quanv+uatt beats conv+uatt (points)"


def study(levels, *, chapter="kws", by="model", data="mine", seeds=5, chance=0.1, **columns):
    """Results in which each model has its level, on 200 speakers of 50 clips each."""
    rng = np.random.default_rng(0)
    speakers = pd.concat(
        pd.DataFrame({"speaker": range(200), "clips": 50, "correct": rng.binomial(50, level, 200)})
        .assign(**{by: name}, seed=seed, **columns)
        for name, level in levels.items()
        for seed in range(seeds)
    )  # fmt: skip
    runs = accuracies(speakers, [by, "seed", *columns]).assign(chance=chance)
    return Results.of(chapter, {"data": data}, {"": runs, "speakers": speakers})


def yours(results, folder):
    results.write(folder)
    return claims.table(folder).set_index("claim")["your run"]


@pytest.mark.parametrize(
    ("low", "high", "seeds", "verdict"),
    [
        (0.1, 0.9, 5, "reproduced"),
        (-0.1, 0.9, 5, "open"),
        (-0.9, 0.19, 5, "refuted"),
        (0.01, 0.19, 5, "refuted"),
        (0.1, 0.9, 1, "open"),
    ],
)
def test_a_gain_is_judged_by_its_whole_interval(low, high, seeds, verdict):
    found = Estimate((low + high) / 2, low, high, seeds)
    claim = rules.Claim("Table 2", "", "a beats b", "kws", lambda results: found, published=0.4)
    assert rules.judge(claim, study({"a": 0.9})).verdict == verdict


@pytest.mark.parametrize(
    ("quanv", "conv", "verdict", "words"),
    [
        (0.95, 0.90, "reproduced", "does better than"),
        (0.90, 0.95, "refuted", "does worse than"),
        (0.90, 0.90, "open", "cannot be told apart from"),
        (0.90, 0.12, "untested", "untested"),
    ],
)
def test_your_run_and_its_chapter_give_one_verdict(quanv, conv, verdict, words, tmp_path):
    results = study({"quanv+uatt": quanv, "conv+uatt": conv})
    column = yours(results, tmp_path)
    assert column[HEADLINE].endswith(f": {verdict}, on mine")
    assert f"**{verdict.capitalize()}.** {HEADLINE}" in claims.verdicts(results)
    assert words in rules.comparison(results, "quanv+uatt", "conv+uatt")
    assert set(column.index[column != ""]) == {HEADLINE, "Accuracy of quanv+uatt (%)"}


@pytest.mark.parametrize(
    ("data", "chance", "verdict"),
    [
        ("LRW", 1 / 500, "reproduced"),
        ("LRW", 1 / 2, "not testable at this scale"),
        ("not LRW", 1 / 500, "not testable at this scale"),
        ("LRW (synthetic)", 1 / 500, ""),
    ],
)
def test_an_accuracy_needs_the_papers_whole_corpus(data, chance, verdict, tmp_path):
    options = {"chapter": "avsr", "by": "protector", "modality": "video"}
    results = study({"quanv": 0.9, "original": 0.9}, data=data, chance=chance, **options)
    column = yours(results, tmp_path)
    assert re.sub(r".*: |, on .*", "", column["Video: accuracy of quanv (%)"]) == verdict
    assert column["Video: quanv beats dct-released (points)"] == ""


@pytest.mark.parametrize(
    ("lips", "both", "verdict"),
    [(0.7, 0.85, "reproduced"), (0.7, 0.78, "untested"), (0.1, 0.78, "reproduced")],
)
def test_a_baseline_with_both_streams_must_use_lips_that_it_can_read(lips, both, verdict):
    levels = {"audio": 0.8, "video": lips, "audio+video": both}
    runs = pd.concat(
        study({"quanv": 0.95, claims.BASELINE: level}, by="protector", modality=kind).table()
        for kind, level in levels.items()
    )
    (claim,) = (c for c in claims.wang() if c.statement.startswith("Audio+video: quanv beats"))
    assert rules.judge(claim, Results.of("avsr", {"data": "mine"}, {"": runs})).verdict == verdict


@pytest.mark.parametrize(
    ("control", "eer", "verdict"),
    [(0.05, 0.5, "reproduced"), (0.05, 0.9, "refuted"), (0.5, 0.5, "untested")],
)
def test_a_failed_attack_counts_only_beside_a_control_that_works(control, eer, verdict, tmp_path):
    rows = [("original", "control", control), ("quanv", "customer", eer)]
    runs = pd.DataFrame(
        [(*row, s) for row in rows for s in (0, 1)],
        columns=["protector", "attacker", "eer", "seed"],
    )
    runs = runs.assign(kind="speech", low=runs["eer"] - 0.02, high=runs["eer"] + 0.02)
    results = Results.of("reidentification", {"data": "mine"}, {"": runs})
    assert verdict in yours(results, tmp_path)["quanv hides the speaker (EER, %)"]


@pytest.fixture(scope="module")
def table():
    return claims.table(RECORDED)


def test_the_books_own_results_give_its_own_verdicts(table):
    tested = table[table["reason"] != "not in this run"]
    assert len(tested) > 20 and set(table["verdict"]) <= set(rules.VERDICTS)
    assert all(f": {row['verdict']}, on " in row["your run"] for _, row in tested.iterrows())
    assert table["says"].str.len().min() > 20


def test_the_page_shows_every_claim_and_a_users_names_as_text(table):
    stored = (RECORDED.parents[1] / "notebooks/claims.ipynb").read_text("utf-8")
    assert stored.count(r"<li class=\"claim\">") == len(table)
    odd = table.assign(**{"your run": "open, on <i>mine"})
    assert "on &lt;i&gt;mine" in claims_page.cards(odd, "Yang 2021", "kws").data


def test_claims_tex_replaces_only_its_own(table, tmp_path):
    claims_page.export(table, tmp_path)
    Results.of("claims", {"data": "none"}, {"": table}).write(tmp_path)
    claims_page.export(table, tmp_path)
    (tmp_path / "claims.tex").write_text("my paper")
    with pytest.raises(ValueError, match="not written by qpkg"):
        claims_page.export(table, tmp_path)
    assert (tmp_path / "claims.tex").read_text() == "my paper"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, booktabs and longtable")
@pytest.mark.parametrize("document", ["claims", "paper"])
@pytest.mark.parametrize(
    "yours", ["", r"−0.5: open, on café_50%_{a}#1&~^\$<录音>" + "wordswithoutagap" * 3]
)
def test_claims_tex_compiles_alone_or_in_a_paper_and_fits_a4(table, document, yours, tmp_path):
    claims_page.export(table.assign(**{"your run": yours}), tmp_path)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[a4paper]{article}\usepackage{booktabs,longtable}"
        r"\begin{document}\input{claims}\typeout{The paper goes on}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", document]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout[-3000:]
    assert (tmp_path / f"{document}.pdf").exists()
    assert ("The paper goes on" in done.stdout) == (document == "paper")
