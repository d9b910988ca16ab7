"""Decode video into grey frames at 25 a second, with its sound on the same clock."""

import av
import numpy as np

from qpkg.data.decoding.audio import GAP_SECONDS, SAMPLE_RATE, timed_audio
from qpkg.data.decoding.media import Source, decoded
from qpkg.errors import TooLarge
from qpkg.files import StrPath

FRAME_RATE = 25
SAMPLES_PER_FRAME = SAMPLE_RATE // FRAME_RATE
MAX_PIXELS = 2**30  # in one file: 4 GB as float32
SMALLEST_FRAME = 32 * 32  # a smaller one takes as long to decode, so it counts as this
REORDERED_SECONDS = 0.5  # AVI gives frames the times of their neighbours
BROADCAST = "mpeg", "mpegts"  # their clocks may jump; elsewhere, a long step is a still picture


def load_video(path: Source, *, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """Decode a file's first video track, upright and at 25 frames a second.

    Returns
    -------
    ndarray, shape (T, H, W)
        Grey levels, float32 in [0, 1].
    """
    return timed_frames(path, max_pixels=max_pixels)[0] / np.float32(255)


def timed_frames(path: Source, *, max_pixels: int = MAX_PIXELS) -> tuple[np.ndarray, float]:
    """Return 8-bit frames, and the time in seconds at which they start on the file's clock."""

    def check_size(frames: float, width: int, height: int) -> None:
        if frames * max(width * height, SMALLEST_FRAME) > max_pixels:
            raise TooLarge(f"{path} has over {max_pixels:,} pixels: cut it or scale it down")

    pictures: list[np.ndarray] = []
    times: list[float] = []
    end = shift = first = 0.0
    for header, frame in decoded(path, "video"):
        time = end if frame.time is None else frame.time + shift
        if not pictures:  # later frames are scaled to the first
            width, height, turns = frame.width, frame.height, round(frame.rotation / 90)
            first = end = time
        elif (
            time <= first
            or time < times[-1] - REORDERED_SECONDS
            or (header.format in BROADCAST and not times[-1] < time < end + GAP_SECONDS[1])
        ):  # the clock starts afresh, as where two files were joined
            shift, first, time = shift + end - time, end, end
        times.append(time)
        period = (frame.duration or 0) * float(frame.time_base or 0) or 1 / FRAME_RATE
        end = max(end, time + period)
        seconds = end - times[0]
        check_size(max(len(times), max(seconds, header.seconds) * FRAME_RATE), width, height)
        check_size(len(times), frame.width, frame.height)
        try:
            grey = frame.to_ndarray(format="gray", width=width, height=height)
        except av.FFmpegError as error:
            raise ValueError(f"cannot decode {path}: its colours are unsupported") from error
        pictures.append(np.rot90(grey, turns).copy())
    if not pictures:
        raise ValueError(f"{path} holds no frames")
    times.sort()
    # Each new frame is the one on the screen at the middle of its 40 ms.
    middles = times[0] + (np.arange(max(1, round(seconds * FRAME_RATE))) + 0.5) / FRAME_RATE
    return np.stack([pictures[i] for i in np.searchsorted(times, middles) - 1]), times[0]


def load_recording(path: StrPath) -> tuple[np.ndarray, np.ndarray]:
    """Return 8-bit frames (T, H, W), and a wave with exactly 640 samples for each."""
    frames, picture_start = timed_frames(path)
    wave, sound_start = timed_audio(path, fill_gaps=True)
    length = len(frames) * SAMPLES_PER_FRAME
    delay = min(length, round((sound_start - picture_start) * SAMPLE_RATE))
    wave = np.pad(wave[max(0, -delay) :], (max(0, delay), length))
    return frames, wave[:length]
