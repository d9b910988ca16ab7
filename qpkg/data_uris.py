"""Pictures and sound as bytes, and as data addresses for pages that need no other file."""

import base64
import wave
from io import BytesIO

import numpy as np
from PIL import Image

from qpkg.data.decoding.audio import SAMPLE_RATE


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def png(picture: np.ndarray) -> bytes:
    """Encode grey levels in [0, 1]."""
    file = BytesIO()
    Image.fromarray(np.rint(255 * picture.clip(0, 1)).astype(np.uint8)).save(file, "png")
    return file.getvalue()


def wav(samples: np.ndarray) -> bytes:
    """Encode samples in [-1, 1]."""
    file = BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes(np.rint(32767 * samples.clip(-1, 1)).astype(np.int16).tobytes())
    return file.getvalue()


def picture_uri(picture: np.ndarray) -> str:
    return data_uri(png(picture), "image/png")


def sound_uri(samples: np.ndarray) -> str:
    return data_uri(wav(samples), "audio/wav")
