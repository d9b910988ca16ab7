import numpy as np
import pytest
from PIL import Image

from qpkg.data.photographs import portraits

RAMP = np.tile(np.arange(0, 256, 16, dtype=np.uint8), (16, 1))


def album(data, name, pixels):
    for person in "abcd":
        (data / "att_faces" / person).mkdir(parents=True)
        Image.fromarray(pixels).save(path := data / "att_faces" / person / name)
    return path


def test_given_data_the_faces_are_never_drawn(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"att_faces.*face_folder"):
        portraits(tmp_path, "drawn", size=16)
    album(tmp_path, "1.pgm", RAMP)
    assert portraits(tmp_path, "drawn", size=16)[0].label == "att_faces"


@pytest.mark.parametrize(
    ("name", "pixels", "expected"),
    [
        ("1.png", 257 * RAMP.astype(np.uint16), RAMP),
        ("1.pgm", 257 * RAMP.astype(np.uint16), RAMP),
        ("1.PNG", np.dstack([0 * RAMP] * 3 + [RAMP]), 255 - RAMP),
    ],
)
def test_a_photograph_is_read_as_a_viewer_shows_it(name, pixels, expected, tmp_path):
    album(tmp_path, name, pixels)
    photo = portraits(tmp_path, "att_faces", size=16)[1]["test"].inputs[0, 0]
    np.testing.assert_allclose(255 * photo, expected, atol=1)


@pytest.mark.parametrize(
    "head", [b"P5 16 16 255\n", b"P5 9000 9000 255\n", b"P5 90000 90000 255\n"]
)
def test_a_damaged_or_huge_photograph_is_named(head, tmp_path):
    album(tmp_path, "1.pgm", RAMP).write_bytes(head + bytes(9))
    with pytest.raises(ValueError, match=r"d.1\.pgm"):
        portraits(tmp_path, "att_faces", size=16)
