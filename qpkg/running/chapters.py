"""Run a chapter with other parameters, and keep the executed notebook."""

import ast
import hashlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qpkg.files import is_first_process, replacing, writable_folder
from qpkg.running import parameters
from qpkg.running.parameters import NOTEBOOKS, without_paths


@dataclass(frozen=True)
class Request:
    """What a command asks of a chapter. ``share`` is (i, n): do every n-th case, from the i-th."""

    profile: str = "reduced"
    data: Path | None = None
    out: Path = Path("_build")
    jobs: int | None = None
    share: tuple[int, int] | None = None
    estimate: bool = False

    def settings(self, chapter: str, overrides: Mapping[str, str]) -> dict[str, Any]:
        """Return the chapter's whole parameter cell, or refuse the request before any work."""
        for name in overrides.keys() & {"out", "profile"}:
            raise ValueError(f"give that as --{name}, not with -p")
        if self.data is not None and not self.data.is_dir():
            raise FileNotFoundError(f"--data {self.data} is not a folder")
        if self.out.resolve() == NOTEBOOKS.resolve():
            raise ValueError(f"--out {self.out} would overwrite the book's own notebooks")
        if "RANK" in os.environ and ((self.jobs or 1) > 1 or self.share):
            raise ValueError(
                "under torchrun all processes train one model: leave out --jobs and --share"
            )
        given = {"profile": self.profile, **overrides, "out": str(self.out.resolve())}
        if self.data and "data" in parameters.defaults(chapter):
            given["data"] = str(self.data.resolve())
        settings = parameters.settle(chapter, given)
        _check_replaceable(self.out / f"{chapter}.ipynb")
        writable_folder(self.out)
        return settings

    def command(self, chapter: str, chosen: Mapping[str, Any]) -> str:
        """Return what repeats the run. Results get passed around, so it holds no local path."""
        words = ["qpkg", "run", chapter, "--profile", self.profile]
        words += ["--data", "DIR"] if self.data else []
        for name, value in without_paths(chosen).items():
            words += ["-p", name, ",".join(map(str, value if isinstance(value, list) else [value]))]
        threads = os.environ.get("OMP_NUM_THREADS")
        return f"OMP_NUM_THREADS={threads} " * bool(threads) + shlex.join(words)


def run_chapter(chapter: str, request: Request, overrides: Mapping[str, str]) -> Path | None:
    """Execute one chapter. Returns the notebook in ``out``, unless it was to end early."""
    settings = request.settings(chapter, overrides)
    # jsonschema would spend a second building this optional parser, which no notebook needs.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    import nbformat
    from papermill.iorw import load_notebook_node

    from qpkg.running import kernel

    notebook = load_notebook_node(str(NOTEBOOKS / f"{chapter}.ipynb"))
    if not any("study.run(" in cell.source for cell in notebook.cells):
        if request.estimate:
            print(
                f"{chapter} trains nothing: it takes under a minute, 1 GB and no disk to speak of"
            )
        if request.estimate or request.share:
            return None
    set_parameters(notebook, settings)
    how: dict[str, Any] = {
        "command": request.command(chapter, {name: settings[name] for name in overrides}),
        "jobs": request.jobs,
    }
    how |= {"share": request.share, "estimate": request.estimate}
    notebook = kernel.execute(notebook, chapter, environment={"QPKG_RUN": json.dumps(how)})
    if notebook is None:
        return None
    set_parameters(notebook, without_paths(settings))
    notebook.metadata["qpkg"] = {"cells": _digest(notebook.cells)}
    target = request.out / f"{chapter}.ipynb"
    if is_first_process():
        with replacing(target) as partial:
            nbformat.write(notebook, partial)
    return target


def set_parameters(notebook: Any, settings: Mapping[str, Any]) -> None:
    """Write values into the parameter cell itself, so that what it shows is what runs."""
    cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    lines, before = cell.source.encode().split(b"\n"), parameters.assigned(cell.source)
    statements: list[Any] = ast.parse(cell.source).body
    for statement in reversed([s for s in statements if isinstance(s, ast.Assign)]):
        name, old = ast.unparse(statement.targets[0]), statement.value
        if name in settings and settings[name] != before[name]:
            first, last = lines[old.lineno - 1], lines[(old.end_lineno or 0) - 1]
            new = _literal(settings[name]).encode()
            lines[old.lineno - 1 : old.end_lineno] = [
                first[: old.col_offset] + new + last[old.end_col_offset :]
            ]
    cell.source = b"\n".join(lines).decode()


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return "1e999" if value == float("inf") else repr(value)


def copy_chapters(folder: Path) -> None:
    """Put a copy of each chapter in a folder, to be edited. Any that is there already stays."""
    for chapter in parameters.chapters():
        if not (target := folder / f"{chapter}.ipynb").exists():
            with replacing(target) as partial:
                shutil.copyfile(NOTEBOOKS / target.name, partial)


def _digest(cells: Any) -> str:
    return hashlib.sha256(repr(["".join(cell["source"]) for cell in cells]).encode()).hexdigest()[
        :16
    ]


def _check_replaceable(path: Path) -> None:
    """Refuse to replace a notebook that holds someone's own work."""
    if not path.exists():
        return
    try:
        notebook = json.loads(path.read_bytes())
        tags = [cell["metadata"].get("tags") for cell in notebook["cells"]]
        written = notebook["metadata"].get("qpkg", {}).get("cells")
        # The first release marked its notebooks only by hiding papermill's cell.
        if ["injected-parameters", "remove-cell"] in tags or written == _digest(notebook["cells"]):
            return
    except ValueError, KeyError, TypeError:
        pass
    raise ValueError(f"{path} is not as a run left it: move it, or choose another --out")
