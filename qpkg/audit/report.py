"""Write an audit as report.json, and as one page that needs no other file."""

import json
from pathlib import Path

import jinja2
import numpy as np

from qpkg.audit.run import FORMAT, Audit
from qpkg.data.features import to_sound
from qpkg.data_uris import picture_uri, sound_uri
from qpkg.files import replacing, writable_folder

FILES = "report.json", "report.html"


def check_folder(out: Path) -> None:
    """Refuse to replace anything but an earlier report."""
    for path in (out / name for name in FILES):
        if path.exists() and FORMAT.encode() not in path.read_bytes()[:500]:
            raise ValueError(f"{path} exists and is not an audit's: choose another --out")
    writable_folder(out)


def write(result: Audit, out: Path, *, examples: bool = False) -> Path:
    """Write both files. Only with ``examples`` does the page hold anyone's voice or face."""
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    shown = [[_shown(clip) for clip in pair] for pair in result.worst] if examples else []
    page = pages.get_template("report.html").render(result.record, examples=shown)
    for name, text in zip(FILES, [json.dumps(result.record, indent=1) + "\n", page], strict=True):
        with replacing(out / name) as partial:
            partial.write_text(text, "utf-8", "replace")
    return out / FILES[1]


def _shown(clip: np.ndarray) -> dict[str, str]:
    if len(clip) > 1:
        return {"picture": picture_uri(np.hstack(list(clip[::6])))}
    return {"picture": picture_uri(clip[0, ::-1]), "sound": sound_uri(to_sound(clip[0]))}
