"""Open untrusted files as sound or video, and as nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import av

from qpkg.files import StrPath

AUDIO_SUFFIXES = {".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".webm"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mpg", ".mpeg", ".avi", ".mkv", ".webm"}
SUFFIXES = AUDIO_SUFFIXES | VIDEO_SUFFIXES
MAX_FRAME_PIXELS = 4096 * 4096
# With no playlist format and no protocol, a file cannot open another file or address.
ONLY_MEDIA = {
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,ogg,mov,matroska,mpeg,mpegts,avi",
    "protocol_whitelist": "none",
}


class Upload(BytesIO):
    """A file that exists only in memory."""

    def __str__(self) -> str:
        return "the upload"


Source = StrPath | Upload


class TooLarge(ValueError):
    """The input is past a stated limit."""


@contextmanager
def open_media(source: Source) -> Iterator[Any]:
    """Open a file with PyAV, turning any failure into an error that names the file."""
    options = dict(ONLY_MEDIA)
    if str(source).lower().endswith(".wav"):
        options["probesize"] = "32"  # the header says it all, and probing would double the time
    with source if isinstance(source, Upload) else Path(source).open("rb") as file:
        if not file.read(1):
            raise ValueError(f"{source} is empty")
        file.seek(0)
        try:
            with av.open(
                file,
                "r",
                options={"max_pixels": str(MAX_FRAME_PIXELS)},
                container_options=options,
            ) as container:
                yield container
        except (av.FFmpegError, OSError) as error:
            cause = f"it is damaged, truncated or not a recording ({error.strerror})"
            raise ValueError(f"cannot decode {source}: {cause}") from error


def stated_seconds(container: Any, stream: Any) -> float:
    """Return how long a file says that a track is, or 0 if it does not say."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0


def check_complete(source: Source, seconds: float, stated: float) -> None:
    """Refuse a track that ends well before its header says. Codecs pad by a little."""
    if seconds < 0.95 * stated - 0.15:
        raise ValueError(f"{source} is truncated: it holds {seconds:.2f} s of {stated:.2f} s")


def media_files(folder: Path, pattern: str = "*") -> list[Path]:
    """List recordings, without the hidden files and folders that systems leave about."""
    return sorted(
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def has_picture(path: Path) -> bool:
    """Say whether a file is a video: MP4 and WebM may hold sound alone."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        return False
    try:
        with open_media(path) as container:
            return bool(container.streams.video)
    except ValueError:
        return True  # decoding will name what is wrong with it
