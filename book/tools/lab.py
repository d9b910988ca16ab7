"""Set a lab for a class, with one secret for each student, and mark the answers."""

import io
import re
import sys
import unicodedata
import zipfile
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd

from qpkg.data.commands import load_clip, speech_commands
from qpkg.data.features import mel_spectrogram
from qpkg.data.folders import read_text
from qpkg.files import replacing
from qpkg.running.parameters import book_tool

# Each has its files' FORMAT, a challenge, a way to grade it, and the SCORES that this gives.
LABS = {name: book_tool(f"lab_{name}") for name in ("circuit", "pad")}
MAX_ANSWER_BYTES = 2**20
MAX_NAME_BYTES = 240
# What some system forbids or hides in a file's name, or a spreadsheet takes for a formula.
UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|(^|[,;]) *[=+@-]')


def _secret_speech(rng: np.random.Generator) -> np.ndarray:
    paths = rng.choice(speech_commands().clips["path"], 2, replace=False)
    # Two voices at once and moved in time, so that no bundled clip is the answer.
    waves = [np.roll(load_clip(path), rng.integers(16_000)) for path in paths]
    return mel_spectrogram(sum(waves) + rng.normal(0, 1e-3, 16_000))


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


def make(students: Path, out: Path, which: str = "circuit") -> Path:
    """Write ``out/NAME.npz`` for each student, and return the owner-only file of answers."""
    if which not in LABS:
        raise ValueError(f"unknown lab {which!r}: choose {' or '.join(LABS)}")
    lab, names = LABS[which], _class_list(students)
    secrets = out.resolve().with_name(f"{out.resolve().name}.secrets.npz")
    if secrets.exists() or (out.exists() and any(out.iterdir())):
        raise ValueError(f"{out} or {secrets} is in use: choose another --out")
    handouts, truths = [], []
    for _ in names:
        rng = np.random.default_rng()
        given, truth = lab.challenge(_secret_speech(rng), rng)
        # Packed at once: a large class's arrays would fill memory.
        handouts.append(_packed({"format": np.array(lab.FORMAT), **given}))
        truths.append(truth)
    answers = {part: np.stack([truth[part] for truth in truths]) for part in truths[0]}
    with replacing(secrets, private=True) as partial:
        np.savez(partial, allow_pickle=False, format=lab.FORMAT, names=names, **answers)
    for name, handout in zip(names, handouts, strict=True):
        with replacing(out / f"{name}.npz") as partial:
            partial.write_bytes(handout)
    return secrets


def _packed(arrays: dict[str, np.ndarray]) -> bytes:
    """Return a .npz file. NumPy's level of compression is far slower on random bits."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, values, allow_pickle=False)
    return file.getvalue()


def _grade(
    lab: ModuleType, answer: dict[str, np.ndarray], truth: dict[str, np.ndarray]
) -> dict[str, object]:
    """Grade the arrays that have the right shape, and note those that are missing."""
    usable = {
        part: np.clip(values.astype(float), -1, 1).astype(np.float32)
        for part, values in answer.items()
        if part in truth and values.shape == truth[part].shape and values.dtype.kind in "bfiu"
    }
    note = "; ".join(
        f"no {part} of shape {truth[part].shape}" for part in truth if part not in usable
    )
    return {**lab.grade(usable, truth), "note": note}


def mark(answers: Path, secrets: Path) -> pd.DataFrame:
    """Grade ``answers/NAME.npz`` for every student. One bad file does not stop the rest.

    The secrets say which lab it is. Files that are no student's answer are named on stderr.
    """
    truths = _read(secrets, np.inf)
    formats = {lab.FORMAT: lab for lab in LABS.values()}
    lab = formats.get(str(truths.pop("format", "")))
    if lab is None or "names" not in truths:
        raise ValueError(f"{secrets} is not the secrets of a {' or a '.join(formats)}")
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
            result = _grade(lab, answer, {part: values[n] for part, values in truths.items()})
        except ValueError as error:
            result = {"marks": 0, "note": re.sub(r"[\s;]+", " ", str(error))}  # one cell anywhere
        rows.append({"student": name, **result})
    for path in sorted(unmatched):
        print(f"Not marked: {path} is no student's NAME.npz", file=sys.stderr)
    return pd.DataFrame(rows, columns=["student", "marks", *lab.SCORES, "note"])


def _read(path: Path, most_bytes: float) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise ValueError(f"it unpacks to over {most_bytes:,} bytes")
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(values) for name, values in arrays.items()}
    except Exception as error:  # a damaged archive fails in many ways
        raise ValueError(f"cannot read {path}: {error}") from error
