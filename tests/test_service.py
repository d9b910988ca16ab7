import asyncio
import io
import socket
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile
import urllib3

from qpkg import Circuit, load_video, quanvolve, service
from qpkg.data.clips import mel_clips, seconds_of_sound
from qpkg.data.commands import SAMPLE
from qpkg.privacy.client import Remote
from qpkg.results import recorded
from qpkg.service import MAX_BYTES


class Server:
    def __init__(self, key):
        self.key, self.port = key, 0

    def start(self, *options):
        command = [
            sys.executable,
            "-m",
            "qpkg",
            "serve",
            "--key",
            self.key,
            "--port",
            str(self.port),
        ]
        self.process = subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        self.token = self.key.with_name("key.json.token").read_text().strip()
        self.circuit = Circuit.load(self.key)

    def kill(self):
        with self.process:
            self.process.kill()

    def post(self, kind, body, token=None):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return urllib3.request(
            "POST", f"{self.url}/features/{kind}", body=body, headers=headers, timeout=20
        )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server") / "key.json")
    server.start()
    yield server
    server.kill()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_it_listens_on_loopback_and_keeps_its_secrets(server):
    assert server.url.startswith("http://127.0.0.1:")
    assert {path.stat().st_mode & 0o777 for path in server.key.parent.iterdir()} == {0o600}
    info = urllib3.request(
        "GET", f"{server.url}/info", headers={"Authorization": f"Bearer {server.token}"}
    )
    assert (
        info.json()["limits"]["bytes"] == MAX_BYTES
        and info.json()["key_id"] == info.headers["X-Key-Id"]
    )
    assert f"{server.circuit.angles[0]}"[:6] not in info.data.decode()


def test_features_equal_local_ones_exactly(server, tmp_path, write_video, rng):
    sound = SAMPLE / "yes/piper-john_nohash_0.flac"
    video = write_video(tmp_path / "a.mp4", rng.integers(256, size=(5, 32, 48), dtype=np.uint8))
    inputs = {
        "audio": (sound, mel_clips(seconds_of_sound(sound))[:, 0]),
        "video": (video, load_video(video)),
    }
    for kind, (path, x) in inputs.items():
        reply = np.load(io.BytesIO(server.post(kind, path.read_bytes()).data))
        np.testing.assert_array_equal(reply, quanvolve(x, server.circuit))


def test_thirty_two_clients_each_get_their_own_answers(server):
    def client(seed):
        clips = np.random.default_rng(seed).random((1 + seed, 1, 60, 126), np.float32)
        remote, expected = Remote(server.url, server.token), quanvolve(clips, server.circuit)
        return all(np.array_equal(remote.release(clips), expected) for _ in range(4))

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(client, range(32)))


def test_bad_requests_get_a_4xx_with_the_reason(server, tmp_path):
    soundfile.write(hours := io.BytesIO(), np.tile([0.5, -0.5], 5000), 1, format="WAV")
    soundfile.write(tmp_path / "private.wav", np.sin(np.arange(9000)), 16_000)
    playlist = f"ffconcat version 1.0\nfile {tmp_path}/private.wav\n".encode()
    assert server.post("array", npy(np.zeros((2, 2))), "wrong").status == 401
    for kind, body, status, reason in [
        ("array", bytes(MAX_BYTES + 1), 413, "limit"),
        ("array", iter([bytes(2**20)] * 33), 413, "limit"),
        ("audio", hours.getvalue(), 413, "60 seconds"),
        ("audio", playlist, 422, "cannot decode"),
        ("audio", b"", 422, "empty"),
        ("video", b"garbage" * 99, 422, "cannot decode"),
        ("video", hours.getvalue(), 422, "no video"),
        ("array", b"garbage", 422, ".npy"),
        ("array", npy(np.array([{}])), 422, ".npy"),
        ("array", npy(np.zeros((99, 99)))[:999], 422, ".npy"),
        ("array", npy(np.full((2, 2), 255)), 422, "[0, 1]"),
        ("array", npy(np.zeros(4)), 422, "shape"),
    ]:
        reply = server.post(kind, body)
        assert reply.status == status and reason in reply.json()["detail"]


def test_a_long_video_in_a_small_file_is_refused(server, tmp_path, write_video):
    slow = write_video(tmp_path / "slow.mp4", np.zeros((200, 128, 128), np.uint8), rate=1)
    assert server.post("video", slow.read_bytes()).status == 413


def test_sound_is_cut_by_its_length_unless_the_loudest_second_is_asked_for(server):
    wave = np.pad(np.sin(np.arange(4000)), (20_000, 24_128))
    soundfile.write(file := io.BytesIO(), wave, 16_000, format="WAV")
    for kind, clips in ("audio", 3), ("audio?loudest=true", 1):
        assert len(np.load(io.BytesIO(server.post(kind, file.getvalue()).data))) == clips


@pytest.mark.parametrize("sent", [0, 2**19])
def test_stalled_uploads_do_not_hold_up_a_smaller_request(server, sent):
    head = (
        f"POST /features/array HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {server.token}\r\n"
        f"Content-Length: {MAX_BYTES}\r\n\r\n"
    )
    with ExitStack() as stalled:
        for _ in range(24):
            client = stalled.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.sendall(head.encode() + bytes(sent))
        for side in 2, 1000:  # the client gives up before the stalled ones time out
            assert server.post("array", npy(np.zeros((side, side), np.float32))).status == 200


def test_unread_replies_are_limited_and_dropped(monkeypatch):
    monkeypatch.setattr(service, "MAX_BYTES", 2**20)
    monkeypatch.setattr(service, "REPLY_SECONDS", 0.2, raising=False)
    app = service.application(Circuit.random(seed=0), None)
    body = npy(np.zeros((500, 500), np.float32))
    scope = {"type": "http", "method": "POST", "path": "/features/array", "query_string": b""}
    statuses = []

    async def client():
        chunks = (body[start : start + 2**16] for start in range(0, len(body), 2**16))

        async def receive():
            chunk = next(chunks, b"")
            return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

        async def never_read(message):
            if "status" in message:
                return statuses.append(message["status"])
            await asyncio.Event().wait()

        await app(scope | {"headers": []}, receive, never_read)

    async def crowd():
        await asyncio.wait_for(asyncio.gather(*(client() for _ in range(60))), 60)

    tracemalloc.start()
    try:
        asyncio.run(crowd())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert statuses == [200] * 60 and peak < 50 * len(body)


def test_a_study_runs_against_the_server(server, tmp_path, command, monkeypatch):
    monkeypatch.setenv("QPKG_TOKEN", server.token)
    options = "-p", "server", server.url, "-p", "models", "quanv+att", "-p", "epochs", 1
    done = command("run", "kws", "--out", tmp_path, *options)
    assert done.returncode == 0, done.stderr
    assert recorded("kws", folder=tmp_path)["model"].tolist() == ["quanv+att"]


def test_a_restart_loses_nothing_and_other_settings_are_noticed(server, rng):
    remote, clips = Remote(server.url, server.token), rng.random((2, 3, 8, 8))
    before = remote.release(clips)
    server.kill()
    restart = threading.Thread(target=server.start)
    restart.start()
    np.testing.assert_array_equal(remote.release(clips), before)
    restart.join()
    server.kill()
    server.start("--shots", "1", "--noise", "0.1")
    assert set(Remote(server.url, server.token).release(clips).ravel()) == {-1, 1}
    with pytest.raises(ValueError, match="changed its key"):
        remote.release(clips)
