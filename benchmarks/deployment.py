"""Time the commands and the server, start-up included, on a folder of WORD/clip recordings."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from timing import Row, rate
from tqdm import tqdm

from qpkg import Circuit
from qpkg.data import clips
from qpkg.data.folders import recordings
from qpkg.privacy.client import Remote
from qpkg.privacy.protectors.base import Protector
from qpkg.privacy.protectors.quantum import Quanvolution

QPKG = [sys.executable, "-m", "qpkg"]
BY_HAND = Path(__file__).with_name("by_hand.py")


def run(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def commands(folder: Path) -> Iterator[Row]:
    numpy = partial(run, sys.executable, "-c", "import numpy")
    yield "`qpkg --help`", rate(partial(run, *QPKG, "--help"), 1), "import numpy", rate(numpy, 1)
    every = sorted(folder.glob("*/*.wav")) or recordings(folder)
    for source, count in (every[0], 1), (folder, len(every)):
        with tempfile.TemporaryDirectory() as out:
            encode = *QPKG, "encode", source, "--protector", "quanv", "--out"
            ours = min(run(*encode, f"{out}/{n}") for n in range(2))
            theirs = run(sys.executable, BY_HAND, f"{out}/all.npy", *every[:count])
        yield (
            f"qpkg encode: {count:,} clip{'s' * (count > 1)}",
            count / ours,
            "librosa and PennyLane",
            count / theirs,
        )


def client(folder: Path) -> Iterator[Row]:
    def protect(made: Protector) -> None:
        found = clips.read_files(paths, clips.seconds_of_sound, clips.mel_clips, tqdm(disable=True))
        made.release(np.concatenate(list(found.values())))

    paths, environment = recordings(folder)[:1000], os.environ | {"QPKG_TOKEN": "benchmark"}
    with tempfile.TemporaryDirectory() as scratch:
        command = [*QPKG, "serve", "--port", "0", "--key", f"{scratch}/key.json"]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                remote = Remote(server.stdout.readline().split()[-1], "benchmark")
                ours = rate(partial(protect, remote), len(paths))
            finally:
                server.terminate()
    local = rate(partial(protect, Quanvolution(Circuit.random(seed=3))), len(paths))
    yield f"files through the server: {len(paths):,} clips", ours, "qpkg, locally", local
