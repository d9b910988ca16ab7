"""Speech Commands (Warden 2018), and the bundled synthetic sample in the same layout."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from qpkg.data.clips import mel_clips, read_corpus
from qpkg.data.corpus import Corpus, hashed_split, stable_hash
from qpkg.data.decoding.audio import SAMPLE_RATE, fit_length, load_speech
from qpkg.data.decoding.media import media_files
from qpkg.data.examples import Arrays
from qpkg.data.fetch import SPEECH_COMMANDS
from qpkg.data.folders import is_labelled, labelled_folder, speaker_in_name
from qpkg.data.mixing import mix
from qpkg.files import StrPath

WORDS = ("down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes")
SAMPLE = Path(__file__).parent / "sample"
LISTS = {"validation": "validation_list.txt", "test": "testing_list.txt"}


def speech_commands(data: StrPath | None = None, archive: str | None = None) -> Corpus:
    """Open the ten words of Yang 2021 or, if ``data`` is another labelled folder, all of its own.

    Parameters
    ----------
    data : path, optional
        An unpacked archive, or the folder that ``qpkg fetch`` filled. Without it and without
        ``archive``, the bundled sample is opened.
    archive : str, optional
        Which of the archives inside ``data`` to take; by default the smallest.
    """
    folder = SAMPLE if data is None and archive is None else _find(data, archive)
    listed, synthetic = _official_splits(folder), folder.resolve() == SAMPLE.resolve()
    if listed is None and not synthetic and folder.resolve().name not in SPEECH_COMMANDS:
        return labelled_folder(folder)
    paths = [path for word in WORDS for path in media_files(folder / word)]
    rows = []
    for path in paths:
        if not (speaker := speaker_in_name(path)):
            raise ValueError(f"{path} names no speaker: expected SPEAKER_nohash_N{path.suffix}")
        split = listed.get(_name(path), "train") if listed is not None else hashed_split(speaker)
        rows.append((path, path.parent.name, speaker, split))
    clips = pd.DataFrame(rows, columns=["path", "word", "speaker", "split"])
    return Corpus("bundled sample" if synthetic else folder.resolve().name, clips, synthetic)


def _find(data: StrPath | None, archive: str | None) -> Path:
    archives = [archive] if archive else list(SPEECH_COMMANDS)
    advice = f"download it with `qpkg fetch {archives[0]} --data DIR` and pass the same --data DIR"
    if data is None:
        raise FileNotFoundError(f"this run needs {archive}: {advice}")
    for folder in [*(Path(data) / name for name in archives), Path(data)]:
        if is_labelled(folder):
            return folder
    raise FileNotFoundError(f"{data} holds neither {archives[0]} nor its word folders: {advice}")


def _name(path: Path) -> str:
    return f"{path.parent.name}/{path.stem}"


def _official_splits(folder: Path) -> dict[str, str] | None:
    if not any((folder / name).exists() for name in LISTS.values()):
        return None
    return {
        _name(Path(line.replace("\\", "/"))): split
        for split, name in LISTS.items()
        for line in (folder / name).read_text("utf-8-sig").split()
    }


def load_clip(path: Path, *, snr_db: float | None = None) -> np.ndarray:
    """Return one second of a recording, with white noise that depends only on the clip's name."""
    wave = fit_length(load_speech(path), SAMPLE_RATE)
    if snr_db is None:
        return wave
    noise = np.random.default_rng(stable_hash(_name(path))).standard_normal(len(wave), np.float32)
    return mix(wave, noise, snr_db=snr_db)


def spectrograms(
    corpus: Corpus, *, scale: str = "log", snr_db: float | None = None
) -> tuple[Corpus, dict[str, Arrays]]:
    """Return the usable clips, and each split's spectrograms (clips, 1, 60, 126) with labels."""
    transform = partial(mel_clips, scale=scale)
    return read_corpus(corpus, lambda path: load_clip(path, snr_db=snr_db)[None], transform)
