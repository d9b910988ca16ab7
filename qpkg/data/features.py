"""Spectrograms, as the papers compute them.

They equal librosa's, which takes seconds to import and much longer to compile after an install.
"""

from functools import cache
from typing import Literal

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from qpkg.data.decoding.audio import SAMPLE_RATE

DYNAMIC_RANGE_DB = 80
WINDOW, HOP, BANDS, LOWEST_HERTZ = 1024, 128, 60, 40
GRIFFIN_LIM_ROUNDS, MOMENTUM = 32, 0.99
AT_ONCE = 4  # clips: their spectra stay in the processor's cache


def mel_spectrogram(waves: np.ndarray, *, scale: str = "log") -> np.ndarray:
    """Compute the 60-band, 1024-point mel spectrogram of Yang 2021.

    Parameters
    ----------
    waves : ndarray, shape (..., samples)
        Sound at 16 kHz.
    scale : {"log", "unscaled"}
        "log" maps the 80 dB below each clip's peak onto [0, 1]. "unscaled" keeps the magnitudes,
        as the released code does; those above 1 alias in the encoding.

    Returns
    -------
    ndarray, shape (..., 60, 1 + samples // 128)
    """
    if scale not in ("log", "unscaled"):
        raise ValueError(f"scale must be 'log' or 'unscaled', not {scale!r}")
    bank = _mel_bank(WINDOW, BANDS, LOWEST_HERTZ)
    magnitudes = _bands(waves, bank, HOP, "reflect", power=1)
    return _log_scaled(magnitudes) if scale == "log" else magnitudes


def to_sound(mel: np.ndarray) -> np.ndarray:
    """Turn a log-scaled :func:`mel_spectrogram` back into a wave, the same one every time.

    The phases come from the fast Griffin-Lim algorithm (Perraudin, Balazs and Søndergaard 2013).
    """
    unmix = np.linalg.pinv(_mel_bank(WINDOW, BANDS, LOWEST_HERTZ).toarray())
    magnitudes = (unmix @ 10 ** ((mel - 1) * DYNAMIC_RANGE_DB / 20)).clip(0).astype(np.float32)
    angles = 2 * np.pi * np.random.default_rng(0).random(magnitudes.shape, np.float32)
    wave, before = _wave(magnitudes * np.exp(1j * angles)), np.zeros((), np.complex64)
    for _ in range(GRIFFIN_LIM_ROUNDS):
        spectra = _spectra(_padded(wave, WINDOW, "constant"), WINDOW, HOP)
        spectra = np.moveaxis(spectra, 0, -2)
        ahead, before = spectra + MOMENTUM * (spectra - before), spectra
        wave = _wave(ahead * (magnitudes / (np.abs(ahead) + 1e-20)))  # a real division is faster
    return np.asarray(wave / np.abs(wave).max(), np.float32)


def filterbanks(waves: np.ndarray) -> np.ndarray:
    """Compute the 40 log filterbanks of Wang 2023, scaled into [0, 1] as the mel spectrogram is.

    Windows last 25 ms, every 10 ms: waves (..., samples) give (..., 40, samples // 160).
    """
    energies = _bands(waves, _mel_bank(400, 40, 0), 160, "constant", power=2)
    return _log_scaled(np.sqrt(energies[..., :-1]))


def _bands(
    waves: np.ndarray,
    bank: scipy.sparse.csr_array,
    hop: int,
    edge: Literal["reflect", "constant"],
    power: int,
) -> np.ndarray:
    waves, window = np.asarray(waves, np.float32), 2 * (bank.shape[1] - 1)
    if not np.isfinite(waves).all():
        raise ValueError("the sound holds NaN or infinite samples")
    padded = _padded(waves.reshape(-1, waves.shape[-1]), window, edge)
    bands = np.empty((len(padded), bank.shape[0], 1 + waves.shape[-1] // hop), np.float32)
    for start in range(0, len(padded), AT_ONCE):
        spectra = _spectra(padded[start : start + AT_ONCE], window, hop)
        # Unlike a dense product, a sparse one is rounded alike in any batch.
        magnitudes = np.abs(spectra).reshape(len(spectra), -1)
        summed = bank @ (magnitudes if power == 1 else magnitudes**power)
        bands[start : start + AT_ONCE] = summed.reshape(-1, *spectra.shape[1:]).swapaxes(0, 1)
    return bands.reshape(*waves.shape[:-1], *bands.shape[1:])


def _padded(waves: np.ndarray, window: int, edge: Literal["reflect", "constant"]) -> np.ndarray:
    return np.pad(waves, [(0, 0)] * (waves.ndim - 1) + [(window // 2, window // 2)], edge)


def _spectra(padded: np.ndarray, window: int, hop: int) -> np.ndarray:
    """Return the short-time Fourier transform, (frequencies, ..., frames)."""
    frames = sliding_window_view(padded, window, axis=-1)[..., ::hop, :] * _hann(window)
    return np.asarray(scipy.fft.rfft(np.moveaxis(frames, -1, 0), axis=0))


def _wave(spectra: np.ndarray) -> np.ndarray:
    """Return the wave whose transform is nearest to some spectra."""

    def overlaid(frames: np.ndarray) -> np.ndarray:
        *batch, count, _ = frames.shape
        total = np.zeros((*batch, count + WINDOW // HOP - 1, HOP), np.float32)
        for step in range(WINDOW // HOP):
            total[..., step : step + count, :] += frames[..., step * HOP : (step + 1) * HOP]
        return total.reshape(*batch, -1)[..., WINDOW // 2 : -WINDOW // 2]

    frames = scipy.fft.irfft(spectra.swapaxes(-1, -2)) * _hann(WINDOW)
    return overlaid(frames) / overlaid(np.broadcast_to(_hann(WINDOW) ** 2, frames.shape[-2:]))


@cache
def _hann(window: int) -> np.ndarray:
    return np.hanning(window + 1)[:-1].astype(np.float32)


@cache
def _mel_bank(window: int, bands: int, lowest: float) -> scipy.sparse.csr_array:
    """Return triangles of unit area, evenly spaced on Slaney's scale.

    That has 15 equal steps up to 1 kHz, and then 27 for each factor of 6.4.
    """
    highest = 15 + 27 * np.log(SAMPLE_RATE / 2 / 1000) / np.log(6.4)
    mels = np.linspace(15 * lowest / 1000, highest, bands + 2)
    corners = 1000 * np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(window, 1 / SAMPLE_RATE)
    triangles = [
        np.interp(hertz, [low, peak, high], [0, 2 / (high - low), 0])
        for low, peak, high in sliding_window_view(corners, 3)
    ]
    return scipy.sparse.csr_array(np.array(triangles, np.float32))


def _log_scaled(magnitudes: np.ndarray) -> np.ndarray:
    peak = np.maximum(magnitudes.max(axis=(-2, -1), keepdims=True), 1e-20)
    decibels = 20 * np.log10(np.maximum(magnitudes / peak, 1e-20))
    return np.asarray((1 + decibels / DYNAMIC_RANGE_DB).clip(0, 1))
