"""The owner's side of ``qpkg encode``: a protector's secrets, and which file became which row.

The file is JSON Lines. It is only ever added to, so that no crash can lose the key.
"""

import base64
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch

from qpkg.files import check_private, replacing
from qpkg.privacy.catalogue import restored
from qpkg.privacy.protectors.base import Protector

FORMAT, VERSION = "qpkg.key", 2


@dataclass
class Key:
    """``header`` describes the protector, and each of ``parts`` one file of some release."""

    path: Path
    header: dict[str, Any]
    parts: list[dict[str, Any]]

    @classmethod
    def create(cls, path: Path, made: Protector, **settings: Any) -> Key:
        state = {name: value.cpu().contiguous() for name, value in made.state_dict().items()}
        header = {"format": FORMAT, "version": VERSION, "key_id": secrets.token_hex(8), **settings}
        header["state"] = base64.b64encode(safetensors.torch.save(state)).decode()
        with replacing(path, private=True) as partial:
            partial.write_text(json.dumps(header) + "\n")
        return cls(path, header, [])

    @classmethod
    def load(cls, path: Path) -> Key:
        # What follows the last newline is a line that a crash cut short.
        lines = path.read_bytes().split(b"\n")[:-1]
        try:
            header, *parts = map(json.loads, lines)
            if header["format"] != FORMAT or header["version"] not in (1, VERSION):
                raise ValueError
        except ValueError, KeyError, TypeError:
            raise ValueError(f"{path} is not a {FORMAT} file of version 1 or {VERSION}") from None
        return cls(check_private(path).resolve(), header, parts)

    def protector(self) -> Protector:
        state = safetensors.torch.load(base64.b64decode(self.header["state"]))
        name, shape, epsilon = (self.header[k] for k in ("protector", "clip_shape", "epsilon"))
        return restored(name, state, tuple(shape), epsilon and float(epsilon))

    def add(self, part: dict[str, Any]) -> None:
        with self.path.open("r+b") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                file.truncate(self.path.read_bytes().rindex(b"\n") + 1)
                file.seek(0, os.SEEK_END)
            file.write(json.dumps(part).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self.parts.append(part)
