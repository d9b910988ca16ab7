"""Decode recordings, and bring them to one length."""

from collections.abc import Iterator

import av
import numpy as np
import soxr

from qpkg.data.decoding.media import Source, decoded
from qpkg.errors import TooLarge

SAMPLE_RATE = 16_000
MAX_SECONDS = 3600
MAX_RATE = 384_000  # samples a second, over all channels, in a file of the longest length
CANCELLED = 0.1  # of the channels' power, left in their sum; unrelated channels leave it all
GAP_SECONDS = 0.03, 10  # a shorter step in the clock is rounding, and a longer one a new clock


def load_audio(path: Source, *, max_seconds: float = MAX_SECONDS) -> np.ndarray:
    """Decode a file's first sound track.

    Returns
    -------
    ndarray, shape (samples,)
        float32 in [-1, 1] at 16 kHz; the mean of the channels, scaled down if it peaks over 1.
    """
    return timed_audio(path, max_seconds=max_seconds)[0]


def timed_audio(
    path: Source, *, max_seconds: float = MAX_SECONDS, fill_gaps: bool = False
) -> tuple[np.ndarray, float]:
    """Return the wave, and the time in seconds at which it starts on the file's clock.

    With ``fill_gaps``, lost sound becomes silence, so that the rest stays in step with a picture.
    """
    waves: list[np.ndarray] = []
    start = together = apart = 0.0
    for time, gap, stretch in _stretches(path, max_seconds, fill_gaps):
        channels = _channels(stretch)
        wave = channels[0]
        if len(channels) > 1:
            with np.errstate(all="ignore"):  # NaN and infinity are refused below
                wave = channels.mean(axis=0)
                together += float(wave.var()) * len(channels) ** 2 * len(wave)
                apart += sum(float(channel.var()) for channel in channels) * len(wave)
        if stretch.rate != SAMPLE_RATE:
            # FFmpeg's resampler would do this too, but starting it costs more than the decoding.
            wave = soxr.resample(wave, stretch.rate, SAMPLE_RATE)
        start = start if waves else time
        waves.append(np.pad(wave, (round(gap * SAMPLE_RATE), 0)) if gap else wave)
    if not any(map(len, waves)):
        raise ValueError(f"{path} holds no samples")
    wave = np.concatenate(waves)
    if not (peak := float(np.abs(wave).max())) < np.inf:
        raise ValueError(f"{path} holds NaN or infinite samples")
    if together < CANCELLED * apart:
        raise ValueError(
            f"the channels of {path} cancel each other, as when one is inverted: keep only one"
        )
    return wave / peak if peak > 1 else wave, start


def _stretches(
    path: Source, max_seconds: float, fill_gaps: bool
) -> Iterator[tuple[float, float, av.AudioFrame]]:
    """Yield each stretch of one format, after its time and the seconds of silence before it."""
    queue, form, seconds, values = av.AudioFifo(), None, 0.0, 0
    time, gap, clock = 0.0, 0.0, np.inf
    for header, frame in decoded(path, "sound"):
        rate, samples, layout = frame.rate, frame.samples, frame.layout
        lost = 0.0
        if fill_gaps and (now := frame.time) is not None:
            lost = now - clock if GAP_SECONDS[0] < now - clock < GAP_SECONDS[1] else 0.0
            clock = now + samples / rate
        if (found := (rate, layout.name, frame.format.name)) != form or lost:
            if form and (stretch := queue.read()):
                yield time, gap, stretch
            queue, form, time, gap = av.AudioFifo(), found, frame.time or 0.0, lost
        seconds, values = seconds + lost + samples / rate, values + samples * layout.nb_channels
        if max(seconds, header.seconds) > max_seconds + 0.15:
            raise TooLarge(f"{path} is over the limit of {max_seconds:g} seconds: cut it")
        if rate > MAX_RATE or values > max_seconds * MAX_RATE:
            raise TooLarge(f"{path} has over {MAX_RATE:,} samples a second")
        frame.pts = None  # the queue refuses timestamps that do not start at zero
        queue.write(frame)
    if stretch := queue.read():
        yield time, gap, stretch


def _channels(frame: av.AudioFrame) -> np.ndarray:
    """Return float32 (channels, samples), on which full scale is 1."""
    values = frame.to_ndarray()
    channels = values if frame.format.is_planar else values.reshape(frame.samples, -1).T
    channels = channels.astype(np.float32, order="C", copy=False)
    if values.dtype.kind in "iu":
        channels *= 2.0 ** (1 - frame.format.bits)
    return channels - 1 if values.dtype.kind == "u" else channels


def is_silent(wave: np.ndarray) -> bool:
    """Say whether a wave moves by less than one step of 16 bits."""
    return bool(np.ptp(wave) < 2**-15)


def load_speech(path: Source, *, max_seconds: float = MAX_SECONDS) -> np.ndarray:
    """Decode a file that should hold speech, so that silence is an error."""
    wave = load_audio(path, max_seconds=max_seconds)
    if is_silent(wave):
        raise ValueError(f"{path} is silent")
    return wave


def busiest(energy: np.ndarray, length: int) -> int:
    """Return where the stretch of some length starts that holds the most energy."""
    if len(energy) <= length:
        return 0
    total = np.concatenate([[0], np.cumsum(energy, dtype=np.float64)])
    windows = total[length:] - total[:-length]
    # Every window that holds the whole word is about as loud; the middle one centres the word.
    loudest = np.flatnonzero(windows >= 0.98 * windows.max())
    return int(loudest[len(loudest) // 2])


def fit_length(wave: np.ndarray, length: int) -> np.ndarray:
    """Pad a short wave with silence, or keep the loudest stretch of a long one."""
    if len(wave) < length:
        return np.pad(wave, (0, length - len(wave)))
    start = busiest(np.square(wave), length)
    return wave[start : start + length]
