"""Mix background noise into speech."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import scipy

from qpkg.data.decoding.audio import SAMPLE_RATE, load_audio
from qpkg.data.decoding.media import AUDIO_SUFFIXES, media_files
from qpkg.files import StrPath

NOISEX_RATE = 19_980
Noises = dict[str, np.ndarray]


def mix(wave: np.ndarray, noise: np.ndarray, *, snr_db: float) -> np.ndarray:
    """Add noise of the same length, scaled to lie ``snr_db`` below the wave's mean power."""
    noise_power = np.mean(np.square(noise))
    if noise_power == 0:
        raise ValueError("the noise is silent, so no gain gives that signal-to-noise ratio")
    gain = np.sqrt(np.mean(np.square(wave)) / noise_power / 10 ** (snr_db / 10))
    return np.asarray(wave + gain * noise, np.float32)


def stretch_of(noise: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """Return ``length`` samples from a random place, going round if the noise is short."""
    return noise[(rng.integers(len(noise)) + np.arange(length)) % len(noise)]


def load_noises(folder: StrPath, test_types: Collection[str]) -> tuple[Noises, Noises]:
    """Read every recording under a folder, as noises for training and for testing.

    A recording is of a test type if the file or a folder above it has that name. Each test type
    becomes one wave, and none of it is among the training noises.
    """
    if not Path(folder).is_dir():
        raise FileNotFoundError(
            f"{folder} should hold noise recordings: see the manual's Data page"
        )
    train: Noises = {}
    test: dict[str, list[np.ndarray]] = {name: [] for name in test_types}
    for path in media_files(Path(folder), "**/*", suffixes={*AUDIO_SUFFIXES, ".mat"}):
        inside = path.relative_to(folder)
        names = {part.lower() for part in inside.with_suffix("").parts}
        if kind := next((name for name in test if name.lower() in names), None):
            test[kind].append(_load_noise(path))
        else:
            train[inside.as_posix()] = _load_noise(path)
    if missing := [name for name, waves in test.items() if not waves]:
        raise ValueError(f"{folder} has no file or folder for the test noises {missing}")
    if not train:
        raise ValueError(f"{folder} holds only the test noises: add others to train on")
    return train, {name: np.concatenate(waves) for name, waves in test.items()}


def _load_noise(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".mat":  # NOISEX-92: one variable, and no sample rate
        try:
            (values,) = (v for name, v in scipy.io.loadmat(path).items() if name[:2] != "__")
            wave = scipy.signal.resample_poly(
                values.ravel().astype(np.float32), SAMPLE_RATE, NOISEX_RATE
            )
        except (ValueError, IndexError, OSError, scipy.io.matlab.MatReadError) as error:
            raise ValueError(f"cannot read {path} as a NOISEX-92 file: {error}") from error
    else:
        wave = load_audio(path)
    # Recordings are often padded with silence, which no gain could bring to a given ratio.
    blocks = wave[: len(wave) // 160 * 160].reshape(-1, 160)
    peaks = np.abs(blocks).max(axis=1)
    if not peaks.max(initial=0) > 0:
        raise ValueError(f"{path} is silent")
    return np.asarray(blocks[peaks > 1e-3 * peaks.max()].ravel() / peaks.max())


def synthetic_noises() -> tuple[Noises, Noises]:
    """Make three coloured noises for training, and a hum, a siren and a throb for testing."""
    time = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    white = np.random.default_rng(0).standard_normal((4, len(time)))
    slopes = np.arange(1, len(time) // 2 + 2) ** -np.array([0, 0.25, 0.5, 0.4])[:, None]
    *colours, rumble = np.fft.irfft(np.fft.rfft(white) * slopes)
    test = {
        "hum": (120 * time) % 1 - 0.5,
        "siren": np.sin(2 * np.pi * 900 * time + 300 * np.sin(2 * np.pi * time)),
        "throb": rumble * (1.2 + np.sin(2 * np.pi * 6 * time)),
    }
    return dict(zip(["white", "pale pink", "pink"], colours, strict=True)), test
