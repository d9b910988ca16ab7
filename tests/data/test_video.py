import numpy as np
import pytest
from skimage import color, data

from qpkg import load_video
from qpkg.data.commands import SAMPLE
from qpkg.data.decoding.mouth import crop, find_mouth
from qpkg.data.decoding.video import load_recording
from qpkg.data.faces import MOUTH, talking_face


@pytest.mark.parametrize(
    ("name", "rate", "sound_starts"), [("a.mp4", 25, 0), ("a.mpg", 25, 0), ("a.mp4", 30, 0.2)]
)
def test_a_flash_and_a_click_stay_together(name, rate, sound_starts, tmp_path, write_video):
    frames = np.zeros((2 * rate, 48, 64), np.uint8)
    wave = 1e-2 * np.sin(np.arange(24_000))  # FFmpeg's AAC encoder can hang on digital silence
    frames[round(0.8 * rate) :] = 255
    wave[round(16_000 * (0.81 - sound_starts)) :][:40] = 0.9
    path = write_video(tmp_path / name, frames, wave, rate=rate, sound_starts=sound_starts)
    frames, wave = load_recording(path)
    assert frames.shape == (50, 48, 64) and wave.shape == (50 * 640,)
    assert np.argmax(frames[:, 0, 0] > 128) == np.argmax(wave > 0.4) // 640 == 20
    assert (load_video(path).min(), load_video(path).max()) == pytest.approx((0, 1), abs=0.01)


def test_a_rotated_video_comes_out_upright(tmp_path, write_video):
    frames = np.zeros((3, 48, 64), np.uint8)
    frames[:, :16, :16] = 255
    loaded = load_video(write_video(tmp_path / "phone.mp4", frames, rotation=90))
    np.testing.assert_allclose(loaded, np.rot90(frames, axes=(1, 2)) / 255, atol=0.1)


def test_too_long_a_video_is_refused(tmp_path, write_video):
    with pytest.raises(ValueError, match=r"long\.mp4 has over"):
        load_video(
            write_video(tmp_path / "long.mp4", np.zeros((9, 48, 64), np.uint8)), max_pixels=10_000
        )


@pytest.mark.parametrize("left", [40, 120])
def test_the_mouth_is_found_on_a_photograph(left):
    photo = np.uint8(255 * color.rgb2gray(data.astronaut()))[:280, left : left + 300]
    box = find_mouth(np.stack([photo] * 3))
    assert np.hypot(box.row - 146, box.column - (223 - left)) < 8  # where her teeth are
    with pytest.raises(ValueError, match="no face"):
        find_mouth(np.zeros((3, 100, 100), np.uint8))


def test_drawn_faces_differ_by_voice_and_move_with_the_sound():
    names = ["on/piper-john", "go/piper-john", "on/piper-cori"]
    (john, wave), (again, _), (cori, _) = (
        talking_face(SAMPLE / f"{n}_nohash_0.flac") for n in names
    )
    assert np.abs(john[0] / 1 - cori[0]).mean() > 3 * np.abs(john[0] / 1 - again[0]).mean()
    mouths = crop(john, MOUTH, 16) / 1
    movement, loudness = np.abs(mouths - mouths[0]).mean((1, 2)), wave.reshape(25, -1).std(1)
    assert np.corrcoef(movement, loudness)[0, 1] > 0.7
