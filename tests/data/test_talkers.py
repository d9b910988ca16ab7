import os
import shutil
import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.io
import soundfile

from qpkg.data import cache
from qpkg.data.audiovisual import talkers
from qpkg.data.cache import cached, read_frames, read_wave
from qpkg.data.mixing import load_noises
from qpkg.data.word_clips import WordClips


def test_grid_matches_mislabelled_alignments_and_keeps_sentences_whole(tmp_path, capsys):
    for talker, label, verb in ("s5", "s6", "bin"), ("s6", "s5", "set"):
        for folder in talker, f"alignments/{label}":
            (tmp_path / folder).mkdir(parents=True)
        for number in range(30):
            (tmp_path / talker / f"{verb}{number}.mpg").touch()
            lines = f"0 9000 sil\r\n9000 15000 {verb}\r\n15000 17000 f\r\n17000 24000 now\r\n\r\n"
            (tmp_path / f"alignments/{label}/{verb}{number}.align").write_text(lines)
    clips = talkers("grid", tmp_path).clips
    found = set(clips[["speaker", "word", "centre"]].itertuples(index=False, name=None))
    assert found == {("s5", "bin", 12), ("s5", "now", 20), ("s6", "set", 12), ("s6", "now", 20)}
    assert clips.groupby("sentence")["split"].nunique().max() == 1
    (tmp_path / "s5/stray.mpg").touch()
    (tmp_path / "alignments/s6/bin0.align").write_text("not an alignment")
    (tmp_path / "s7").mkdir()  # a talker with no alignments, who shares one sentence
    for sentence in "bin1", "lay1", "lay2":
        (tmp_path / f"s7/{sentence}.mpg").touch()
    for name in "grid", "drawn":
        rest = talkers(name, tmp_path).clips
        assert len(rest) == len(clips) - 2 and len(rest.attrs["left_out"]) == 5
        errors = capsys.readouterr().err
        assert "stray.mpg has no .align" in errors and "bin0.align is not" in errors


def test_given_data_the_faces_are_never_drawn(lrw):
    assert talkers("drawn", lrw).name == "LRW" and talkers("drawn").synthetic
    for data in lrw / "noise", lrw / "absent":
        with pytest.raises(FileNotFoundError, match=r"WORD/clip.*GRID.*LRW"):
            talkers("drawn", data)


@pytest.mark.parametrize(("name", "advice"), [("lrw", "agreement"), ("grid", "qpkg fetch grid")])
def test_a_missing_corpus_says_how_to_get_it(name, advice, tmp_path):
    with pytest.raises(FileNotFoundError, match=advice):
        talkers(name, tmp_path)


def test_lrw_keeps_its_splits_and_takes_a_subset(lrw):
    assert talkers("lrw", lrw).manifest()["clips"].tolist() == [8, 2, 5]
    assert talkers("lrw", lrw / "lipread_mp4", words=["World"]).words == ["world"]
    with pytest.raises(ValueError, match="no clips of moon"):
        talkers("lrw", lrw, words=["about", "moon"])


def test_bad_clips_are_named_and_finished_work_is_kept(lrw, write_video, monkeypatch):
    folder, frames = lrw / "lipread_mp4/ABOUT/train", np.zeros((29, 256, 256), np.uint8)
    (folder / "corrupt.mp4").write_bytes((folder / "ABOUT_00001.mp4").read_bytes()[:900])
    write_video(folder / "mute.mp4", frames)
    write_video(folder / "silent.mp4", frames, np.zeros(9000))
    write_video(folder / "short.mp4", frames[:20], np.full(9000, 0.1))
    write_video(folder / "stub.mp4", frames[:5], np.full(3000, 0.1))
    corpus, problems = cached(talkers("lrw", lrw), lrw / "cache", size=24)
    expected = [
        ("left out", "cannot decode", "corrupt.mp4"),
        ("left out", "no sound track", "mute.mp4"),
        ("padded", "20 frames, not 29", "short.mp4"),
        ("left out", "is silent", "silent.mp4"),
        ("left out", "ends after 5 frames", "stub.mp4"),
    ]
    for row, (outcome, cause, name) in zip(problems.itertuples(), expected, strict=True):
        assert row.outcome == outcome and cause in row.cause and name in row.cause
    audio, video = WordClips(corpus, "train", 29, {}).batch(np.arange(9), 0)
    assert audio.shape == (9, 1, 40, 116) and video.shape == (9, 29, 22, 22)

    decoded, load = [], cache.video.load_recording
    monkeypatch.setattr(cache.video, "load_recording", lambda p: decoded.append(p.name) or load(p))
    os.utime(folder / "ABOUT_00002.mp4", (0, 0))
    cached(talkers("lrw", lrw), lrw / "cache", size=24)
    assert sorted(decoded) == ["ABOUT_00002.mp4", "corrupt.mp4", "mute.mp4", "silent.mp4"]


def test_clips_count_by_what_they_hold_and_not_by_where_or_when_they_were_saved(lrw, write_video):
    def fingerprint(folder):
        corpus, _ = cached(talkers("lrw", folder), lrw / "cache", size=24)
        return WordClips(corpus, "train", 29, {}).fingerprint

    first, copy = fingerprint(lrw), lrw.with_name(f"{lrw.name}-copy")
    shutil.copytree(lrw / "lipread_mp4", copy / "lipread_mp4", copy_function=shutil.copyfile)
    assert fingerprint(copy) == first
    changed = copy / "lipread_mp4/ABOUT/train/ABOUT_00001.mp4"
    write_video(changed, np.full((29, 256, 256), 7, np.uint8), np.full(18_560, 0.1))
    assert fingerprint(copy) != first


def test_a_recording_replaced_with_its_size_and_date_kept_is_decoded_again(lrw):
    one, other = (lrw / f"lipread_mp4/ABOUT/train/ABOUT_0000{n}.mp4" for n in (1, 2))
    size = max(path.stat().st_size for path in (one, other))
    digests = []
    for content in one.read_bytes(), other.read_bytes():
        one.write_bytes(content.ljust(size, b"\0"))
        os.utime(one, (0, 0))
        clips = cached(talkers("lrw", lrw), lrw / "cache", size=24)[0].clips.set_index("path")
        digests.append(clips.loc[one, "digest"])
    assert digests[0] != digests[1] == clips.loc[other, "digest"]


def test_a_window_takes_the_same_moments_of_sound_and_picture(lrw):
    file = cached(talkers("lrw", lrw), lrw / "cache", size=24)[0].clips["cached"].iloc[0]
    frames, wave = read_frames([file], [14], 29)[0], read_wave(file, 14, 29)
    assert np.flatnonzero(frames.max((1, 2)) > 200).tolist() == list(range(10, 19))
    np.testing.assert_array_equal(read_frames([file], [10], 5)[0], frames[8:13])
    np.testing.assert_array_equal(read_wave(file, 10, 5), wave[8 * 640 : 13 * 640])
    np.testing.assert_array_equal(read_frames([file], [0], 5)[0], frames[[0, 0, 0, 1, 2]])
    assert not read_wave(file, 0, 5)[: 2 * 640].any()


def test_a_training_clip_is_a_window_of_its_frames_or_of_their_mirror_image(lrw, rng, monkeypatch):
    corpus, _ = cached(talkers("lrw", lrw), lrw / "cache", size=24)
    frames = rng.integers(256, size=(8, 29, 24, 24), dtype=np.uint8)
    monkeypatch.setattr("qpkg.data.word_clips.read_frames", lambda *_: frames)
    clips, found = WordClips(corpus, "train", 29, {}, ["video"]), []
    for epoch in range(4):
        for clip, whole in zip(clips.batch(np.arange(8), epoch)[0], frames, strict=True):
            (place,) = (
                (top, left, way)
                for top, left, way in product(range(3), range(3), (1, -1))
                if np.allclose(clip, whole[:, top : top + 22, left : left + 22][..., ::way] / 255)
            )
            found.append(place)
    assert [len(set(choices)) for choices in zip(*found, strict=True)] == [3, 3, 2]


def test_only_training_batches_change_with_the_epoch(lrw):
    corpus, _ = cached(talkers("lrw", lrw), lrw / "cache", size=24)
    noises, _ = load_noises(lrw / "noise", [])
    for split in "train", "test":
        clips, indices = WordClips(corpus, split, 29, noises), np.arange(5)
        for first, again, later in zip(*(clips.batch(indices, e) for e in (0, 0, 1)), strict=True):
            assert np.array_equal(first, again) and 0 <= first.min() < first.max() <= 1
            assert np.array_equal(first, later) == (split == "test")


def test_memory_does_not_grow_with_the_corpus(lrw):
    small, peaks = talkers("lrw", lrw), []
    for corpus in small, replace(small, clips=pd.concat([small.clips] * 10, ignore_index=True)):
        clips = WordClips(cached(corpus, lrw / "cache", size=96)[0], "train", 29, {}, ["video"])
        tracemalloc.start()
        for indices in np.arange(len(clips.targets)).reshape(-1, 4):
            clips.batch(indices, 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_test_noises_are_kept_out_of_training(tmp_path):
    def tone(rate):
        return np.sin(2 * np.pi * 1000 * np.arange(rate) / rate)

    (tmp_path / "more/Rain").mkdir(parents=True)
    scipy.io.savemat(tmp_path / "babble.mat", {"babble": np.int16(9000 * tone(19_980))[:, None]})
    for name in "more/Rain/1.flac", "more/Rain/2.flac", "more/tap.wav":
        soundfile.write(tmp_path / name, np.pad(tone(44_100), (0, 44_100)) / 2, 44_100)
    train, test = load_noises(tmp_path, ["babble", "rain"])
    assert list(train) == ["more/tap.wav"]
    assert len(test["rain"]) == pytest.approx(32_000, abs=400)  # without the silent halves
    assert len(test["babble"]) == 16_000 and np.abs(np.fft.rfft(test["babble"])).argmax() == 1000
    with pytest.raises(ValueError, match="siren"):
        load_noises(tmp_path, ["siren"])
