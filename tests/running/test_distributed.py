import json
import os
import signal
import subprocess
import sys
import time

import psutil

from qpkg.results import provenance, recorded
from qpkg.training.checkpoints import Checkpoint


def test_two_processes_train_one_model_and_resume_after_a_kill(lrw):
    settings = {"width": 4, "mouth_size": 24, "avsr_epochs": 12, "avsr_batch_size": 4}
    settings |= {"modalities": "audio+video", "protectors": "quanv", "avsr_seeds": 0}
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command += ["--local-addr=127.0.0.1", "-m", "qpkg", "run", "avsr", "--profile", "full"]
    command += ["--data", lrw, "--out", lrw / "out"]
    command += [word for name, value in settings.items() for word in ("-p", name, str(value))]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}

    first = psutil.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    while not (saved := list(lrw.glob("out/cache/[!.]*.safetensors"))) and first.poll() is None:
        time.sleep(0.02)
    for process in [*first.children(recursive=True), first]:
        process.send_signal(signal.SIGKILL)
    first.wait()
    before = Checkpoint.load(saved[0]).history
    assert 0 < len(before) < 12 and not (lrw / "out/avsr.csv").exists()

    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    after = Checkpoint.load(saved[0]).history
    assert len(after) == 12 and after[: len(before)] == before
    assert list(lrw.glob("out/cache/[!.]*.safetensors")) == saved
    assert recorded("avsr", folder=lrw / "out")["clips"].tolist() == [5]  # odd, for two processes
    assert provenance("avsr", folder=lrw / "out")["processes"] == 2
    assert (recorded("avsr", "preflight", folder=lrw / "out")["estimate"] >= 0).all()
    assert json.loads((lrw / "out/avsr.ipynb").read_text())["cells"]
