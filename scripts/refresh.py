"""Execute chapters with their default parameters, and store the outputs in notebooks/."""

import sys
import tempfile
from pathlib import Path

from qpkg.running.chapters import execute
from qpkg.running.parameters import NOTEBOOKS, chapters

for chapter in sys.argv[1:] or chapters():
    with tempfile.TemporaryDirectory() as scratch:
        execute(chapter, NOTEBOOKS / f"{chapter}.ipynb", {}, cwd=Path(scratch))
