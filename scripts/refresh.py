"""Execute chapters with their default parameters, and store the outputs in notebooks/."""

import contextlib
import sys
import tempfile

import nbformat

from qpkg.running.chapters import Request, run_chapter
from qpkg.running.parameters import NOTEBOOKS, chapters

for chapter in sys.argv[1:] or chapters():
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        notebook = nbformat.read(run_chapter(chapter, Request(), {}), 4)
    del notebook.metadata["qpkg"]
    nbformat.write(notebook, NOTEBOOKS / f"{chapter}.ipynb")
