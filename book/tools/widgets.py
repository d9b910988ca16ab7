"""Interactive figures. Python computes every value, and ``static/widgets.js`` only shows them."""

import html
import json
from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import HTML

from qpkg import Circuit, Noise, invert, plots, quanvolve
from qpkg.data.features import to_sound
from qpkg.data_uris import data_uri, picture_uri, sound_uri
from qpkg.privacy.attacks.cloning import as_picture
from qpkg.privacy.metrics.ssim import ssim
from qpkg.privacy.protectors.quantum import Measured

SHOTS, NOISES = [1, 4, 16, 256, 4096, None], [0, 0.1, 0.5, 0.9, 0.999]
TITLES = "Original", "Features", "Recovered"


def _widget(kind: str, values: Any, still: str) -> str:
    """Wrap a still picture, which the script brings to life where it can run."""
    packed = data_uri(json.dumps(values).encode(), "application/json")
    return f'<div class="widget" data-widget="{kind}" data-values="{packed}">{still}</div>'


def _figure(uri: str, title: str, alt: str, extra: str = "") -> str:
    return f'<figure><figcaption>{title}</figcaption><img src="{uri}" alt="{alt}">{extra}</figure>'


def _spoken(shots: int | None) -> str:
    return f"{shots:,} shot{'s' * (shots > 1)}" if shots else "exact expectations"


def _player(title: str, mel: np.ndarray) -> str:
    return f'<audio controls aria-label="{title}" src="{sound_uri(to_sound(mel))}"></audio>'


def listen(voices: Mapping[str, np.ndarray], *, drawn: bool = False) -> HTML:
    """Give each spectrogram a player under its title, and draw it too if asked."""
    parts = []
    for title, mel in zip(map(html.escape, voices), voices.values(), strict=True):
        sound = _player(title, mel)
        parts.append(
            _figure(picture_uri(mel[::-1]), title, f"Spectrogram: {title}", sound)
            if drawn
            else f"<p>{title}<br>{sound}</p>"
        )
    return HTML(f'<div class="{"panels" if drawn else "players"}">{"".join(parts)}</div>')


def three_stages(faces: Sequence[np.ndarray], mels: Sequence[np.ndarray]) -> str:
    """Show a face and a voice as they are, as features, and as recovered."""
    figures = []
    for title, face, mel in zip(["Original", "Encoded", "Recovered"], faces, mels, strict=True):
        voice = f'<img src="{picture_uri(mel[::-1])}" alt="{title} spectrogram of the word yes">'
        voice += _player(f"{title} voice", mel)
        figures.append(_figure(picture_uri(face), title, f"{title} face", voice))
    return f'<div class="panels">{"".join(figures)}</div>'


def shots_and_noise(photo: np.ndarray, circuit: Circuit) -> str:
    """Show features, their inversion and ε together, for any of some shots and noises."""
    states = []
    for shots, p in product(SHOTS, NOISES):
        noise = Noise.depolarizing(p)
        z = quanvolve(photo, circuit, noise=noise, shots=shots, seed=0)
        found = invert(z, circuit, noise=noise)
        epsilon = Measured(circuit, shots=shots, p=p).epsilon_per_clip((1, *photo.shape))
        promise = "no guarantee" if epsilon is None else f"ε = {epsilon:,.0f} for this one picture"
        text = f"{_spoken(shots).capitalize()}, depolarising {p}: {promise}. "
        text += f"Recovered with SSIM {float(ssim(found, photo)):.2f}."
        pictures = [picture_uri(x) for x in (photo, as_picture((z + 1) / 2, photo.shape), found)]
        states.append({"pictures": pictures, "text": text})
    start = [2, 2]
    shown = zip(states[start[0] * len(NOISES) + start[1]]["pictures"], TITLES, strict=True)
    still = "".join(_figure(uri, title, f"{title}: a portrait") for uri, title in shown)
    # Each stop of a slider has a mark beneath it, and words for a screen reader.
    stops = {
        "Shots": [(f"{shots:,}" if shots else "exact", _spoken(shots)) for shots in SHOTS],
        "Noise": [(f"{p}", f"depolarising probability {p}") for p in NOISES],
    }
    values = {"states": states, "stops": stops, "start": start}
    caption = f"<output>{SHOTS[start[0]]} shots, depolarising {NOISES[start[1]]}.</output>"
    return _widget("shots", values, f'<div class="panels">{still}</div>{caption}')


def bloch_sphere(turns: dict[str, np.ndarray], start: np.ndarray) -> str:
    """Show a Bloch vector, with a button for each gate's 3×3 matrix."""
    figure, file = plt.figure(figsize=(3, 3)), BytesIO()
    plots.bloch_sphere({"state": start[None]}, figure.add_subplot(projection="3d"))
    figure.savefig(file, format="png")
    plt.close(figure)
    still = (
        f'<img src="{data_uri(file.getvalue(), "image/png")}" alt="A Bloch sphere with one arrow">'
    )
    values = {
        "turns": {name: turn.tolist() for name, turn in turns.items()},
        "start": start.tolist(),
    }
    return _widget("bloch", values, still)
