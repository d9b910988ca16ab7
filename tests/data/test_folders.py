import shutil
import unicodedata
from fractions import Fraction

import av
import numpy as np
import pytest
import scipy
import soundfile

from qpkg import load_audio, load_video
from qpkg.data.audiovisual import talkers
from qpkg.data.cache import cached
from qpkg.data.commands import SAMPLE, load_clip, spectrograms, speech_commands
from qpkg.data.faces import photograph
from qpkg.data.features import mel_spectrogram
from qpkg.data.folders import labelled_folder

CLIP = SAMPLE / "stop/piper-john_nohash_0.flac"
CODECS = {
    "u8.wav": "pcm_u8",
    "16.WAV": "pcm_s16le",
    "24.wav": "pcm_s24le",
    "32.wav": "pcm_s32le",
    "a b é.flac": "flac",
    "a.MP3": "libmp3lame",
    "a.m4a": "aac",
    "a.ogg": "libopus",
    "a.webm": "libopus",
}


def save(path, wave):
    """Write 16 kHz sound as a phone might: in stereo, at 48 kHz."""
    samples = np.tile(scipy.signal.resample_poly(wave, 3, 1), (2, 1)).astype(np.float32)
    with av.open(path, "w") as container:
        stream = container.add_stream(CODECS[path.name], 48_000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
        frame.sample_rate = 48_000
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize("name", CODECS)
def test_a_long_recording_in_any_form_keeps_its_speech(name, tmp_path):
    clean = load_clip(CLIP)
    found = load_clip(save(tmp_path / name, np.pad(clean, (40_000, 20_000))))
    found = np.roll(found, len(clean) - 1 - scipy.signal.correlate(found, clean).argmax())
    expected, mel = mel_spectrogram(np.stack([clean, found]))
    assert np.abs(mel - expected)[expected > 0.6].mean() < 0.015


@pytest.mark.parametrize("name", ["16.WAV", "a b é.flac", "a.MP3", "a.m4a", "a.webm"])
def test_a_truncated_file_is_named(name, tmp_path, rng):
    path = save(tmp_path / name, 0.1 * rng.normal(size=16_000))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"{name}.*truncated"):
        load_audio(path)


@pytest.mark.parametrize("size", [b"\xff" * 4, bytes(4)])
def test_a_wav_from_a_recorder_that_gives_no_size_is_whole(size, tmp_path):
    path = save(tmp_path / "16.WAV", load_clip(CLIP))
    head, mark, rest = path.read_bytes().partition(b"data")
    path.write_bytes(head + mark + size + rest[4:])
    assert len(load_audio(path)) == 16_000


def test_video_of_variable_frame_rate_keeps_its_timing(tmp_path):
    times = np.cumsum(np.r_[0, np.tile([16, 17, 33, 34], 10)])  # ms
    with av.open(tmp_path / "phone.MOV", "w") as container:
        stream = container.add_stream(
            "libx264", 30, width=32, height=32, time_base=Fraction(1, 1000)
        )
        for time in times:
            frame = av.VideoFrame.from_ndarray(np.full((32, 32), time // 5, np.uint8), "gray")
            frame.pts, frame.time_base = int(time), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    shown = 5 * 255 * load_video(tmp_path / "phone.MOV")[:25].mean(axis=(1, 2))
    np.testing.assert_allclose(shown, 40 * np.arange(25), atol=35)


@pytest.fixture
def own(tmp_path):
    """Two words by eight speakers, as a Mac leaves them. Returns the rows that describe them."""
    rows = []
    for word in "café", "lights on":
        (folder := tmp_path / unicodedata.normalize("NFD", word)).mkdir()
        for number, speaker in enumerate(["007", "7", "NA", "José", "a b", "c", "d", "e"]):
            shutil.copy(CLIP, folder / f"take {number}.FLAC")
            rows.append([f"{word}/take {number}.FLAC", word, speaker])
        for stray in ".DS_Store", "._take 0.FLAC", "Thumbs.db":
            (folder / stray).write_text("stray")
    return rows


@pytest.mark.parametrize(
    ("encoding", "separator", "newline", "slash"),
    [
        ("utf-8", ",", "\n", "/"),
        ("utf-8-sig", ",", "\r\n", "\\"),
        ("cp1252", ";", "\r\n", "/"),
        ("utf-16", "\t", "\r", "/"),
    ],
)
def test_the_table_works_as_spreadsheets_save_it(
    own, tmp_path, encoding, separator, newline, slash
):
    lines = [
        separator.join(row)
        for row in [["Recordings"], ["File", "Word ", "Speaker"], *own, ["", "", ""]]
    ]
    (tmp_path / "Speakers.csv").write_bytes(
        newline.join(lines).replace("/", slash).encode(encoding)
    )
    corpus = speech_commands(tmp_path)
    assert corpus.clips[["word", "speaker"]].to_numpy().tolist() == [row[1:] for row in own]
    assert corpus.manifest()["speakers"].tolist() == [5, 1, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1:], "no row for .*take 0"),
        (lambda rows: [*rows, ["café/gone.wav", "café", "c"]], "gone.wav.*0 files"),
        (lambda rows: [*rows, [*rows[0][:2], "other"]], "twice"),
        (lambda rows: [[*rows[0][:2], ""], *rows[1:]], "no speaker"),
    ],
)
def test_a_table_that_does_not_match_says_where(own, tmp_path, change, message):
    lines = map(",".join, [["file", "word", "speaker"], *change(own)])
    (tmp_path / "speakers.csv").write_text("\n".join(lines), "utf-8")
    with pytest.raises(ValueError, match=message):
        labelled_folder(tmp_path)


def test_bad_files_are_named_and_left_out(own, tmp_path, capsys):
    soundfile.write(tmp_path / "lights on/silent.wav", np.zeros(16_000), 16_000)
    (tmp_path / "lights on/empty.wav").touch()
    corpus, splits = spectrograms(speech_commands(tmp_path))
    assert len(corpus.clips) == sum(len(split.inputs) for split in splits.values()) == len(own)
    assert "speakers unknown" in corpus.label
    errors = capsys.readouterr().err
    assert "silent.wav is silent" in errors and "empty.wav is empty" in errors


def test_own_videos_are_centred_on_their_speech(tmp_path, write_video):
    frames = np.tile(np.uint8(255 * photograph(128)), (90, 1, 1))
    wave = np.pad(np.sin(np.arange(4000)), (30_000, 14_000))
    wave += 1e-3 * np.sin(np.arange(48_000))  # FFmpeg's AAC encoder can hang on digital silence
    for word in "Hello", "bye":
        for speaker in "abc":
            write_video(tmp_path / word / f"{speaker}_nohash_0.MP4", frames, wave, rate=30)
    corpus, problems = cached(talkers("drawn", tmp_path), tmp_path / ".cache", size=24)
    assert problems.empty and corpus.words == ["bye", "hello"]
    np.testing.assert_allclose(corpus.clips["centre"], 50, atol=3)


@pytest.fixture
def flat(tmp_path):
    for word in "0", "1":
        for speaker in "abcdef":
            shutil.copy(CLIP, tmp_path / f"{word}_{speaker}_7.flac")
    return tmp_path


@pytest.mark.parametrize("pattern", ["{word}_{speaker}_{n}", "{word}_{speaker}_*.flac"])
def test_a_pattern_labels_a_flat_folder(flat, pattern):
    clips = speech_commands(flat, pattern=pattern).clips
    assert list(clips["word"] + "_" + clips["speaker"] + "_7") == [p.stem for p in clips["path"]]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("", "speakers.csv"),
        ("{word}-{n}", "does not match"),
        ("{word}_{speaker}", "both as"),
        ("{n}", "needs"),
    ],
)
def test_a_flat_folder_that_cannot_be_labelled_says_why(flat, pattern, message):
    with pytest.raises(ValueError, match=message):
        speech_commands(flat, pattern=pattern)


def test_a_split_column_decides_and_validation_is_spared_from_training(flat):
    def table(split):
        rows = [f"{p.name},{p.name[0]},{p.name[2]},{split(p.name)}" for p in flat.glob("*.flac")]
        (flat / "speakers.csv").write_text("\n".join(["file,word,speaker,Split", *rows]))
        return speech_commands(flat)

    corpus = table(lambda name: "Test" if name[2] in "ab" else "training")
    assert set(corpus.split("test")["speaker"]) == {"a", "b"}
    assert corpus.manifest()["speakers"].tolist() == [3, 1, 2]
    with pytest.raises(ValueError, match="'holdout': use train"):
        table(lambda name: "holdout")
    with pytest.raises(ValueError, match="in two splits"):
        table(
            lambda name: (
                {"a": "dev", "b": "test"}.get(name[2], "train") if name[0] == "0" else "train"
            )
        )
