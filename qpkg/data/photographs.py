"""Still faces of named people, for face identification."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from qpkg.data.commands import speech_commands
from qpkg.data.corpus import Corpus, split_groups
from qpkg.data.decoding.media import media_files
from qpkg.data.examples import Arrays
from qpkg.data.faces import talking_face
from qpkg.files import StrPath

PICTURE_SUFFIXES = {".pgm", ".png", ".jpg", ".jpeg"}
MAX_PIXELS = 2**26


def portraits(
    data: StrPath | None, folder: str, *, size: int, frames: int = 1
) -> tuple[Corpus, dict[str, Arrays]]:
    """Open ``data/folder/PERSON/photo``, such as the ORL faces, or else the "drawn" faces.

    With ``data``, "drawn" stands for ``att_faces``, and never for the drawn faces.
    Each photograph becomes a still clip (frames, size, size). Half of the people are for testing.
    """
    if data and folder == "drawn":
        folder = "att_faces"
    if folder == "drawn":
        clips = speech_commands().clips.query("word in ['go', 'left', 'up', 'yes']")
    else:
        root = Path(data or "") / folder
        rows = [(p, p.parent.name) for p in media_files(root, "*/*", suffixes=PICTURE_SUFFIXES)]
        if not rows:
            raise FileNotFoundError(
                f"{root} holds no PERSON/photo files: put the ORL faces there, name another "
                "folder with -p face_folder NAME, or leave out --data to use the drawn faces"
            )
        clips = pd.DataFrame(rows, columns=["path", "speaker"])
    clips = clips.assign(word="face", split=split_groups(clips["speaker"], test=0.5))
    corpus = Corpus(
        "drawn faces" if folder == "drawn" else Path(folder).name, clips, folder == "drawn"
    )

    def read(path: Path) -> np.ndarray:
        photo = Image.fromarray(talking_face(path)[0][12]) if corpus.synthetic else _grey(path)
        square = ImageOps.fit(photo, (size, size))
        return np.tile(np.asarray(square) / np.float32(255), (frames, 1, 1))

    return corpus, {
        split: Arrays(np.stack([read(path) for path in rows["path"]]), corpus.labels(split))
        for split, rows in corpus.splits()
    }


def _grey(path: Path) -> Image.Image:
    """Return a photograph as a viewer shows it on white, upright and in 8-bit grey."""
    try:
        with Image.open(path, formats=["PPM", "PNG", "JPEG", "WEBP", "BMP", "TIFF"]) as file:
            if file.width * file.height > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS:,} pixels, so scale it down")
            photo = ImageOps.exif_transpose(file)
        if photo.mode.startswith("I"):  # 16 bits, which Pillow would clip to 8
            return Image.fromarray(np.rint(np.asarray(photo) / np.float32(257)).astype(np.uint8))
        white = Image.new("RGBA", photo.size, "white")
        return Image.alpha_composite(white, photo.convert("RGBA")).convert("L")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read {path} as a photograph: {error}") from error
