"""What a chapter says about its results. Names and labels from a user stay plain text."""

import html
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from IPython.display import HTML, Markdown, display

import qpkg
from qpkg.results import Results
from qpkg.running import Study
from qpkg.statistics import Estimate


def say(*paragraphs: str) -> None:
    """Add text to the page, leaving out paragraphs that are empty."""
    if text := "\n\n".join(filter(None, paragraphs)):
        display(Markdown(text))


def plain(text: object) -> str:
    """Escape whatever Markdown or HTML would act on."""
    return re.sub(r"([\\`*_{}\[\]<>&$#|~!])", r"\\\1", " ".join(str(text).split()))


def code(name: object) -> str:
    return "`{}`".format(" ".join(str(name).replace("`", "'").split()))


def listed(items: Iterable[str]) -> str:
    *rest, last = list(items) or ["none"]
    return f"{', '.join(rest)} and {last}" if rest else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines if line)


def figure(estimate: Estimate, digits: int = 1, unit: str = "") -> str:
    """Write a value with its interval, if it has one."""
    value, low, high = (f"{x:z.{digits}f}".replace("-", "−") for x in estimate[:3])
    return f"{value}{unit}" + ("" if np.isnan(estimate.low) else f" ({low} to {high})")


def tidy(table: pd.DataFrame, digits: int = 2) -> pd.DataFrame:
    """Show every fraction to the same digits, and nothing where there is no value."""

    def cell(value: object) -> object:
        return (
            "" if pd.isna(value) else f"{value:z.{digits}f}" if isinstance(value, float) else value
        )

    return table.astype(object).map(cell)


def whose(results: Results) -> HTML:
    """Say whose results the page shows, on which data, and how to repeat them."""
    record, escape = results.record, html.escape
    owner = "The book's recorded results" if results.recorded_in_book else "Results of this run"
    sizes = [
        f"{escape(name)}: "
        + ", ".join(f"{n['clips']:,} {split} clips" for split, n in splits.items())
        + (
            f" ({n} test speakers)"
            if (n := splits["test"]["speakers"]) > 1
            # One talker's sentences stand in for speakers, and so do files of unknown speakers.
            and not re.search(", talker |speakers unknown", name)
            else ""
        )
        for name, splits in record.get("corpora", {}).items()
    ]
    if (folds := record["settings"].get("folds", 1)) > 1:
        sizes.append(f"These are split anew in {folds} folds, so that every speaker is tested once")
    if {"accuracy", "model"} <= set(results.table()) and "speakers" not in results:
        sizes.append("It kept no scores for each speaker, so its gains are paired by seed alone")
    if (version := record["versions"]["qpkg"]) != qpkg.__version__:
        sizes.append(
            f"Measured with qpkg {escape(version)}, so a run with this version will differ"
        )
    made = record.get("code", {}).get("commit") or version
    settings = "\n".join(f"{name} = {value!r}" for name, value in record["settings"].items())
    return HTML(
        f'<div class="whose"><p><strong>{owner}</strong>, on {escape(record["data"])}.</p>'
        + "".join(f"<p>{line}.</p>" for line in sizes)
        + f"<p><code>{escape(record['command'])}</code></p><details><summary>Settings</summary>"
        f"<p>qpkg {escape(made)}, on {escape(record['hardware'])}.</p>"
        f"<pre>{escape(settings)}</pre></details></div>"
    )


def trial_run(study: Study, table: pd.DataFrame) -> None:
    """Fold away what a run on synthetic data found. A real run fills the page instead."""
    if (own := study.own_results()).synthetic:
        title = f"This run, on {html.escape(own.record['data'])}: it shows only that the code works"
        display(HTML(f"<details><summary>{title}</summary>{tidy(table).to_html()}</details>"))


def finding(results: Results, headline: str, text: str) -> None:
    """Hand the front page this chapter's finding, with the data that it rests on."""
    owner = "" if results.recorded_in_book else "This site's own run. "
    source = html.escape(f"{owner}Data: {results.record['data']}.")
    said = f"<strong>{html.escape(headline)}</strong> {html.escape(text)} <small>{source}</small>"
    # What myst_nb.glue stores, without the seconds that importing it takes.
    hidden = "application/papermill.record/"
    name = {"scrapbook": {"name": f"{results.chapter}-finding", "mime_prefix": hidden}}
    display({f"{hidden}text/html": f"<span>{said}</span>"}, raw=True, metadata=name)
