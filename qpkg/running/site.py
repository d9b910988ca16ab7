"""Build the site with Jupyter Book, from the chapters executed in a folder and the stored rest."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from qpkg.errors import TooFew
from qpkg.files import SOURCE, writable_folder
from qpkg.running import parameters
from qpkg.running.chapters import Request, run_chapter, set_parameters
from qpkg.running.publishing import own_files, publish

PAGES = "_config.yml", "_toc.yml", "book", "notebooks"


def run_chapters(named: Sequence[str], request: Request, overrides: Mapping[str, str]) -> None:
    """Run some chapters, or all, each with those of the parameters that it has."""
    own_files(request.out / "html")
    known = {chapter: parameters.defaults(chapter) for chapter in named or parameters.chapters()}
    for name in overrides.keys() - {name for names in known.values() for name in names}:
        raise ValueError(f"none of {', '.join(known)} has a parameter {name!r}")
    plans = {
        chapter: {name: text for name, text in overrides.items() if name in known[chapter]}
        for chapter in parameters.chapters()
        if chapter in known
    }
    for chapter, own in plans.items():
        request.settings(chapter, own)
    found = False
    for chapter, own in plans.items():
        print(f"Running {chapter}", file=sys.stderr)
        try:
            run_chapter(chapter, request, own)
            found |= "data" in known[chapter]
        except (FileNotFoundError, TooFew) as error:
            if named or not found:
                raise
            print(f"Not run, as your data does not suit it: {error}", file=sys.stderr)


def build(out: Path) -> Path:
    """Build ``out/html``, with warnings as errors."""
    own_files(site := out / "html")
    writable_folder(site)
    if (claims := out / "claims.ipynb").exists():
        studies = (path for path in out.glob("*.json") if path.stem in parameters.chapters())
        if any(path.stat().st_mtime > claims.stat().st_mtime for path in studies):
            print("Judging the claims again, since a study has changed", file=sys.stderr)
            run_chapter("claims", Request(out=out), {})
    with tempfile.TemporaryDirectory(dir=out, prefix=".site-") as folder:
        staging = Path(folder)
        for name in PAGES:
            if (SOURCE / name).is_dir():
                skipped = shutil.ignore_patterns("_build", ".*")
                shutil.copytree(SOURCE / name, staging / name, ignore=skipped)
            else:
                shutil.copy(SOURCE / name, staging)
        for chapter in parameters.chapters():
            if (path := out / f"{chapter}.ipynb").exists():
                _stage(path, staging / "notebooks" / path.name)
        launch = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
        strict = ["--warningiserror", "--nitpick", "--keep-going"]
        done = subprocess.run([*launch, "build", folder, *strict], capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(f"the site did not build cleanly:\n{done.stderr}")
        publish(staging / "_build" / "html", site)
    return site


def _stage(path: Path, target: Path) -> None:
    """Copy an executed notebook, however it was run, with one parameter cell and no local path."""
    import nbformat

    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    if not any("study.finish()" in cell.source for cell in code):
        print(f"Passed over {path}, which an earlier release ran: run it again", file=sys.stderr)
        return
    failed = any(output.output_type == "error" for cell in code for output in cell.outputs)
    if failed or not all(cell.execution_count for cell in code):
        raise ValueError(f"{path} has not been run to its end: run it again, or move it")
    cells = {tag: cell for cell in code for tag in cell.metadata.get("tags", ())}
    settings = parameters.assigned(cells["parameters"].source)
    if injected := cells.get("injected-parameters"):
        given = parameters.assigned(injected.source)
        settings |= parameters.profile(given.get("profile"), path.stem) | given | {"profile": None}
        notebook.cells.remove(injected)
    set_parameters(notebook, parameters.without_paths(settings))
    notebook.metadata.pop("papermill", None)
    for cell in code:
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    nbformat.write(notebook, target)
