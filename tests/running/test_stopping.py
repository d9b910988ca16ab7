import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest


@pytest.mark.parametrize(
    ("whom", "number", "message"),
    [
        ("command", signal.SIGINT, "Stopped"),
        ("command", signal.SIGTERM, "Stopped"),
        ("kernel", signal.SIGKILL, "its process died"),
    ],
)
def test_a_stopped_run_says_so_plainly_and_leaves_nothing(whom, number, message, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    words = "run", "kws", "--out", tmp_path, "-p", "epochs", "999", "-p", "models", "dscnn"
    run = psutil.Popen(
        [sys.executable, "-m", "qpkg", *words],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    while not list(tmp_path.glob("cache/[!.]*.safetensors")) and run.poll() is None:
        time.sleep(0.1)
    (kernel,) = run.children()
    (run if whom == "command" else kernel).send_signal(number)
    errors = run.communicate()[1]
    assert run.returncode and message in errors and "Traceback" not in errors
    assert not kernel.is_running() and not list(scratch.glob("tmp*"))
    assert not list(tmp_path.glob("kws*"))


def test_a_run_uses_this_python_and_ends_quietly(tmp_path, command):
    (spec := tmp_path / "kernels/python3").mkdir(parents=True)
    other = {"argv": ["false"], "display_name": "Another Python", "language": "python"}
    (spec / "kernel.json").write_text(json.dumps(other))
    done = command("run", "bloch", cwd=tmp_path, env=os.environ | {"JUPYTER_PATH": str(tmp_path)})
    assert (done.returncode, done.stderr) == (0, "")
