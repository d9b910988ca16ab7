"""Execute chapters with papermill, and build the site with Jupyter Book."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qpkg.files import is_first_process, replacing, writable_folder
from qpkg.running import parameters as profiles
from qpkg.running.parameters import NOTEBOOKS, SOURCE
from qpkg.running.publishing import own_files, publish

PAGES = "_config.yml", "_toc.yml", "book", "notebooks"


def run_chapter(
    chapter: str, *, profile: str, data: Path | None, out: Path, overrides: Mapping[str, str]
) -> Path:
    """Execute one chapter, and return the executed notebook in ``out``."""
    parameters = profiles.parameters(chapter, profile, overrides)
    if data is not None and not data.is_dir():
        raise FileNotFoundError(f"--data {data} is not a folder")
    if data is not None and "data" in parameters:
        parameters["data"] = str(data.resolve())
    if "out" in overrides:
        raise ValueError("give the folder for results as --out DIR")
    if out.resolve() == NOTEBOOKS.resolve():
        raise ValueError(f"--out {out} would overwrite the book's own notebooks")
    parameters["out"] = str(writable_folder(out).resolve())
    # Results get passed around, so the recorded command leaves out local paths.
    command = ["qpkg", "run", chapter, "--profile", profile, *(["--data", "DIR"] if data else [])]
    command += [word for pair in overrides.items() for word in ("-p", *pair)]
    os.environ["QPKG_COMMAND"] = shlex.join(command)
    target = out / f"{chapter}.ipynb"
    execute(chapter, target, parameters, cwd=Path.cwd())
    return target


def execute(chapter: str, target: Path, parameters: Mapping[str, Any], *, cwd: Path) -> None:
    """Run a notebook and write it without timings or progress bars."""
    import nbformat
    from papermill.iorw import load_notebook_node
    from papermill.parameterize import parameterize_notebook

    from qpkg.running import kernel

    notebook = load_notebook_node(str(NOTEBOOKS / f"{chapter}.ipynb"))
    if parameters:
        notebook = parameterize_notebook(notebook, dict(parameters))
    notebook = kernel.execute(notebook, chapter, cwd=cwd)
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.metadata["tags"].append("remove-cell")  # each chapter prints the settings it used
    if is_first_process():
        with replacing(target) as partial:
            nbformat.write(notebook, partial)


def build(*, profile: str, data: Path | None, out: Path, run: bool = True) -> Path:
    """Build ``out/html`` from freshly executed chapters or, without ``run``, the committed ones."""
    site = out / "html"
    own_files(site)
    writable_folder(site)
    executed = []
    for chapter in profiles.chapters() if run else []:
        print(f"Running {chapter}", file=sys.stderr)
        executed.append(run_chapter(chapter, profile=profile, data=data, out=out, overrides={}))
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".site-") as folder:
        staging = Path(folder)
        for name in PAGES:
            if (SOURCE / name).is_dir():
                skipped = shutil.ignore_patterns("_build", ".*")
                shutil.copytree(SOURCE / name, staging / name, ignore=skipped)
            else:
                shutil.copy(SOURCE / name, staging)
        for notebook in executed:
            shutil.copy(notebook, staging / "notebooks")
        launch = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
        strict = ["--warningiserror", "--nitpick", "--keep-going"]
        done = subprocess.run([*launch, "build", folder, *strict], capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(f"the site did not build cleanly:\n{done.stderr}")
        publish(staging / "_build" / "html", site)
    return site
