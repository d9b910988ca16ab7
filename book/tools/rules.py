"""The rules that turn a measurement into a verdict, for the claims page and every chapter alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from qpkg.results import Results
from qpkg.running import book_tool
from qpkg.statistics import Estimate, gain

page = book_tool("page")
WORKING = 0.25  # a recogniser works if it gets this far from chance to every word
VERDICTS = "reproduced", "refuted", "open", "untested", "not testable at this scale"


class Untested(Exception):
    """The results lack something that a comparison needs, or its control failed."""


class Claim(NamedTuple):
    """It holds if ``measure`` is above ``bar``. A test that the paper did not make is ``ours``."""

    source: str
    quote: str
    statement: str
    chapter: str
    measure: Callable[[Results], Estimate]
    published: float | None = None
    bar: float = 0.0
    ours: bool = False
    comparable: Callable[[Results], bool] = lambda results: True


class Judgement(NamedTuple):
    verdict: str
    estimate: Estimate | None = None
    reason: str = ""


def side(estimate: Estimate, bar: float = 0.0, floor: float | None = None) -> int:
    """Return 1 if the whole interval is above the bar, -1 if below the floor, and otherwise 0."""
    if estimate.seeds < 2:  # nothing says how far another seed could fall
        return 0
    if estimate.high < (bar if floor is None else floor):
        return -1
    return int(estimate.low > bar)


def judge(claim: Claim, results: Results) -> Judgement:
    if results.synthetic:
        return Judgement("untested", reason="synthetic data supports no conclusion")
    try:
        estimate = claim.measure(results)
    except Untested as reason:
        return Judgement("untested", reason=str(reason))
    if np.isnan(estimate.value):
        return Judgement("untested", reason="not in this run")
    if not claim.comparable(results):
        return Judgement("not testable at this scale", estimate, "it needs the paper's corpus")
    # A gain is refuted once less than half of the published one is left.
    floor = claim.published / 2 if claim.published and not claim.bar else claim.bar
    verdict = {1: "reproduced", -1: "refuted", 0: "open"}[side(estimate, claim.bar, floor)]
    return Judgement(verdict, estimate, "one seed cannot settle it" * (estimate.seeds < 2))


def rows(results: Results, part: str = "", /, **wanted: object) -> pd.DataFrame:
    """Return the rows of a table that have some values. There must be some."""
    table = results.table(part) if part in results else pd.DataFrame()
    for name, value in wanted.items():
        table = table[table[name] == value] if name in table else table.iloc[:0]
    if table.empty:
        raise Untested("not in this run")
    return table


def working_level(runs: pd.DataFrame) -> float:
    """Return the accuracy above which a recogniser has learned."""
    chance = float(runs["chance"].mean())
    return chance + WORKING * (1 - chance)


def works(runs: pd.DataFrame) -> bool:
    """Say whether a recogniser learned. Beating one that did not proves nothing."""
    return bool(runs["accuracy"].mean() > working_level(runs))


def accuracy_gain(
    results: Results, first: str, than: str, by: str = "model", **wanted: object
) -> Estimate:
    """Return a gain in points over a baseline that works, paired by seed and by speaker."""
    rows(results, **wanted, **{by: first})
    if not works(rows(results, **wanted, **{by: than})):
        raise Untested(f"the baseline, {than}, stayed near chance")
    speakers = rows(results, "speakers", **wanted) if "speakers" in results else None
    return gain(rows(results, **wanted), first, than, by=by, speakers=speakers).scaled(100)


def comparison(
    results: Results, first: str, second: str, by: str = "model", **wanted: object
) -> str:
    """Say in a sentence how two recognisers compare, or nothing if one of them was not run."""
    a, b = page.code(first), page.code(second)
    try:
        estimate = accuracy_gain(results, first, second, by, **wanted)
    except Untested as reason:
        return (
            ""
            if "not in this run" in str(reason)
            else f"{a} against {b} is untested: {b} stayed near chance."
        )
    if np.isnan(estimate.value):
        return ""
    gap = page.figure(estimate, 1, " points")
    if estimate.seeds < 2:
        return f"{a} against {b}: {gap}, from one seed alone."
    words = {1: "does better than", -1: "does worse than", 0: "cannot be told apart from"}
    return f"{a} {words[side(estimate)]} {b}: {gap}."
