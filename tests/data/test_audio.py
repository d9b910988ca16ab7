import numpy as np
import pytest
import soundfile

from qpkg import load_audio
from qpkg.data.decoding.audio import fit_length
from qpkg.data.features import mel_spectrogram
from qpkg.data.mixing import mix


def tone(rate, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(rate) / rate)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels", "tolerance"),
    [
        ("a.wav", "PCM_16", 16_000, 1, 1e-4),
        ("a.wav", "PCM_U8", 8_000, 1, 2e-2),
        ("é b.WAV", "PCM_24", 44_100, 2, 1e-3),
        ("a.wav", "FLOAT", 48_000, 6, 1e-3),
        ("a.flac", "PCM_16", 22_050, 2, 1e-3),
        ("a.ogg", "VORBIS", 44_100, 2, 5e-2),
        ("a.mp3", "MPEG_LAYER_III", 44_100, 1, 5e-2),
    ],
)
def test_any_form_decodes_to_the_same_wave(tmp_path, name, subtype, rate, channels, tolerance):
    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate, subtype)
    wave = load_audio(tmp_path / name)
    assert wave.dtype == np.float32 and abs(len(wave) - 16_000) < 400
    np.testing.assert_allclose(wave[400:15_000], tone(16_000)[400:15_000], atol=tolerance)


@pytest.mark.parametrize("content", [b"", b"not sound" * 99, b"RIFF\0\0\0\0WAVE"])
def test_a_bad_file_is_named(tmp_path, content):
    (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(ValueError, match=r"bad\.wav"):
        load_audio(tmp_path / "bad.wav")


def test_a_playlist_cannot_open_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("other.wav", tone(16_000), 16_000)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(ValueError, match=r"list\.wav"):
        load_audio("list.wav")


def test_short_clips_are_padded_and_long_ones_keep_their_speech():
    assert fit_length(np.ones(2), 4).tolist() == [1, 1, 0, 0]
    long = np.concatenate([np.zeros(700), np.ones(20), np.zeros(300)])
    assert fit_length(long, 100).tolist() == [0] * 40 + [1] * 20 + [0] * 40


def test_mel_has_the_papers_shape_and_puts_a_tone_in_its_band():
    waves = np.stack([tone(16_000, 1000), 0.01 * tone(16_000, 1000), np.zeros(16_000)])
    mels = mel_spectrogram(waves)
    assert mels.shape == (3, 60, 126) and mels.dtype == np.float32
    # On Slaney's scale 40 Hz, 1 kHz and 8 kHz are 0.6, 15 and 45.25 mel.
    assert mels[0, :, 60].argmax() == round((15 - 0.6) / (45.25 - 0.6) * 61) - 1
    assert (mels[0].max(), mels[0].min(), mels[2].max()) == (1, 0, 0)
    np.testing.assert_allclose(mels[0], mels[1], atol=1e-3)
    raw = mel_spectrogram(waves, scale="unscaled")
    assert raw[0].max() > 1 and raw[1].max() == pytest.approx(raw[0].max() / 100, rel=1e-3)


@pytest.mark.parametrize("snr_db", [-5, 20])
def test_mixing_reaches_the_asked_ratio(snr_db, rng):
    wave = tone(16_000)
    added = mix(wave, rng.normal(size=16_000), snr_db=snr_db) - wave
    assert 10 * np.log10(np.sum(wave**2) / np.sum(added**2)) == pytest.approx(snr_db, abs=1e-3)
