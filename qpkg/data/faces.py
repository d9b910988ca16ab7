"""Drawn talking faces for the bundled voices. They are synthetic, and support no conclusion."""

from pathlib import Path

import numpy as np
import skimage

from qpkg.data.corpus import stable_hash
from qpkg.data.decoding.audio import SAMPLE_RATE, fit_length, load_audio
from qpkg.data.decoding.mouth import Box
from qpkg.data.decoding.video import SAMPLES_PER_FRAME

SIZE = 64
MOUTH = Box(row=0.72 * SIZE, column=0.5 * SIZE, side=0.44 * SIZE)
ROWS, COLUMNS = (np.indices((SIZE, SIZE), np.float32) + 0.5) / SIZE


def photograph(size: int) -> np.ndarray:
    """Return the one real face that comes with the book: NASA's portrait of Eileen Collins."""
    face = skimage.color.rgb2gray(skimage.data.astronaut()[20:220, 125:325])
    return np.asarray(skimage.transform.resize(face, (size, size)), np.float32)


def lip_shapes(wave: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return, for each frame, how open and how spread the lips are, and how far the teeth show.

    Roughly as in speech: a high first formant opens them, a high second spreads them, and hiss
    bares the teeth. Each lies in [0, 1].
    """
    frames = wave.reshape(-1, SAMPLES_PER_FRAME) * np.hanning(SAMPLES_PER_FRAME)
    spectra, edges = np.abs(np.fft.rfft(frames)), np.array([100, 500, 1400, 3500])
    bands = np.add.reduceat(spectra, edges * SAMPLES_PER_FRAME // SAMPLE_RATE, axis=1).T
    floor = 0.02 * bands.max() + 1e-9
    _, middle, high, hiss = bands
    opening = np.sqrt(middle / (middle.max() + floor))
    return opening, (high + floor) / (high + middle + 2 * floor), hiss / (bands.sum(0) + floor)


def talking_face(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return 25 drawn 8-bit frames for a clip of the sample, and its wave."""
    wave = fit_length(load_audio(path), SAMPLE_RATE)
    voice = np.random.default_rng(stable_hash(path.name.partition("_nohash_")[0]))
    wall, hair, skin, lips, head, fringe, eyes, gap, nose, wide = voice.random(10)
    skin = 0.45 + 0.4 * skin
    opening, spread, teeth = (shape[:, None, None] for shape in lip_shapes(wave))
    width, height = (0.07 + 0.08 * spread) * (0.9 + 0.2 * wide), 0.004 + 0.07 * opening
    ellipses = [  # row, column, half-height, half-width, grey level
        (0.40, 0.5, 0.38, 0.32 + 0.08 * head, 0.05 + 0.35 * hair),
        (0.56, 0.5, 0.34 + 0.06 * fringe, 0.27 + 0.07 * head, skin),
        *(
            (0.40 + 0.05 * eyes, 0.5 + side * (0.1 + 0.05 * gap), tall, broad, grey)
            for side in (-1, 1)
            for tall, broad, grey in [(0.025 + 0.015 * eyes, 0.055, 0.95), (0.025, 0.025, 0.1)]
        ),
        (0.55, 0.5, 0.03 + 0.03 * nose, 0.02 + 0.03 * nose, 0.8 * skin),
        (0.72, 0.5, height + 0.02 + 0.015 * lips, width + 0.02, 0.6 * skin),
        (0.72, 0.5, height + 0.015 * teeth, width, 0.05 + 0.9 * teeth),
    ]
    picture = np.full((SIZE, SIZE), 0.3 + 0.6 * wall)
    for row, column, tall, broad, grey in ellipses:
        radius = np.hypot((ROWS - row) / tall, (COLUMNS - column) / broad)
        cover = np.clip((1 - radius) * SIZE * np.minimum(tall, broad) + 0.5, 0, 1)
        picture = picture + cover * (grey - picture)
    camera = np.random.default_rng(stable_hash(path.parent.name + path.name))
    grain = camera.normal(0, 0.01, picture.shape)
    return np.rint(255 * (picture + grain).clip(0, 1)).astype(np.uint8), wave
