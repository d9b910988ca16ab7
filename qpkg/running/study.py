"""One run of a chapter, as the notebook sees it: from its parameters to its results."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import pandas as pd

import qpkg
from qpkg import parts
from qpkg.data.corpus import Corpus
from qpkg.files import SOURCE, is_first_process, writable_folder
from qpkg.fingerprint import fingerprint
from qpkg.results import Results, own_tables
from qpkg.running import estimates, parameters
from qpkg.running.jobs import THREADS_EACH, Case, run_cases, usual_jobs

LIBRARIES = "numpy", "scipy", "numba", "torch", "accelerate", "pennylane", "av", "qiskit-aer"
NAMES_OF_PARTS = "model", "variant", "back", "protector"  # columns


class EndedEarly(Exception):
    """The notebook has done all that it was started for."""


class Study:
    """Give it the notebook's ``globals()``: it checks the parameters there, and types them."""

    def __init__(self, chapter: str, namespace: dict[str, Any]) -> None:
        self.chapter, self._started = chapter, time.perf_counter()
        self._how = json.loads(os.environ.get("QPKG_RUN", "{}"))  # what `qpkg run` adds
        known, cells = parameters.defaults(chapter), namespace.get("In", [])
        injected = [
            parameters.assigned(cell) for cell in cells if cell.startswith("# Parameters\n")
        ]
        given = {
            name: namespace[name]
            for name, default in known.items()
            if name in namespace
            and (namespace[name] != default or any(name in i for i in injected))
        }
        parts.PINNED.clear()
        settled = parameters.settle(chapter, given)
        namespace.update(settled)
        self._parts = {
            parts.label(name): fingerprint(parts.load(name, pin=True)).text
            for name in sorted(parameters.own_parts(settled))
        }
        self._cells, self._package = cells, _package()
        self._versions = {"python": platform.python_version(), "qpkg": qpkg.__version__} | {
            name: _version(name) for name in LIBRARIES
        }
        # A reader may have added parameters of their own to the cell.
        own = next((cell for cell in reversed(cells) if "\nprofile = " in f"\n{cell}"), "")
        added = {
            n: namespace[n] for n in parameters.assigned(own) if n not in settled and n in namespace
        }
        self.settings = json.loads(json.dumps(settled | added, default=str))
        # What a chapter asserts of its default run need not hold for any other.
        self.is_default = all(settled[name] == known[name] for name in known.keys() - {"out"})
        self.out = Path(settled["out"])
        self.cache = self.out / "cache"
        own_tables(chapter, writable_folder(self.out))
        self._corpora: dict[str, dict[str, Any]] = {}
        self._tables: dict[str, pd.DataFrame] = {}

    @property
    def estimating(self) -> bool:
        return bool(self._how.get("estimate"))

    @property
    def jobs(self) -> int:
        return int(self._how.get("jobs") or usual_jobs())

    def uses(self, corpus: Corpus) -> Corpus:
        """Name a corpus, with its sizes, in the provenance."""
        self._corpora[corpus.label] = corpus.manifest().to_dict("index")
        return corpus

    def optional[Opened](self, name: str, opener: Callable[[], Opened]) -> Opened | None:
        """Open a second corpus, or return None if the user's own data has no such thing."""
        from qpkg.data.folders import is_labelled

        if name == "none":
            return None
        try:
            return opener()
        except FileNotFoundError as error:
            data = self.settings["data"]
            if not data or not (
                name == "drawn" or self.settings.get("pattern") or is_labelled(data)
            ):
                raise
            print(f"Going on with speech alone: {str(error).partition(': ')[0]}", file=sys.stderr)
            return None

    def run(self, cases: Sequence[Case]) -> dict[str, pd.DataFrame]:
        """Run all of the chapter's cases. Each returns tables or rows by name, which are joined."""
        if self.estimating:
            cost = estimates.Cost(preparing=time.perf_counter() - self._started)
            cost.disk = estimates.size_of(self.cache / "spectrograms")
            estimates.rehearse(cases, cost)
            estimates.report(cost, self.cache, self.jobs)
            raise EndedEarly
        if share := self._how.get("share"):
            run_cases(cases[share[0] - 1 :: share[1]], self.jobs)
            raise EndedEarly
        tables = defaultdict(list)
        for result in run_cases(cases, self.jobs):
            for name, rows in result.items():
                tables[name].append(pd.DataFrame(rows))
        return {name: pd.concat(pieces, ignore_index=True) for name, pieces in tables.items()}

    def preflight(
        self, corpus: Corpus, plan: Callable[[Corpus], Sequence[Case]], *, size: int, clips: int
    ) -> None:
        """Estimate a study of video from its ``plan`` for a few ``clips``, and decode no more."""
        from qpkg.data.cache import cached

        wanted = {"train": clips, "validation": max(1, clips // 16), "test": max(1, clips // 4)}
        some = [corpus.split(s).sample(n, replace=True, random_state=0) for s, n in wanted.items()]
        small = replace(corpus, clips=pd.concat(some, ignore_index=True))
        files = corpus.clips["path"].nunique() / small.clips["path"].nunique()
        with tempfile.TemporaryDirectory() as scratch:
            started = time.perf_counter()
            small, _ = cached(small, scratch, size=size)
            cost = estimates.Cost(files * (time.perf_counter() - started))
            cost.disk = files * estimates.size_of(Path(scratch))
            scales = {s: len(corpus.split(s)) / len(small.split(s)) for s in wanted}
            estimates.rehearse(plan(small), cost, scale=scales["train"], test_scale=scales["test"])
        self.save(estimates.report(cost, self.cache, self.jobs), "preflight")
        if self.estimating:
            raise EndedEarly

    def save(self, table: pd.DataFrame, part: str = "") -> None:
        """Keep a table, for :meth:`finish` to write as ``CHAPTER.csv`` or ``CHAPTER-part.csv``."""
        named = [name for name in NAMES_OF_PARTS if name in table]
        self._tables[part] = table.assign(**{n: table[n].map(parts.label, "ignore") for n in named})

    def own_results(self) -> Results:
        return Results.of(self.chapter, self._provenance(), self._tables)

    def results(self) -> Results:
        """Return what the page shows: this run's results on real data, or else the book's."""
        own = self.own_results()
        return Results.load(self.chapter) if own.synthetic else own

    def finish(self) -> None:
        """Replace the chapter's tables and their provenance, now that all of it has run."""
        parts.PINNED.clear()
        if is_first_process():
            self.own_results().write(self.out)

    def _provenance(self) -> dict[str, Any]:
        torch = sys.modules.get("torch")
        gpu = f", {torch.cuda.get_device_name()}" if torch and torch.cuda.is_available() else ""
        return {
            "data": "; ".join(self._corpora) or "none",
            "corpora": self._corpora,
            "command": self._how.get("command", f"{self.chapter}.ipynb, outside `qpkg run`"),
            "settings": parameters.without_paths(self.settings),
            "code": self._package | {"cells": _digest(self._cells), "own parts": self._parts},
            "date": datetime.now(UTC).date().isoformat(),
            "processes": int(os.environ.get("WORLD_SIZE", 1)),
            "threads": THREADS_EACH,
            "hardware": f"{os.cpu_count()} {platform.machine()} cores{gpu}",
            "versions": self._versions,
        }


def _digest(cells: Sequence[str]) -> str:
    ran = [cell for cell in cells if not re.search(r"^(profile = |# Parameters$)", cell, re.M)]
    return fingerprint(ran).text


def _package() -> dict[str, Any]:
    """Name the code as it is when a run starts: by git if it can, and by a digest."""
    files = {*Path(qpkg.__file__).parent.rglob("*.py"), *(SOURCE / "book/tools").glob("*.py")}
    texts = sorted(path.read_text("utf-8") for path in files if path.name != "conftest.py")
    commit = None
    with suppress(OSError, subprocess.CalledProcessError):
        if (SOURCE / ".git").exists():
            describe = ["git", "-C", str(SOURCE), "describe", "--always", "--dirty", "--exclude=*"]
            commit = subprocess.check_output(describe, text=True, stderr=subprocess.DEVNULL).strip()
    return {"version": qpkg.__version__, "commit": commit, "digest": fingerprint(texts).text}


def _version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:
        return None
