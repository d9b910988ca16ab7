"""The table of ``claims.table`` as the claims page shows it, and as files to take away."""

import re
import unicodedata
from html import escape
from pathlib import Path

import pandas as pd
from IPython.display import HTML

from qpkg.data_uris import data_uri
from qpkg.files import replacing
from qpkg.results import NOT_OURS, own_tables
from qpkg.running import book_tool

rules = book_tool("rules")
SIGNS = dict(zip(rules.VERDICTS, "✓✗?○◇", strict=True))
QUESTIONS = {
    ("Yang 2021", "kws"): "Does the layer help to recognise words?",
    ("Yang 2021", "ablations"): "Is 2×2 the best size of patch?",
    ("Yang 2021", "noise"): "Does it survive a device's noise?",
    ("Yang 2021", "saliency"): "Do features and maps follow the sound?",
    ("Yang 2021", "reidentification"): "Does it hide the speaker?",
    ("Yang 2021", "attacks"): "Does the key stay secret?",
    ("Wang 2023", "avsr"): "Can words be read from protected lips and sound?",
    ("Wang 2023", "iisr"): "Does IISR rank the methods as published?",
    ("Wang 2023", "attacks"): "Do the features resist being turned back?",
}
MEANINGS = {
    "untested": (
        "The run lacks something that this claim's test needs, such as a model, a protector or "
        "enough test speakers, or its baseline or control failed"
    ),
    "not testable at this scale": "An accuracy is claimed on a corpus that the run did not use",
    "refuted": "With two seeds or more, the whole interval is below the floor",
    "reproduced": "With two seeds or more, the whole interval is above the bar",
    "open": "None of these: the run cannot tell",
}

# The file is a whole document, unless it finds itself inside one.
LATEX_START = r"""% Written by qpkg. Compile it, or \input it after loading booktabs and longtable.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\claimsbegin{}\def\claimsend{}
\else
  \def\claimsbegin{\documentclass[a4paper]{article}\usepackage{booktabs,longtable}\begin{document}}
  \def\claimsend{\end{document}}
\fi
\claimsbegin
\begingroup\footnotesize\setlength{\tabcolsep}{3pt}
"""
LATEX_SIGNS = {"−": "$-$", "×": r"$\times$", "<": "$<$", ">": "$>$", "|": "$|$"}
LATEX_SIGNS |= {"\\": r"$\backslash$", "^": r"\^{}", "~": r"\~{}"}
LATEX_SIGNS |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
LATEX_WIDTHS = {"verdict": 18, "claim": 33, "ours": 24, "published": 16, "bar": 10, "your run": 26}


def badge(verdict: str, count: int | None = None) -> str:
    words = verdict.capitalize() if count is None else f"{count} {verdict}"
    sign = f'<span aria-hidden="true">{SIGNS[verdict]}</span>'
    return f'<span class="verdict {verdict.replace(" ", "-")}">{sign} {words}</span>'


def _tally(claims: pd.DataFrame) -> str:
    counts = claims["verdict"].value_counts()
    return " ".join(badge(verdict, counts[verdict]) for verdict in SIGNS if verdict in counts)


def _anchor(paper: str, chapter: str) -> str:
    return f"{paper.split()[0].lower()}-{chapter}"


def _signed(number: str) -> str:
    return number.replace("-", "−")


def summary(claims: pd.DataFrame) -> HTML:
    """Count the verdicts, in all and for each question."""
    lines = [f"<p>There are {len(claims)} claims: {_tally(claims)}</p>"]
    for paper, its in claims.groupby("paper", sort=False):
        items = (
            f'<li><p><a href="#{_anchor(paper, chapter)}">{QUESTIONS[paper, chapter]}</a></p>'
            f"<p>{_tally(rows)}</p></li>"
            for chapter, rows in its.groupby("chapter", sort=False)
        )
        lines += [f'<p><strong>{paper}</strong></p><ul class="claims">{"".join(items)}</ul>']
    return HTML("".join(lines))


def legend() -> HTML:
    rows = "".join(
        f"<tr><td>{badge(name)}</td><td>{rule}</td></tr>" for name, rule in MEANINGS.items()
    )
    head = "<thead><tr><th>Verdict</th><th>Rule</th></tr></thead>"
    return HTML(f'<table class="rules">{head}<tbody>{rows}</tbody></table>')


def _card(claim: pd.Series, anchor: str) -> str:
    published = "" if claim["published"] == "in words" else _signed(claim["published"])
    numbers = {"Measured": claim["ours"], "Published": published, "Bar": _signed(claim["bar"])}
    sentences = [f"{name}&nbsp;{value}" for name, value in numbers.items() if value]
    sentences += [claim["reason"][:1].upper() + claim["reason"][1:]] * bool(claim["reason"])
    whose = " The test is ours." * (claim["test"] == "ours")
    return (
        f'<li class="claim"><p>{badge(claim["verdict"])} <strong>{claim["claim"]}</strong></p>'
        f"<p>{'. '.join(sentences)}.</p>"
        + f"<p><strong>Your run:</strong> {claim['your run']}.</p>"
        * bool(claim["your run"])
        + f'<p class="source">{claim["source"]}. The paper says: “{claim["says"]}”.{whose} '
        f'<a href="{claim["chapter"]}.html#results">Evidence</a> · '
        f'<a href="#{anchor}">Command</a></p></li>'
    )


def cards(claims: pd.DataFrame, paper: str, chapter: str) -> HTML:
    """List the claims of one paper that one chapter tests, under their data and command."""
    rows = claims[(claims["paper"] == paper) & (claims["chapter"] == chapter)].map(escape)
    anchor, first = _anchor(paper, chapter), rows.iloc[0]
    items = "".join(_card(claim, anchor) for _, claim in rows.iterrows())
    return HTML(
        f'<div class="whose" id="{anchor}"><p><strong>{QUESTIONS[paper, chapter]}</strong> '
        f"Measured on {first['data']}, by</p><p><code>{first['command']}</code></p></div>"
        f'<ul class="claims">{items}</ul>'
    )


def _latex_text(text: str) -> str:
    """Escape any text for pdfLaTeX. Accents are dropped, and other alphabets become "?"."""

    def sign(letter: str) -> str:
        if letter in LATEX_SIGNS or (letter.isascii() and letter.isprintable()):
            return LATEX_SIGNS.get(letter, letter)
        return "" if unicodedata.combining(letter) else "?"

    def word(letters: str) -> str:  # a long name must be able to break, or it leaves the page
        pieces = re.findall(r"[^_+]{1,10}[_+]?|.", letters) if len(letters) > 12 else [letters]
        return r"\allowbreak{}".join("".join(map(sign, piece)) for piece in pieces)

    return " ".join(map(word, unicodedata.normalize("NFKD", text).split()))


def latex(claims: pd.DataFrame) -> str:
    """Write the claims as a table that is exactly as wide as the text around it."""
    claims = claims.assign(**{name: claims[name].map(_signed) for name in ("published", "bar")})
    widths = {name: width for name, width in LATEX_WIDTHS.items() if (claims[name] != "").any()}
    shares = (1000 * width // sum(widths.values()) / 1000 for width in widths.values())
    columns = "".join(rf"p{{\dimexpr {share}\linewidth-2\tabcolsep\relax}}" for share in shares)

    def line(cells: list[str]) -> str:
        return " & ".join(rf"\raggedright {_latex_text(c)}" for c in cells) + r" \tabularnewline"

    lines = [rf"\begin{{longtable}}{{{columns}}}", r"\toprule", line(list(widths)), r"\endhead"]
    for paper, rows in claims.groupby("paper", sort=False):
        lines += [rf"\midrule \multicolumn{{{len(widths)}}}{{l}}{{\textbf{{{paper}}}}} \\*"]
        lines += [rf"\addlinespace {line(row)}" for row in rows[list(widths)].to_numpy().tolist()]
    return LATEX_START + "\n".join(
        [*lines, r"\bottomrule", r"\end{longtable}\endgroup\claimsend", ""]
    )


def export(claims: pd.DataFrame, out: Path) -> HTML:
    """Write ``claims.tex`` in a folder, and offer it and the CSV as downloads."""
    path, text = out / "claims.tex", latex(claims)
    starts = b"% Written by qpkg", b"\\begin{longtable}"  # the second, in earlier releases
    if path.exists() and not (own_tables("claims", out) and path.read_bytes().startswith(starts)):
        raise ValueError(NOT_OURS.format(path))
    with replacing(path) as file:
        file.write_text(text, "utf-8")
    files = {
        "claims.csv": (claims.to_csv(index=False), "text/csv"),
        "claims.tex": (text, "text/x-tex"),
    }
    links = (
        f'<a download="{name}" href="{data_uri(content.encode(), kind)}">{name}</a>'
        for name, (content, kind) in files.items()
    )
    return HTML(f"Download {' or '.join(links)}.")
