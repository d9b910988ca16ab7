import subprocess
import sys

import librosa
import numpy as np
import pytest

from qpkg.data.commands import SAMPLE, load_clip
from qpkg.data.features import filterbanks, mel_spectrogram, to_sound

WAVES = np.stack([load_clip(path) for path in sorted(SAMPLE.glob("*/*.flac"))[::57]])


@pytest.mark.parametrize("samples", [1100, 15_999, 16_000])
def test_spectrograms_are_librosas(samples):
    waves = np.roll(WAVES, 8000, axis=1)[:, :samples] + np.float32(1e-3)
    settings = {"n_fft": 1024, "hop_length": 128, "n_mels": 60, "fmin": 40, "pad_mode": "reflect"}
    mel = librosa.feature.melspectrogram(y=waves, sr=16_000, power=1, **settings)
    np.testing.assert_allclose(mel_spectrogram(waves, scale="unscaled"), mel, atol=1e-6 * mel.max())
    banks = librosa.feature.melspectrogram(y=waves, sr=16_000, n_fft=400, hop_length=160, n_mels=40)
    for ours, power in (mel_spectrogram(waves), mel**2), (filterbanks(waves), banks[..., :-1]):
        decibels = [librosa.power_to_db(clip, ref=np.max, amin=1e-30) for clip in power]
        np.testing.assert_allclose(ours, 1 + np.array(decibels) / 80, atol=1e-4)


@pytest.mark.parametrize("transform", [mel_spectrogram, filterbanks])
def test_a_clip_does_not_depend_on_its_batch(transform):
    expected = [transform(wave) for wave in WAVES]
    np.testing.assert_array_equal(transform(WAVES), expected)
    np.testing.assert_array_equal(transform(WAVES.reshape(2, -1, 16_000))[1], expected[4:])


def test_sound_comes_back_alike_every_time_and_as_well_as_from_librosa():
    mel = mel_spectrogram(WAVES[0])
    bank = librosa.filters.mel(sr=16_000, n_fft=1024, n_mels=60, fmin=40)
    magnitudes = (np.linalg.pinv(bank) @ 10 ** (4 * (mel - 1))).clip(0)
    waves = to_sound(mel), librosa.griffinlim(magnitudes, hop_length=128, init=None)
    ours, theirs = (np.abs(mel_spectrogram(wave) - mel).mean() for wave in waves)
    assert waves[0].shape == (16_000,) and ours < 1.5 * theirs
    np.testing.assert_array_equal(to_sound(mel), waves[0])


def test_librosa_is_not_needed():
    program = (
        "import sys; sys.modules['librosa'] = None\n"
        "from qpkg.data.features import mel_spectrogram, to_sound\n"
        "print(len(to_sound(mel_spectrogram(range(2048)))))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "2048"
