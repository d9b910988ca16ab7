"""Download corpora from their publishers."""

import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from qpkg import __version__
from qpkg.files import StrPath

SPEECH_COMMANDS_URL = "https://storage.googleapis.com/download.tensorflow.org/data/"
# SHA-256 of each archive, smallest first.
SPEECH_COMMANDS = {
    "speech_commands_test_set_v0.02": (
        "cc2a00c1147c2254e9be3fa0f779d8c17421dc349b86366567a8edfa9acd51df"
    ),
    "speech_commands_v0.01": "743935421bb51cccdb6bdd152e04c5c70274e935c82119ad7faeec31780d811d",
    "speech_commands_v0.02": "af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58",
}
# The corpus of the recorded results: some clips of the first archive, and all of the second.
PAPER = "speech_commands_paper"
PAPER_ARCHIVES = "speech_commands_v0.01", "speech_commands_test_set_v0.02"
GRID_URL = "https://zenodo.org/records/3625687/files/"
GRID_TALKERS = [f"s{number}" for number in range(1, 35) if number != 21]  # s21 has no video
# The other files have no checksum that we know of; each file inside a zip has its own.
GRID_CHECKSUMS = {
    "s1": "md5:cbd6556668f061b5c3681bc722659b39",
    "s2": "md5:36e513652d9abec68c721221ede557df",
    "s3": "md5:b854132feecda313f0a0c6145131d693",
    "s4": "md5:1bb4543ca0a27fe76e2874845468a016",
}


def fetch(
    name: str, data: StrPath, *, talkers: Sequence[str] = ("s1",), mirror: str | None = None
) -> Path:
    """Download, verify and unpack a corpus as ``data/name``, keeping what is there already.

    ``talkers`` are GRID's. ``mirror`` replaces the address up to each file's name.
    """
    target = Path(data) / name
    if name == PAPER:
        for archive in PAPER_ARCHIVES:
            fetch(archive, data, mirror=mirror)
        return Path(data)
    if name in SPEECH_COMMANDS:
        _install(mirror or SPEECH_COMMANDS_URL, f"{name}.tar.gz", SPEECH_COMMANDS[name], target)
    elif name == "grid":
        if unknown := set(talkers) - set(GRID_TALKERS):
            raise ValueError(f"GRID has no video of {min(unknown)}: choose s1 to s34, but not s21")
        for part in "alignments", *talkers:
            _install(mirror or GRID_URL, f"{part}.zip", GRID_CHECKSUMS.get(part), target / part)
    else:
        raise ValueError(
            f"unknown corpus {name!r}: choose grid, {PAPER}, {', '.join(SPEECH_COMMANDS)}"
        )
    return target


def _install(address: str, file: str, checksum: str | None, target: Path) -> None:
    import pooch

    if target.exists() and any(target.iterdir()):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    # Unpack beside the target and rename, so that half a corpus never passes for a whole one.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as staging:
        url, unpacked = f"{address.rstrip('/')}/{file}", Path(staging) / "unpacked"
        # Pooch starts again if a transfer breaks off, or arrives with the wrong checksum.
        store = pooch.Pooch(Path(staging), "", {file: checksum}, {file: url}, retry_if_failed=2)
        archive = store.fetch(file, downloader=_download)
        try:
            shutil.unpack_archive(archive, unpacked)
        except (shutil.ReadError, zipfile.BadZipFile) as error:
            raise ValueError(f"{url} arrived damaged: {error}") from error
        # GRID's zips hold one folder; the Speech Commands archives hold their contents bare.
        (unpacked / target.name if file.endswith(".zip") else unpacked).replace(target)


def _download(url: str, file: str, _: object) -> None:
    """Save an address to a file. Pooch's own downloader ignores a busy server's Retry-After."""
    import requests
    from tqdm import tqdm

    busy = 408, 429, 500, 502, 503, 504
    again = requests.adapters.Retry(6, connect=1, backoff_factor=1, status_forcelist=busy)
    with requests.Session() as session:
        session.headers["User-Agent"] = f"qpkg/{__version__}"  # Zenodo throttles the default
        for scheme in "http://", "https://":
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=again))
        with session.get(url, stream=True, timeout=60) as reply, Path(file).open("wb") as saved:
            reply.raise_for_status()
            total = int(reply.headers.get("Content-Length", 0))
            with tqdm(total=total, unit="B", unit_scale=True) as progress:
                for chunk in reply.iter_content(2**16):
                    progress.update(saved.write(chunk))
