"""Writing files so that neither an interruption nor a second writer leaves half of one."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]
# A wheel carries the book inside the package; a checkout has it alongside.
_PACKAGE = Path(__file__).parent
SOURCE = _PACKAGE / "_book" if (_PACKAGE / "_book").is_dir() else _PACKAGE.parent


def is_first_process() -> bool:
    """Say whether this process writes the results: under torchrun, only one does."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def replacing(path: StrPath, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary file that takes the place of ``path`` if the block succeeds."""
    path = Path(path)
    partial = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    writable_folder(path.parent)
    try:
        partial.touch(mode=0o600 if private else 0o666)
        yield partial
        if private:  # a secret cannot be made again, so it must survive a power cut
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def writable_folder(folder: Path) -> Path:
    """Make a folder, or say why nothing can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError, NotADirectoryError:
        raise ValueError(f"{folder} is not a folder, and a file is in its way") from None
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"you may not write in {folder}")
    return folder


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Wait until no other process is writing ``path``. A killed one holds nobody up."""
    from filelock import FileLock, Timeout

    lock = FileLock(writable_folder(path.parent) / f".{path.name}.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another process to finish with {path}", file=sys.stderr)
        held = lock.acquire()
    with held:
        yield


def check_private(path: Path) -> Path:
    """Refuse a secret that other users of the machine can read."""
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise ValueError(f"other users can read {path}: run chmod 600 on it")
    return path


def state_of(path: Path) -> str:
    """Describe a file, without reading it, by what any change to it changes."""
    found = path.stat()
    # Copying and unpacking can restore a file's mtime, but not its ctime.
    return f"{path.absolute()} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
