"""Find and crop the mouth of a talker who faces the camera."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy
import skimage
from PIL import Image


class Box(NamedTuple):
    """A square, by its centre, in pixels."""

    row: float
    column: float
    side: float


@cache
def _detector() -> skimage.feature.Cascade:
    return skimage.feature.Cascade(skimage.data.lbp_frontal_face_cascade_filename())


def whole_frame(frames: np.ndarray) -> Box:
    _, height, width = frames.shape
    return Box(height / 2, width / 2, min(height, width))


def find_face(frames: np.ndarray) -> Box:
    """Return the largest face in the first, middle or last of some 8-bit frames."""
    side = min(frames.shape[1:])
    limits = {"min_size": (side // 4,) * 2, "max_size": (side,) * 2, "min_neighbor_number": 3}
    for frame in frames[[len(frames) // 2, 0, -1]]:
        if faces := _detector().detect_multi_scale(frame, 1.1, step_ratio=1, **limits):
            face = max(faces, key=lambda face: face["width"])
            return Box(face["r"] + face["height"] / 2, face["c"] + face["width"] / 2, face["width"])
    raise ValueError("no face was found in it")


def find_mouth(frames: np.ndarray) -> Box:
    """Return one box for the whole recording: the part of the lower face that moves most."""
    face = find_face(frames)
    rows, columns = np.indices(frames.shape[1:])
    usual = face.row + 0.3 * face.side, face.column
    nearby = np.exp(-((rows - usual[0]) ** 2 + (columns - usual[1]) ** 2) / (0.2 * face.side) ** 2)
    spread = frames[::2].std(axis=0, dtype=np.float32)
    motion = scipy.ndimage.gaussian_filter(spread, 0.03 * face.side)
    weights = nearby * (motion + 1e-3) ** 2
    row, column = (float(np.average(axis, weights=weights)) for axis in (rows, columns))
    return Box(row, column, 0.55 * face.side)


def crop(frames: np.ndarray, box: Box, size: int) -> np.ndarray:
    """Cut a box, moved inside the picture if need be, from 8-bit frames: (T, size, size)."""
    _, height, width = frames.shape
    side = min(box.side, height, width)
    top = float(np.clip(box.row - side / 2, 0, height - side))
    left = float(np.clip(box.column - side / 2, 0, width - side))
    area = left, top, min(left + side, width), min(top + side, height)
    resized = [
        Image.fromarray(f).resize((size, size), Image.Resampling.BILINEAR, area) for f in frames
    ]
    return np.array(resized)
