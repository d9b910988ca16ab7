import hashlib
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from qpkg.data.commands import speech_commands
from qpkg.data.fetch import SPEECH_COMMANDS, fetch


@pytest.fixture
def troubles():
    """What the mirror answers before it serves: a status, or 200 with half a body."""
    return []


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr("time.sleep", (asked := []).append)
    return asked


@pytest.fixture
def mirror(tmp_path, troubles, waits):
    """Serve ``tmp_path`` on loopback, to qpkg only."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not troubles and self.headers["User-Agent"].startswith("qpkg/"):
                return super().do_GET()
            self.send_response(status := troubles.pop(0) if troubles else 403)
            self.send_header("Retry-After", "7")
            self.send_header("Content-Length", "9" if status == 200 else "0")
            self.end_headers()

    handler = partial(Handler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def archive(v001):
    path = v001.parent / f"{v001.name}.tar.gz"
    with tarfile.open(path, "w:gz") as tar:
        tar.add(v001, ".")
    return path


def test_a_corpus_is_downloaded_once(v001, archive, mirror, tmp_path, monkeypatch, capsys):
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    monkeypatch.setitem(SPEECH_COMMANDS, v001.name, checksum)
    folder = fetch(v001.name, tmp_path / "data", mirror=mirror)
    assert "100%" in capsys.readouterr().err
    assert len(speech_commands(tmp_path / "data").clips) == 80
    archive.unlink()
    assert fetch(v001.name, tmp_path / "data", mirror=mirror) == folder


def test_a_busy_server_is_waited_for(v001, archive, mirror, troubles, waits, tmp_path, monkeypatch):
    monkeypatch.setitem(
        SPEECH_COMMANDS, v001.name, hashlib.sha256(archive.read_bytes()).hexdigest()
    )
    troubles += [429, 503, 200]
    assert (fetch(v001.name, tmp_path / "data", mirror=mirror) / "yes").is_dir()
    assert waits[:2] == [7, 7]
    troubles += [429] * 99
    with pytest.raises(OSError, match="429"):
        fetch(v001.name, tmp_path / "other", mirror=mirror)


def test_a_wrong_checksum_leaves_nothing(v001, archive, mirror, tmp_path):
    with pytest.raises(ValueError, match="does not match"):
        fetch(v001.name, tmp_path / "data", mirror=mirror)
    assert not list((tmp_path / "data").iterdir())


def test_grid_comes_with_its_alignments(mirror, tmp_path):
    for name, member in ("alignments", "alignments/s6/a.align"), ("s5", "s5/a.mpg"), ("s1", "s1/a"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr(member, "contents")
    grid = fetch("grid", tmp_path / "data", talkers=["s5"], mirror=mirror)
    with pytest.raises(ValueError, match="does not match"):
        fetch("grid", tmp_path / "data", mirror=mirror)
    files = {path.relative_to(grid).as_posix() for path in grid.rglob("*.*")}
    assert files == {"alignments/s6/a.align", "s5/a.mpg"}
