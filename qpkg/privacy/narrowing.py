"""Keep the part of a wide release that depends on the clip, so that a corpus fits in memory."""

from collections.abc import Callable

import numpy as np

Release = Callable[[np.ndarray], np.ndarray]
MAX_VALUES = 2**16  # of one clip's release, before it is narrowed
SAMPLE_PLACES = 2**21  # pixels from which the mixtures are estimated
AT_ONCE = 8
MAX_CHANNELS = 1024  # more are the values of a vector, not channels of a picture
MAX_BYTES = 2**31  # of a whole corpus's narrowed release


def narrowed(release: Release, sample: np.ndarray, channels: int = 8, *, count: int = 1) -> Release:
    """Return ``release``, followed by its most telling mixtures of channels if it has many.

    If ``count`` clips would not fit in memory, they get half the precision, then fewer channels.
    """
    _, frames, width, *size = (first := release(sample[:1])).shape
    if not channels < width <= MAX_CHANNELS or first.size <= MAX_VALUES:
        return release
    room = MAX_BYTES // (count * first.size // width)
    precision, channels = (
        np.float32 if room >= 4 * channels else np.float16,
        np.clip(room // 2, 3, channels),
    )

    def flat(clips: np.ndarray) -> np.ndarray:
        return release(clips).reshape(len(clips) * frames, width, -1)

    # The loudest channels may be pure noise. What two releases of one clip share is not.
    some = sample[:: 1 + len(sample) * first.size // width // SAMPLE_PLACES]
    shared = np.zeros((width, width))
    for start in range(0, len(some), AT_ONCE):
        one, other = (flat(some[start : start + AT_ONCE]) for _ in range(2))
        one -= one.mean(axis=(0, 2), keepdims=True)
        shared += (one @ other.swapaxes(1, 2)).sum(axis=0)
    mixtures = np.linalg.eigh(shared + shared.T)[1].T[::-1][:channels].astype(np.float32)
    mixtures /= (mixtures @ flat(some[:AT_ONCE])).std() or 1  # in the range of any precision

    def narrow(clips: np.ndarray) -> np.ndarray:
        out = np.empty((len(clips), frames, channels, *size), precision)
        for start in range(0, len(clips), AT_ONCE):
            part = out[start : start + AT_ONCE]
            part[:] = (mixtures @ flat(clips[start : start + AT_ONCE])).reshape(part.shape)
        return out

    return narrow
