"""The lab "crack the circuit": one secret for each student, and its marking."""

import re
import sys
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from qpkg import Circuit, quanvolve
from qpkg.data.commands import load_clip, speech_commands
from qpkg.data.features import mel_spectrogram
from qpkg.data.folders import read_text
from qpkg.files import replacing
from qpkg.privacy.metrics.ssim import ssim

FORMAT = "qpkg.lab 1"
MAX_ERROR, MIN_SSIM = 1e-3, 0.9
MAX_ANSWER_BYTES = 2**20
MAX_NAME_BYTES = 240
# What some system forbids or hides in a file's name, or a spreadsheet takes for a formula.
UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|(^|[,;]) *[=+@-]')


def challenge(rng: np.random.Generator) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return what a student is given, and the answers."""
    circuit = Circuit.random(depth=2, seed=int(rng.integers(2**63)))
    paths = rng.choice(speech_commands().clips["path"], 2, replace=False)
    # Two voices at once and moved in time, so that no bundled clip is the answer.
    waves = [np.roll(load_clip(path), rng.integers(16_000)) for path in paths]
    target = mel_spectrogram(sum(waves) + rng.normal(0, 1e-3, 16_000))
    known, probe = rng.random((2, 20, 20), np.float32)
    given = {"known": known, "known_features": quanvolve(known, circuit), "probe": probe}
    given["target_features"] = quanvolve(target, circuit)
    return given, {"probe_features": quanvolve(probe, circuit), "target": target}


def _class_list(students: Path) -> list[str]:
    lines = unicodedata.normalize("NFC", read_text(students)).splitlines()
    # A spreadsheet quotes a name that has a comma.
    names = [name for line in lines if (name := " ".join(line.split()).strip('" '))]
    if not names:
        raise ValueError(f"{students} lists no names")
    seen = set()
    for name in names:
        if UNSAFE.search(name) or len(name.encode()) > MAX_NAME_BYTES:
            raise ValueError(f"{students}: {name!r} cannot name a file and a row of marks")
        if _spelling(name) in seen:
            raise ValueError(f"{students} lists {name!r} twice")
        seen.add(_spelling(name))
    return names


def _spelling(name: str) -> str:
    """Ignore what systems and keyboards change: case, and how accents and apostrophes are coded."""
    return unicodedata.normalize("NFKC", name).casefold().replace("’", "'")


def make(students: Path, out: Path) -> Path:
    """Write ``out/NAME.npz`` for each student, and return the owner-only file of answers."""
    names = _class_list(students)
    secrets = out.resolve().with_name(f"{out.resolve().name}.secrets.npz")
    if secrets.exists() or (out.exists() and any(out.iterdir())):
        raise ValueError(f"{out} or {secrets} is in use: choose another --out")
    made = [challenge(np.random.default_rng()) for _ in names]
    answers = {part: np.stack([own[part] for _, own in made]) for part in made[0][1]}
    with replacing(secrets, private=True) as partial:
        np.savez(partial, allow_pickle=False, format=FORMAT, names=names, **answers)
    for name, (given, _) in zip(names, made, strict=True):
        with replacing(out / f"{name}.npz") as partial:
            np.savez(partial, allow_pickle=False, format=FORMAT, **given)
    return secrets


def grade(answer: dict[str, np.ndarray], truth: dict[str, np.ndarray]) -> dict[str, object]:
    """Give a mark for the clone and a mark for the recovered spectrogram."""
    usable = {
        part: np.clip(values, -1, 1).astype(np.float32)
        for part, values in answer.items()
        if part in truth and values.shape == truth[part].shape and values.dtype.kind in "fiu"
    }
    error = likeness = np.nan
    if "probe_features" in usable:
        error = float(np.abs(usable["probe_features"] - truth["probe_features"]).max())
    if "target" in usable:
        likeness = float(ssim(usable["target"], truth["target"]))
    note = "; ".join(
        f"no {part} of shape {truth[part].shape}" for part in truth if part not in usable
    )
    marks = int(error <= MAX_ERROR) + int(likeness >= MIN_SSIM)
    return {"marks": marks, "clone_error": error, "ssim": likeness, "note": note}


def mark(answers: Path, secrets: Path) -> pd.DataFrame:
    """Grade ``answers/NAME.npz`` for every student. One bad file does not stop the rest.

    Files that are no student's answer are named on stderr.
    """
    truths = _read(secrets, np.inf)
    if str(truths.pop("format", "")) != FORMAT or "names" not in truths:
        raise ValueError(f"{secrets} is not the secrets of a {FORMAT}")
    if not answers.is_dir():
        raise FileNotFoundError(f"{answers} is not a folder")
    files = sorted(path for path in answers.iterdir() if not path.name.startswith("."))
    exact, alike = {path.name: path for path in files}, {_spelling(p.name): p for p in files}
    rows, unmatched = [], set(files)
    for n, name in enumerate(truths.pop("names")):
        file = f"{name}.npz"
        path = exact.get(file) or alike.get(_spelling(file), answers / file)
        unmatched.discard(path)
        try:
            answer = _read(path, MAX_ANSWER_BYTES)
            result = grade(answer, {part: values[n] for part, values in truths.items()})
        except ValueError as error:
            result = {"marks": 0, "note": re.sub(r"[\s;]+", " ", str(error))}  # one cell anywhere
        rows.append({"student": name, **result})
    for path in sorted(unmatched):
        print(f"Not marked: {path} is no student's NAME.npz", file=sys.stderr)
    return pd.DataFrame(rows, columns=["student", "marks", "clone_error", "ssim", "note"])


def _read(path: Path, most_bytes: float) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise ValueError(f"it unpacks to over {most_bytes:,} bytes")
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(values) for name, values in arrays.items()}
    except Exception as error:  # a damaged archive fails in many ways
        raise ValueError(f"cannot read {path}: {error}") from error
