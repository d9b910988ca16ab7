"""A folder of released features, in which no clip ever appears twice.

A part waits beside the key until the key names its rows and the manifest lists it, and only then
moves in. Wherever a run is killed, the next finds each part either waiting or in place.
"""

from __future__ import annotations  # or signature() fails on names imported for types alone

import errno
import json
import secrets
import shutil
import zipfile
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qpkg.files import replacing

if TYPE_CHECKING:
    from qpkg.release.keys import Key

FORMAT, VERSION = "qpkg.features", 1
MANIFEST = "manifest.json"


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return a release's manifest, or nothing for a folder that is still free."""
    if not folder.exists() or all(path.name.startswith(".") for path in folder.iterdir()):
        return {}
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        if (manifest["format"], manifest["version"]) == (FORMAT, VERSION):
            return manifest
    except OSError, ValueError, KeyError, TypeError:
        pass
    raise ValueError(f"{folder} holds files that are not {FORMAT} {VERSION}: choose another --out")


class Release:
    """Opens ``folder``, or starts it with the facts in ``about``. The caller holds both locks."""

    def __init__(self, folder: Path, key: Key, about: dict[str, Any]) -> None:
        self.folder, self.key = folder, key
        self.waiting = key.path.with_name(f".{key.path.name}.waiting")
        new = {"format": FORMAT, "version": VERSION, "release": secrets.token_hex(8), **about}
        self.manifest = read_manifest(folder) or new | {"parts": {}, "complete": False}
        mine = (part for part in key.parts if part["release"] == self.manifest["release"])
        self.parts = {part["part"]: part for part in mine}
        self._recover()

    def add(self, features: np.ndarray, **secret: Any) -> None:
        """Release one part. ``secret`` goes into the key: ``rows``, ``files`` and the like."""
        name = next(name for n in count() if (name := f"part-{n:05}.npz") not in self.parts)
        with replacing(self._staged(name), private=True) as partial:
            np.savez(partial, features=features)
        where = {"release": self.manifest["release"], "part": name, "folder": str(self.folder)}
        self.key.add(where | secret)
        self.parts[name] = where | secret
        self.publish(complete=False)

    def publish(self, *, complete: bool) -> None:
        """List every part in the manifest, and move in those that are waiting."""
        sizes = {name: len(part["rows"]) for name, part in sorted(self.parts.items())}
        self.manifest |= {"parts": sizes, "complete": complete}
        with replacing(self._staged(MANIFEST)) as partial:
            partial.write_text(json.dumps(self.manifest, indent=1))
        usual = self._staged(MANIFEST).stat().st_mode
        self.folder.mkdir(exist_ok=True)
        for name in MANIFEST, *self._waiting_parts():
            self._staged(name).chmod(usual)
            _move(self._staged(name), self.folder / name)
        if complete and not any(self.waiting.iterdir()):
            self.waiting.rmdir()

    def _staged(self, name: str) -> Path:
        self.waiting.mkdir(mode=0o700, exist_ok=True)
        return self.waiting / f"{self.manifest['release']}-{name}"

    def _waiting_parts(self) -> list[str]:
        staged = self.waiting.glob(f"{self.manifest['release']}-part-*")
        return [path.name.partition("-")[2] for path in staged]

    def _recover(self) -> None:
        """Finish what a killed run began, and refuse whatever would release a clip again."""
        shown = {path.name for path in self.folder.glob("[!.]*")} - {MANIFEST}
        if strays := (shown | self.manifest["parts"].keys()) - self.parts.keys():
            raise ValueError(
                f"{self.folder} holds {min(strays)}, of which {self.key.path} knows nothing: move "
                "it out or, if it is a part, give the newest copy of the key"
            )
        for name in self._waiting_parts():
            if "folder" not in self.parts.get(name, ()):
                self._staged(name).unlink()  # the key never heard of it, so nothing is spent
        for name in sorted(self.parts.keys() - self._waiting_parts()):
            # The first release wrote a part inside the folder, hidden, after telling the key.
            for hidden in filter(zipfile.is_zipfile, self.folder.glob(f".*.{name}")):
                if not (self.folder / name).exists():
                    hidden.replace(self.folder / name)
            if zipfile.is_zipfile(self.folder / name):
                continue
            if "folder" in self.parts[name] or name in self.manifest["parts"] or name in shown:
                raise ValueError(
                    f"{self.folder / name} was released, and is now missing or damaged. Encoding "
                    "its files again would spend their ε twice: put it back"
                )
            del self.parts[name]  # a later line of the key takes its name, and its place
        for pattern in ".*.part-*.npz", f".*.{MANIFEST}":
            for path in self.folder.glob(pattern):
                path.unlink()
        for path in self.waiting.glob(".*"):
            path.unlink()


def _move(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with replacing(target) as partial:  # the key is on another disk
            shutil.copyfile(source, partial)
        source.unlink()
