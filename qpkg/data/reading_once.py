"""Keep a corpus's spectrograms on disk, for as long as its files and the code stay the same."""

from contextlib import suppress
from pathlib import Path

import safetensors.numpy

from qpkg.data.clips import Decoder, Transform, read_corpus
from qpkg.data.corpus import SPLITS, Corpus
from qpkg.data.examples import Arrays
from qpkg.files import replacing, state_of
from qpkg.fingerprint import fingerprint

METADATA = {"format": "qpkg.spectrograms", "version": "1"}


def read_once(
    corpus: Corpus, read: Decoder, transform: Transform, cache: Path, settings: object
) -> tuple[Corpus, dict[str, Arrays]]:
    """Do as ``read_corpus``. A corpus has one file for each ``settings``, which is replaced."""
    path = cache / "spectrograms" / f"{fingerprint(corpus.name, settings).text}.safetensors"
    states = "".join(map(_state, corpus.clips["path"], corpus.clips["split"], strict=True))
    metadata = METADATA | {"source": fingerprint(read, transform, states).text}
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "np") as file:
        if file.metadata() == metadata:
            return corpus, {s: Arrays(file.get_tensor(s), corpus.labels(s)) for s in SPLITS}
    usable, splits = read_corpus(corpus, read, transform)
    if len(usable.clips) == len(corpus.clips):  # a bad file is to be named every time
        with replacing(path) as partial:
            usual = partial.stat().st_mode
            safetensors.numpy.save_file({s: x.inputs for s, x in splits.items()}, partial, metadata)
            partial.chmod(usual)
    return usable, splits


def _state(path: Path, split: str) -> str:
    try:
        return f"{split} {state_of(path)}\n"
    except OSError:
        return ""  # reading will name the file
