"""Find untrusted files, and open them as sound or video and as nothing else."""

import os
import re
import sys
from collections import deque
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager, nullcontext
from io import BytesIO, FileIO
from pathlib import Path
from typing import Any, Literal, NamedTuple

import av

from qpkg.files import StrPath

AUDIO_SUFFIXES = {
    *(".wav", ".w64", ".rf64", ".bwf", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".voc"),
    *(".sph", ".nist", ".ircam", ".sox", ".flac", ".wv", ".ape", ".tta", ".shn", ".mp2", ".mp3"),
    *(".m4a", ".m4b", ".aac", ".ac3", ".eac3", ".wma", ".amr", ".gsm", ".3gp", ".ogg", ".oga"),
    *(".opus", ".spx", ".mka", ".weba", ".webm"),
}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".avi", ".mkv"),
    *(".webm", ".wmv", ".asf", ".flv", ".ogv"),
}
SUFFIXES = AUDIO_SUFFIXES | VIDEO_SUFFIXES
MAX_FRAME_PIXELS = 4096 * 4096
# With no playlist format and no protocol, a file cannot open another file or address.
ONLY_MEDIA = {
    "format_whitelist": "wav,w64,aiff,au,caf,voc,nistsphere,ircam,sox,flac,wv,ape,tta,shn,mp3,"
    "aac,ac3,eac3,amr,gsm,ogg,asf,mov,matroska,mpeg,mpegts,avi,flv",
    "protocol_whitelist": "none",
}
# Where headers give the file's size. If these are cut, FFmpeg reports the length that is left.
STATED_SIZE: dict[str, tuple[bytes, Literal["little", "big"]]] = {
    "wav": (rb"(?:RIFF|RF64.{16})(.{4})", "little"),
    "avi": (rb"RIFF(.{4})", "little"),
    "w64": (rb"riff.{12}(.{8})", "little"),
    "caf": (rb"caff.*?data(.{8})", "big"),
    "asf": (rb".*?\xa1\xdc\xab\x8c.{36}(.{8})", "little"),
}
UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes as it goes puts 0, or at least this
OGG_START = b"OggS\0\2"


class Upload(BytesIO):
    """A file that exists only in memory."""

    def __str__(self) -> str:
        return "the upload"


Source = StrPath | Upload


class Header(NamedTuple):
    """What a file says of a track. ``seconds`` is 0 if it states no length."""

    format: str
    seconds: float


@contextmanager
def open_media(source: Source, start: int = 0) -> Iterator[Any]:
    """Open a file from byte ``start``, turning any failure into an error that names it."""
    with _binary(source) as file:
        if not (head := file.read(12)):
            raise ValueError(f"{source} is empty")
        file.seek(0)
        options = ONLY_MEDIA | {"skip_initial_bytes": str(start)}
        # These two headers say it all, and probing would take longer than decoding a word.
        known = "wav" if head.endswith(b"WAVE") else "flac" if head.startswith(b"fLaC") else None
        if known:
            options["probesize"] = "32"
        try:
            with av.open(
                file,
                "r",
                known,
                options={"max_pixels": str(MAX_FRAME_PIXELS)},
                container_options=options,
            ) as container:
                yield container
        except (av.FFmpegError, OSError) as error:
            cause = f"it is damaged, truncated or in an unsupported format ({error.strerror})"
            if isinstance(error, av.ArgumentError | av.error.PatchWelcomeError):
                cause = "its format is unsupported"
            raise ValueError(f"cannot decode {source}: {cause}") from error


def _binary(source: Source) -> Any:
    if not isinstance(source, Upload):
        return FileIO(source)
    source.seek(0)
    return nullcontext(source)


def _bytes_at(source: Source, start: int, count: int) -> bytes:
    if isinstance(source, Upload):  # FFmpeg may be reading it, so its position must not move
        return bytes(source.getbuffer()[start : start + count])
    with Path(source).open("rb") as file:
        file.seek(start)
        return file.read(count)


def decoded(source: Source, track: str) -> Iterator[tuple[Header, Any]]:
    """Yield the frames of the first "sound" or "video" track, passing over bad packets.

    A file that ends before the length it states is an error.
    """
    start: int | None = 0
    while start is not None:
        with open_media(source, start) as container:
            streams = container.streams.audio if track == "sound" else container.streams.video
            if not streams:
                raise ValueError(f"{source} has no {track} track")
            if not streams[0].codec_context:
                raise ValueError(f"cannot decode {source}: its {track} codec is unsupported")
            start = yield from _frames(source, container, streams[0], start)


def _frames(
    source: Source, container: Any, stream: Any, position: int
) -> Generator[tuple[Header, Any], None, int | None]:
    """Yield a track's frames, and return where to open the file again, if there is more."""
    stated, timed = _stated_seconds(container, stream)
    header = Header(container.format.name, stated)
    if not stated or header.format == "avi":
        _check_size(source, container)
    reached, good, bad, index = 0.0, 0, 0, stream.index
    ticks = {track.index: float(track.time_base or 0) for track in timed}
    try:
        for packet in container.demux(timed):
            position = max(position, packet.pos or 0)
            try:
                frames = packet.decode() if packet.stream_index == index else []
            except av.FFmpegError:
                bad += 1
                continue
            if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                reached = max(reached, (time + (packet.duration or 0)) * ticks[packet.stream_index])
            good += len(frames)
            for frame in frames:
                yield header, frame
    except av.FFmpegError:
        # FFmpeg stops where a chained Ogg file changes its channels or its codec.
        link = _bytes_at(source, position + 1, 2**18).find(OGG_START)
        if header.format == "ogg" and link >= 0:
            return position + 1 + link
        if not stated:
            raise
    if bad and not good:
        raise ValueError(f"cannot decode {source}: it is damaged or truncated")
    if stated - reached > 0.15 + min(0.05 * stated, 1):  # codecs pad by a little
        raise ValueError(f"{source} is truncated: it holds {reached:.2f} s of {stated:.2f} s")
    return None


def _stated_seconds(container: Any, stream: Any) -> tuple[float, tuple[Any, ...]]:
    """Return the length in a file's header, or 0, and the tracks of which one lasts so long."""
    # Other lengths are FFmpeg's estimates, and so is Ogg's, which it takes from the last page.
    if container.duration_estimation_method != "stream" or container.format.name == "ogg":
        return 0.0, (stream,)
    if stream.duration and container.format.name != "asf":  # ASF has one length for all tracks
        return stream.duration * float(stream.time_base), (stream,)
    return (container.duration or 0) / av.time_base, tuple(container.streams)


def _check_size(source: Source, container: Any) -> None:
    if container.format.name in STATED_SIZE:
        pattern, order = STATED_SIZE[container.format.name]
        found = re.match(pattern, _bytes_at(source, 0, 8192), re.DOTALL)
        if found and container.size < int.from_bytes(found[1], order) < UNKNOWN_SIZE:
            raise ValueError(f"{source} is truncated: it ends before its header says")


def media_files(
    folder: Path, pattern: str = "*", *, suffixes: Collection[str] = SUFFIXES
) -> list[Path]:
    """List the recordings at ``*``, ``*/*`` or ``**/*``, without the files that systems hide.

    Links are followed, and no folder is read twice. One that cannot be read is an error.
    """
    depth = None if "**" in pattern else pattern.count("/")
    found: list[Path] = []
    seen = set(folder.resolve().parents)  # a link to one of these is a cycle too
    waiting = deque([(folder, 0)] if folder.is_dir() else [])
    while waiting:
        inside, level = waiting.popleft()
        if (real := inside.resolve()) in seen:
            continue
        seen.add(real)
        for entry in sorted(os.scandir(inside), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name == "lost+found":
                continue
            path, linked = inside / entry.name, entry.is_symlink()
            if path.is_dir() if linked else entry.is_dir():
                if level != depth:  # links come last, so that a new one renames no file
                    (waiting.append if linked else waiting.appendleft)((path, level + 1))
            elif path.suffix.lower() in suffixes:
                if depth in (None, level):
                    found.append(path)
            elif linked and not path.exists():
                print(f"Left out: {path} is a link to nothing", file=sys.stderr)
    return sorted(found)


def has_picture(path: Path) -> bool:
    """Say whether a file is a video: MP4 and WebM may hold sound alone."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        return False
    try:
        with open_media(path) as container:
            return bool(container.streams.video)
    except ValueError:
        return True  # decoding will name what is wrong with it
