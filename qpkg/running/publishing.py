"""Put a built site in its place, and replace only the files that an earlier build wrote."""

import hashlib
import json
import shutil
from pathlib import Path

from qpkg.files import replacing

LEDGER = ".qpkg-site.json"
FORMAT, VERSION = "qpkg.site", 1
# The first release kept no ledger, so its sites are known by their pages.
OUR_PAGES = ".buildinfo", "notebooks/quanvolution.html", "book/manual/formats.html"


def own_files(site: Path) -> dict[str, str]:
    """Return the digest of each file that a build wrote, or refuse someone else's site."""
    if (site / LEDGER).exists():
        ledger = json.loads((site / LEDGER).read_bytes())["files"]
        inside = {path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()}
        found = {name: _digest(site / name) for name in ledger.keys() & inside}
        if changed := [name for name, digest in found.items() if digest not in ledger[name]]:
            raise ValueError(
                f"{site / changed[0]} has changed since qpkg wrote it: move or delete it, or "
                "choose another --out"
            )
        return found
    if any(path.name != "CNAME" for path in site.glob("[!.]*")) and not _is_ours(site):
        raise ValueError(f"{site} exists and is not a built book: move it, or choose another --out")
    return {}


def publish(built: Path, site: Path) -> None:
    """Move the files of ``built`` into ``site``. Others there, such as CNAME or .git, stay."""
    old, files = own_files(site), filter(Path.is_file, built.rglob("*"))
    new = {path.relative_to(built).as_posix(): _digest(path) for path in files}
    if not (site / LEDGER).exists() and _is_ours(site):
        old = {name: _digest(site / name) for name in new if (site / name).is_file()}
    if taken := [name for name in new if name not in old and (site / name).exists()]:
        raise ValueError(f"{site / taken[0]} is not qpkg's: move it, or choose another --out")
    _write_ledger(site, old, new)  # whenever this is interrupted, each file is one or the other
    for name in new:
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(built / name, site / name)
    for name in old.keys() - new.keys():
        (site / name).unlink()
    _write_ledger(site, new)


def _is_ours(site: Path) -> bool:
    return all((site / page).exists() for page in OUR_PAGES)


def _write_ledger(site: Path, *builds: dict[str, str]) -> None:
    files = {name: [b[name] for b in builds if name in b] for build in builds for name in build}
    with replacing(site / LEDGER) as partial:
        partial.write_text(json.dumps({"format": FORMAT, "version": VERSION, "files": files}))


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
