"""Files as recorders, editors and `cat` leave them."""

import io
import os

import av
import numpy as np
import pytest
import soundfile
import soxr

from qpkg import load_audio, load_video
from qpkg.data.clips import seconds_of_sound, seconds_of_video
from qpkg.data.commands import SAMPLE
from qpkg.data.decoding.media import media_files
from qpkg.data.decoding.video import load_recording
from qpkg.data.folders import labelled_folder

WORD = soundfile.read(SAMPLE / "stop/piper-john_nohash_0.flac", dtype="float32")[0]


def encoded(form, codec, wave=WORD, rate=48_000, layout="mono", **options):
    samples = np.tile(soxr.resample(wave, 16_000, rate), (av.AudioLayout(layout).nb_channels, 1))
    with av.open(file := io.BytesIO(), "w", form, container_options=options) as container:
        stream = container.add_stream(codec, rate, layout=layout)
        stream.codec_context.bit_rate = 128_000
        frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
        frame.sample_rate = rate
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def saved(wave, form, subtype=None, **options):
    soundfile.write(file := io.BytesIO(), wave, 16_000, subtype, format=form, **options)
    return file.getvalue()


def likeness(wave):
    """The best correlation of any second of a wave with the word."""
    wave = np.pad(wave, 2000)
    start = np.correlate(wave, WORD).argmax()
    return np.corrcoef(wave[start : start + len(WORD)], WORD)[0, 1]


@pytest.fixture
def file(tmp_path):
    def write(content, name="take.wav"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


def test_a_length_that_is_only_estimated_is_not_held_against_a_file(file):
    mp3 = saved(np.pad(WORD, (40_000, 0)), "MP3", bitrate_mode="VARIABLE", compression_level=0)
    with av.open(io.BytesIO(mp3)) as container:  # its packets leave out the length header
        bare = b"".join(map(bytes, container.demux()))
    wave = load_audio(file(bare, "vbr.mp3"), max_seconds=4)
    assert len(wave) == pytest.approx(56_000, abs=2000) and likeness(wave) > 0.95


@pytest.mark.parametrize("peak", [1.2, 9000, 2e9])
def test_float_samples_on_any_scale_are_undistorted(peak, file):
    unit = WORD / np.abs(WORD).max()
    np.testing.assert_allclose(
        load_audio(file(saved(peak * unit, "WAV", "FLOAT"))), unit, atol=1e-6
    )


@pytest.mark.parametrize(
    ("form", "codec", "second"),
    [
        ("mp3", "libmp3lame", {}),
        ("mp3", "libmp3lame", {"rate": 22_050, "layout": "stereo"}),
        ("adts", "aac", {"rate": 22_050, "layout": "stereo"}),
        ("ogg", "libopus", {"layout": "stereo"}),
        ("ogg", None, {}),
    ],
)
def test_joined_files_are_read_to_the_end(form, codec, second, file):
    if codec:
        parts = encoded(form, codec), encoded(form, codec, **second)
    else:
        parts = saved(WORD, "OGG"), saved(np.c_[WORD, WORD], "OGG")
    wave = load_audio(file(b"".join(parts), f"joined.{form}"))
    assert len(wave) == pytest.approx(32_000, abs=2500)
    assert likeness(wave[:16_000]) > 0.95 and likeness(wave[-16_000:]) > 0.95


@pytest.mark.parametrize(
    "name", ["nist.WAV", "nist.sph", "aiff.aiff", "au.au", "caf.caf", "w64.w64", "asf.wma"]
)
def test_plain_formats_are_found_read_and_known_when_cut(name, file):
    form = name.partition(".")[0].upper()
    content = encoded("asf", "wmav2") if form == "ASF" else saved(WORD, form)
    assert likeness(load_audio(path := file(content, name))) > 0.95
    assert media_files(path.parent) == [path]
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        load_audio(file(content[: len(content) // 2], name))


def test_an_unsupported_format_is_called_so(file):
    with pytest.raises(ValueError, match=r"take\.wav: its format is unsupported"):
        load_audio(file(encoded("nut", "pcm_s16le")))


@pytest.mark.parametrize(("gain", "hiss"), [(-1, 0), (-0.9, 0), (-1, 1e-3)])
def test_channels_that_cancel_are_named(gain, hiss, file, rng):
    stereo = np.c_[WORD, gain * WORD + rng.normal(0, hiss, len(WORD))]
    with pytest.raises(ValueError, match=r"channels of .*take\.wav cancel"):
        load_audio(file(saved(stereo, "WAV")))


def test_one_live_channel_of_many_is_read(file):
    assert likeness(load_audio(file(saved(np.pad(WORD[:, None], [(0, 0), (0, 15)]), "WAV")))) > 0.99


def test_bad_packets_leave_sound_and_picture_in_step(tmp_path, write_video, file):
    frames, wave = np.zeros((50, 48, 64), np.uint8), 1e-2 * np.sin(np.arange(32_000))
    frames[40:], wave[40 * 640 + 160 :][:40] = 255, 0.9
    content = bytearray((path := write_video(tmp_path / "a.mp4", frames, wave)).read_bytes())
    for track in "audio", "video":
        with av.open(path) as container:
            for packet in list(container.demux(**{track: 0}))[5:10]:
                content[packet.pos : packet.pos + packet.size] = b"\x40" * packet.size
    frames, wave = load_recording(file(content, "a.mp4"))
    assert np.argmax(frames[:, 0, 0] > 128) == np.argmax(wave > 0.4) // 640 == 40


@pytest.mark.parametrize("size", [(48, 64), (96, 128)])
def test_joined_videos_are_read_to_the_end(size, tmp_path, write_video, file):
    dark = write_video(tmp_path / "a.mpg", np.zeros((50, 48, 64), np.uint8))
    light = write_video(tmp_path / "b.mpg", np.full((25, *size), 255, np.uint8))
    frames = load_video(file(dark.read_bytes() + light.read_bytes(), "joined.mpg"))
    assert frames.shape[1:] == (48, 64)
    assert np.bincount(frames[:, 0, 0] > 0.5) == pytest.approx([50, 25], abs=1)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_cut_video_is_named(name, tmp_path, write_video, file, rng):
    frames = rng.integers(256, size=(50, 48, 64), dtype=np.uint8)
    content = write_video(tmp_path / name, frames, np.tile(WORD, 2)).read_bytes()
    assert len(load_video(tmp_path / name)) == pytest.approx(50, abs=2)
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        load_video(file(content[: len(content) // 2], name))


@pytest.mark.parametrize(
    ("samples", "clips"), [(100, 1), (16_000, 1), (48_128, 3), (51_199, 3), (51_200, 4)]
)
def test_the_number_of_clips_follows_from_the_length(samples, clips, file):
    hum = 1e-2 * np.sin(np.arange(samples))
    bang = np.where(np.arange(samples) < 8000, 90 * hum, 0)
    for wave in hum, bang, bang + hum:
        path = file(saved(wave, "WAV"))
        expected = np.pad(wave, (0, 16_000))[: clips * 16_000].reshape(clips, -1)
        np.testing.assert_allclose(seconds_of_sound(path), expected, atol=1e-4)
        (loudest,) = seconds_of_sound(path, loudest=True)
        assert loudest.shape == (16_000,) and loudest.max() == pytest.approx(wave.max(), abs=1e-3)
    with pytest.raises(ValueError, match=r"take\.wav is silent"):
        seconds_of_sound(file(saved(0 * hum, "WAV")))


@pytest.mark.parametrize(("count", "clips"), [(3, 1), (54, 2), (55, 3)])
def test_video_is_cut_as_sound_is(count, clips, tmp_path, write_video):
    frames = np.zeros((count, 48, 64), np.uint8)
    frames[-2] = 255
    path = write_video(tmp_path / "a.mp4", frames)
    assert seconds_of_video(path).shape == (clips, 25, 48, 48)
    (busiest,) = seconds_of_video(path, loudest=True)
    assert busiest.max() > 0.9


def test_linked_folders_are_followed_once(tmp_path):
    for name in "in/yes/a.wav", "far/b.wav", "farther/c.wav", "beside.wav":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"in/no": "far", "far/on": "farther", "far/back": "in", "in/up": ".", "in/a": "in/yes"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = [tmp_path / "in" / name for name in ("no/b.wav", "no/on/c.wav", "yes/a.wav")]
    assert media_files(tmp_path / "in", "**/*") == found
    assert media_files(tmp_path / "in", "*/*") == found[::2]


def test_a_table_may_list_linked_folders(tmp_path):
    (tmp_path / "store/deep").mkdir(parents=True)
    (tmp_path / "no").mkdir()
    (tmp_path / "yes").symlink_to(tmp_path / "store/deep")
    rows = [(f"{word}/{n}.wav", word, str(n)) for word in ("no", "yes") for n in range(8)]
    for name, *_ in rows:
        (tmp_path / name).touch()
    (tmp_path / "speakers.csv").write_text("file,word,speaker\n" + "\n".join(map(",".join, rows)))
    assert labelled_folder(tmp_path).clips["path"].tolist() == [tmp_path / row[0] for row in rows]


def test_an_unreadable_folder_is_an_error(tmp_path, monkeypatch):
    def scandir(path, listing=os.scandir):  # permissions would not stop root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", str(path))
        return listing(path)

    (tmp_path / "locked").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(PermissionError, match="locked"):
        media_files(tmp_path, "**/*")
