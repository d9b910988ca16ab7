"""Each claim of the two papers, in their words, with the measure and the bar that test it."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from qpkg.audit.verdicts import MIN_TEST_SPEAKERS
from qpkg.results import Results, published
from qpkg.running import book_tool
from qpkg.statistics import Estimate, gain, level, over_seeds

page, rules = book_tool("page"), book_tool("rules")
Claim, Untested, rows = rules.Claim, rules.Untested, rules.rows
BASELINE = "dct-released"  # Wang's is the method of Ji et al., whose code has these settings
SIMILARITIES = ["rmse", "psnr", "ssim"]
FAILED_EER = 35  # per cent: a verifier that does worse has failed, as in the audit
LOST = 0.2  # of SSIM: an attack that loses more has failed


def percent(results: Results, **wanted: str) -> Estimate:
    return level(rows(results, **wanted)).scaled(100)


def correlation(results: Results, part: str, value: str, **wanted: str) -> Estimate:
    if wanted:
        _check_trained(results, wanted["model"])
    return over_seeds(rows(results, part, **wanted)[value], limits=(-1, 1))


def sharper_maps(results: Results) -> Estimate:
    for model in "quanv+uatt", "uatt":
        _check_trained(results, model)
    return gain(rows(results), "quanv+uatt", "uatt", value="own clip")


def _check_trained(results: Results, model: str) -> None:
    whole = rows(results, "deletion", model=model, erased=0)
    if not rules.works(whole.assign(chance=whole.get("chance", 0.1))):
        raise Untested(f"{model} stayed near chance")


def check_verifier(control: pd.DataFrame, ends: str = "") -> None:
    """Refuse to judge speakers unless there are enough, and unprotected ones are told apart."""
    if "suspects" in control and control["suspects"].min() < MIN_TEST_SPEAKERS:
        raise Untested(f"a verdict needs {MIN_TEST_SPEAKERS} test speakers")
    if not level(control, "eer", ends).scaled(100).high < FAILED_EER:
        raise Untested("the verifier failed on unprotected speech too")


def speaker_eer(results: Results, protector: str = "quanv", attacker: str = "customer") -> Estimate:
    """Return the equal error rate in per cent. One above chance is as telling as one below."""
    check_verifier(rows(results, kind="speech", attacker="control"))
    found = level(rows(results, kind="speech", protector=protector, attacker=attacker), "eer")
    return found.scaled(100) if found.value <= 0.5 else found.scaled(-100, 100)


def lost(results: Results, part: str = "", **wanted: Any) -> Estimate:
    """Return how far an attack's SSIM falls short of 1."""
    runs = rows(results, part, **wanted)
    if wanted.get("attack") == "U-Net":
        _check_decoder(results, wanted["view"])
    found = (
        level(runs, "likeness") if "low" in runs else over_seeds(runs["likeness"], limits=(-1, 1))
    )
    return found.scaled(-1, 1)


def _check_decoder(results: Results, view: str) -> None:
    control = rows(results, view=view, protector="original", attack="U-Net").mean(numeric_only=True)
    if not control["likeness"] > (control["chance"] + 1) / 2:
        raise Untested("the U-Net failed on unprotected frames too")


def likeness_gap(results: Results, view: str, higher: str, lower: str) -> Estimate:
    _check_decoder(results, view)
    runs = rows(results, view=view, attack="U-Net")
    return gain(runs, higher, lower, by="protector", value="likeness")


def iisr_gap(results: Results, view: str, higher: str, lower: str, **wanted: str) -> Estimate:
    """Return the least of the gaps by the three similarities: the paper's order holds for all."""
    if wanted:
        _check_decoder(results, view)
    above, below = (rows(results, view=view, protector=name, **wanted) for name in (higher, lower))
    gaps = []
    for name in SIMILARITIES:
        both = [side.set_index("seed")[name] for side in (above, below)]
        # The original has no key, and so may have a single row for all seeds.
        values = both[0] - (both[1].iloc[0] if len(below) == 1 else both[1])
        margins = [
            side[f"{name}_margin"].mean() for side in (above, below) if f"{name}_margin" in side
        ]
        gaps.append(over_seeds(values, [sum(m**2 for m in margins) ** 0.5] * 2))
    return Estimate(*(min(part) for part in zip(*gaps, strict=True)))


def noisy(results: Results) -> Estimate:
    """The change in points when a model is trained and tested under Melbourne's noise."""
    found = rules.accuracy_gain(
        results, "melbourne", "exact", "condition", trained_on="the same noise"
    )
    if "speakers" not in results:
        raise rules.Untested("its interval would leave out the choice of test speakers")
    return found


def ignores_lips(results: Results, protector: str) -> bool:
    """Say whether lips that can be read alone add nothing to the sound."""
    runs = dict(iter(rows(results, protector=protector).groupby("modality")))
    if not {"audio", "video", "audio+video"} <= runs.keys() or not rules.works(runs["video"]):
        return False
    return bool(runs["audio+video"]["accuracy"].mean() <= runs["audio"]["accuracy"].mean())


def over_baseline(results: Results, modality: str) -> Estimate:
    found = rules.accuracy_gain(results, "quanv", BASELINE, "protector", modality=modality)
    if modality == "audio+video" and ignores_lips(results, BASELINE):
        raise Untested(f"the baseline, {BASELINE}, gained nothing from the lips")
    return found


def published_gap(table: pd.DataFrame, view: str, higher: str, lower: str) -> float:
    ratios = table[table["view"] == view].set_index("protector")[SIMILARITIES]
    ratios = ratios.rename({"dct": BASELINE})
    return float((ratios.loc[higher] - ratios.loc[lower]).min())


def on_yangs_corpus(results: Results) -> bool:
    return results.record["data"] in ("speech_commands_v0.01", "speech_commands_paper")


def on_lrw(results: Results) -> bool:
    return bool(results.record["data"] == "LRW" and results.table()["chance"].max() <= 1 / 500)


def yang() -> list[Any]:
    table = published("yang2021-table2").set_index("model")["mean"]
    figure = published("yang2021-figure5").set_index("back")
    claims = [
        Claim(
            "Table 2",
            "achieves the best performance of 95.12±0.18%",
            "Accuracy of quanv+uatt (%)",
            "kws",
            partial(percent, model="quanv+uatt"),
            95.12,
            94.12,
            comparable=on_yangs_corpus,
        )
    ]
    quantum = "the recognition models with additional quantum convolution show better accuracy"
    classical = (
        "better than the previous architectures using centralized RNN models with convolutional "
        "features"
    )
    pairs = [(f"quanv+{back}", f"conv+{back}", classical) for back in ("att", "uatt")]
    pairs += [(f"quanv+{back}", back, quantum) for back in ("att", "uatt")]
    best = "The modified model with a U-Net encoder … achieves the best performance"
    pairs += [("quanv+uatt", "quanv+att", best)]
    for a, b, quote in pairs:
        measure = partial(rules.accuracy_gain, first=a, than=b)
        claims += [
            Claim("Table 2", quote, f"{a} beats {b} (points)", "kws", measure, table[a] - table[b])
        ]
    kernels = [("uatt", "1×1"), *((back, "3×3") for back in figure.index)]
    for back, other in [*kernels, ("dscnn", "none"), ("resnet", "none")]:
        quote = (
            "the 2×2 kernel show better accuracy and lower deviations than all other models tested"
        )
        quote = "the 3×3 kernel show the worst accuracy" if other == "3×3" else quote
        measure = partial(
            rules.accuracy_gain, first="2×2", than=other, by="variant", part="kernels", back=back
        )
        statement, size = (
            f"With {back}, 2×2 beats {other} (points)",
            figure.loc[back, "2×2"] - figure.loc[back, other],
        )
        claims += [Claim("Fig. 5", quote, statement, "ablations", measure, size)]
    high = (
        "a high correlation between the proposed QCNN features, class activation maps, and the "
        "input Mel-spectrogram"
    )
    features = partial(correlation, part="features", value="quanv")
    maps = partial(correlation, part="", value="own clip", model="quanv+uatt")
    cloned = partial(lost, part="clone", source="natural", pairs=1890)
    in_words = [
        (
            "Sec. 5",
            "stable performance from quantum machines",
            "Device noise costs little (change in points)",
            "noise",
            noisy,
            -5,
        ),
        (
            "Abstract",
            high,
            "Features correlate highly with the spectrogram (size of r)",
            "saliency",
            features,
            0.5,
        ),
        (
            "Abstract",
            high,
            "Activation maps correlate highly with the spectrogram (r)",
            "saliency",
            maps,
            0.5,
        ),
        (
            "Sec. 4.5",
            "correlated and richer acoustic features",
            "With quanv, the maps follow the spectrogram more closely (gain in r)",
            "saliency",
            sharper_maps,
            0,
        ),
        (
            "Abstract",
            "to avoid privacy leakage attacks",
            "quanv hides the speaker (EER, %)",
            "reidentification",
            speaker_eer,
            FAILED_EER,
        ),
        (
            "Abstract",
            "To enhance model parameter protection",
            "One clip does not give away a key that customers share (SSIM lost through a clone)",
            "attacks",
            cloned,
            LOST,
        ),
    ]
    return claims + [Claim(*row, bar=bar, ours=True) for *row, bar in in_words]


def wang() -> list[Any]:
    claims = []
    for modality, paper in published("wang2023-table1").set_index("modality").iterrows():
        name, claim = str(modality).capitalize(), partial(Claim, "Table I", chapter="avsr")
        change = partial(rules.accuracy_gain, first="quanv", than="original", by="protector")
        claims += [
            claim(
                "performs well in word-level speech recognition tasks",
                f"{name}: accuracy of quanv (%)",
                measure=partial(percent, modality=modality, protector="quanv"),
                published=paper.quanv,
                bar=paper.quanv - 1,
                comparable=on_lrw,
            ),
            claim(
                "both privacy-preserving methods lead to some information loss",
                f"{name}: quanv costs little (change in points)",
                measure=partial(change, modality=modality),
                published=paper.quanv - paper.original,
                bar=-2,
            ),
            claim(
                "the training results of the quantum privatized data are superior to the baseline "
                "approach",
                f"{name}: quanv beats {BASELINE} (points)",
                measure=partial(over_baseline, modality=modality),
                published=paper.quanv - paper.dct,
            ),
        ]
    orders = [
        ("video", "quanv", BASELINE),
        ("audio", "quanv", BASELINE),
        ("lips", BASELINE, "quanv"),
    ]
    for view, higher, lower in [("video", "quanv", "original"), *orders]:
        quote = "the quantum privatized data retains relatively less information"
        if lower == "original":
            quote = "the IISR values … follow the trend of Original < Baseline < Quantum"
        if view == "lips":
            quote = "quantum privatized data retain more information in the lip region"
        statement = f"{view.capitalize()}: IISR of {higher} exceeds that of {lower} (least gap)"
        measure = partial(iisr_gap, view=view, higher=higher, lower=lower)
        size = published_gap(published("wang2023-table2"), view, higher, lower)
        claims += [Claim("Table II", quote, statement, "iisr", measure, size)]
    backwards = partial(lost, view="video", protector="quanv", attack="inverse circuit")
    inverted = partial(lost, part="invert", kind="faces", shots=0)
    claims += [
        Claim(
            "Table III",
            "the impact of white-box attacks is very limited",
            "Video: the inverse circuit fails (SSIM lost)",
            "attacks",
            backwards,
            bar=LOST,
            ours=True,
        ),
        Claim(
            "Sec. V-D",
            "the irreversibility of quantum circuits",
            "Faces: the layer cannot be undone (SSIM lost by invert)",
            "attacks",
            inverted,
            bar=LOST,
            ours=True,
        ),
    ]
    for view, safer, other in orders:
        quote = (
            "the quantum protection approach is more resistant to black-box attack than the "
            "baseline"
        )
        if view == "lips":
            quote = (
                "the reconstruction results of quantum privatized data are better than those of "
                "the baseline"
            )
        claim = partial(Claim, "Table IV", quote, chapter="attacks")
        statement = f"{view.capitalize()}: {safer} resists a U-Net better than {other}"
        by_iisr = partial(iisr_gap, view=view, higher=safer, lower=other, attack="U-Net")
        by_ssim = partial(likeness_gap, view=view, higher=other, lower=safer)
        size = published_gap(published("wang2023-table4"), view, safer, other)
        claims += [
            claim(f"{statement} (least gap in IISR)", measure=by_iisr, published=size),
            claim(f"{statement} (gap in SSIM)", measure=by_ssim, ours=True),
        ]
        if view != "lips":
            resists = partial(lost, view=view, protector="quanv", attack="U-Net")
            statement = f"{view.capitalize()}: quanv resists a U-Net (SSIM lost)"
            quote = "effective at resisting black-box attacks"
            claims += [Claim("Fig. 7", quote, statement, "attacks", resists, bar=LOST, ours=True)]
    return claims


@cache
def papers() -> dict[str, list[Any]]:
    return {"Yang 2021": yang(), "Wang 2023": wang()}


def _figure(claim: Any, found: Any) -> str:
    digits = 1 if "%" in claim.statement else 2 if "points" in claim.statement else 3
    return page.figure(found.estimate, digits) if found.estimate else ""


def verdicts(results: Results) -> str:
    """List the verdicts on a chapter's claims, for its own page."""
    lines = []
    for claim in (
        c for claims in papers().values() for c in claims if c.chapter == results.chapter
    ):
        if (found := rules.judge(claim, results)).reason != "not in this run":
            stated = "" if claim.published is None else f"published {claim.published:.4g}"
            needs = f"bar {claim.bar:g}" * bool(claim.bar)
            stated, needs = stated.replace("-", "−"), needs.replace("-", "−")
            notes = "; ".join(filter(None, [_figure(claim, found), stated, needs, found.reason]))
            said = page.plain(f"{claim.statement}: {notes}")
            ours = " This test is ours, not the paper's." * claim.ours
            lines.append(f"**{found.verdict.capitalize()}.** {said}.{ours}")
    intro = "The verdicts on the papers' claims, by the rules of the claims page:\n\n"
    return intro + page.bullets(lines) if lines else "This run tests none of the papers' claims."


def _yours(claim: Any, results: Results | None) -> str:
    if not results or results.synthetic:
        return ""
    if (found := rules.judge(claim, results)).reason == "not in this run":
        return ""
    return f"{_figure(claim, found) or found.reason}: {found.verdict}, on {results.record['data']}"


def table(yours: Path) -> pd.DataFrame:
    """Judge every claim on the book's results, and on any real-data results in ``yours``."""
    load = cache(Results.load)
    found = []
    for paper, claims in papers().items():
        for claim in claims:
            try:
                own = load(claim.chapter, yours)
            except FileNotFoundError:  # that study has not been run
                own = None
            judged = rules.judge(claim, book := load(claim.chapter))
            row = {"paper": paper, "source": claim.source, "says": claim.quote}
            row |= {"claim": claim.statement, "test": "ours" if claim.ours else "the paper's"}
            row["published"] = "in words" if claim.published is None else f"{claim.published:.4g}"
            row |= {"bar": f"{claim.bar:g}", "ours": _figure(claim, judged)}
            row |= {"verdict": judged.verdict, "reason": judged.reason, "chapter": claim.chapter}
            row |= {"data": book.record["data"], "command": book.record["command"]}
            found.append(row | {"your run": _yours(claim, own)})
    return pd.DataFrame(found)
