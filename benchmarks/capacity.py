"""Time and peak memory of the largest jobs: python benchmarks/capacity.py DATA [OUT.csv]

DATA holds the corpora of the laptop profile. Each job runs in a process of its own.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from qpkg import Circuit, quanvolve
from qpkg.data.audiovisual import talkers
from qpkg.privacy.client import Remote
from qpkg.running import book_tool

QPKG = [sys.executable, "-m", "qpkg"]


def watch(*command: object) -> tuple[float, float]:
    """Return a command's seconds and its peak memory in GB."""
    start, peak, process = time.perf_counter(), 0, psutil.Popen(list(map(str, command)))
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0, command
    return time.perf_counter() - start, peak / 1e9


def crowd(scratch: Path, clients: int = 32, seconds: int = 60) -> list[tuple[str, float, float]]:
    def client(seed: int) -> int:
        remote, rng, replies = Remote(url, "capacity"), np.random.default_rng(seed), 0
        while time.perf_counter() < end:
            clips = rng.random((rng.integers(1, 33), 1, 60, 126), np.float32)
            assert np.array_equal(remote.release(clips), quanvolve(clips, circuit))
            replies += 1
        return replies

    command = [*QPKG, "serve", "--port", "0", "--key", scratch / "key.json"]
    environment = os.environ | {"QPKG_TOKEN": "capacity"}
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        url, circuit = server.stdout.readline().split()[-1], Circuit.load(scratch / "key.json")
        end, memory = time.perf_counter() + seconds, []
        with ThreadPoolExecutor(clients) as pool:
            counts = pool.map(client, range(clients))
            for _ in range(seconds):
                time.sleep(1)
                memory.append(server.memory_info().rss / 1e9)
        server.terminate()
    task = f"Server with {clients} clients"
    return [
        (f"{task}, at the start", 10, max(memory[:10])),
        (f"{task}, after {sum(counts):,} replies, all checked", seconds, max(memory)),
    ]


if __name__ == "__main__":
    data, table = Path(sys.argv[1]), [*sys.argv, "book/results/capacity.csv"][2]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        excerpts = book_tool("excerpts")
        sample = excerpts.draw_sample(talkers("grid", data), n_words=10, clips_each=30, known=1)
        cut = {"frames": 29, "step": 1, "size": 96, "cache": scratch, "noises": {}}
        frames = excerpts.view_of(sample, "video", **cut)["test"]
        np.save(scratch / "frames.npy", frames)
        iisr = "import sys, numpy, qpkg; print(qpkg.iisr(numpy.load(sys.argv[1])))"
        rows = [
            (
                "IISR of 300 GRID clips of 29×96×96",
                *watch(sys.executable, "-c", iisr, scratch / "frames.npy"),
            )
        ]
        speech = data / "speech_commands_test_set_v0.02"
        audit = *QPKG, "audit", speech, "--protector", "quanv", "--out", scratch / "audit"
        rows += [("qpkg audit of quanv on 4,074 real clips", *watch(*audit)), *crowd(scratch)]
        print((scratch / "audit/report.json").read_text())
    pd.DataFrame(rows, columns=["Task", "Seconds", "Peak memory (GB)"]).round(
        {"Seconds": 0, "Peak memory (GB)": 2}
    ).to_csv(table, index=False, float_format="%g")
