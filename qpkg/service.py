"""The server of the split deployment: it holds the circuit, and returns features."""

import asyncio
import hashlib
import os
import secrets
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from io import BytesIO
from ipaddress import ip_address
from pathlib import Path
from typing import Literal

import numpy as np
import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from qpkg.data.clips import mel_clips, seconds_of_sound
from qpkg.data.decoding.media import Upload
from qpkg.data.decoding.video import load_video
from qpkg.errors import TooLarge
from qpkg.files import check_private, replacing
from qpkg.quantum.circuit import Circuit
from qpkg.quantum.layer import quanvolve
from qpkg.quantum.noise import IBM_LAYOUTS, Noise
from qpkg.threads import THREADS

MAX_BYTES, MAX_SECONDS, MAX_PIXELS = 2**25, 60, 2**26
UPLOAD_SECONDS = REPLY_SECONDS = 30
MAX_CONNECTIONS = 1000
CHUNK_BYTES = 2**18  # about what a connection buffers anyway, so that this much needs no room


class Room:
    """Memory for bodies in transit. Large ones always leave some for smaller ones."""

    def __init__(self) -> None:
        self._free, self._freed = 5 * MAX_BYTES, asyncio.Event()

    @staticmethod
    def _share(size: int) -> int:
        # The largest replies count as over half of the room, so that they pass one at a time.
        return min(size, 3 * MAX_BYTES) if size > CHUNK_BYTES else 0

    def fits(self, size: int) -> bool:
        return self._share(size) + min(self._share(size), MAX_BYTES) <= self._free

    @asynccontextmanager
    async def taken(self, size: int) -> AsyncIterator[None]:
        while not self.fits(size):
            self._freed.clear()
            await self._freed.wait()
        self._free -= self._share(size)
        try:
            yield
        finally:
            self._free += self._share(size)
            self._freed.set()


class Reply(Response):
    """Goes out no faster than the client reads, and keeps its room until it is sent or dropped."""

    media_type = "application/octet-stream"

    def __init__(self, content: memoryview, headers: dict[str, str], room: AsyncExitStack) -> None:
        super().__init__(content, headers=headers)
        self._room = room

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(TimeoutError):  # the server closes a connection whose reply is unfinished
            async with self._room, asyncio.timeout(REPLY_SECONDS):
                await send(
                    {"type": "http.response.start", "status": 200, "headers": self.raw_headers}
                )
                for start in range(0, len(self.body), CHUNK_BYTES):
                    chunk = bytes(self.body[start : start + CHUNK_BYTES])
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await send({"type": "http.response.body"})


def _array(upload: Upload) -> np.ndarray:
    try:
        x = np.lib.format.read_array(upload, allow_pickle=False)
    except Exception as error:  # NumPy's parser fails in many ways
        raise ValueError("the upload is not a whole .npy file of numbers") from error
    if x.dtype.kind not in "buif" or not x.size:
        raise ValueError(f"expected real numbers, not {x.size} of type {x.dtype}")
    return x


def _read(kind: str, upload: Upload, loudest: bool) -> np.ndarray:
    upload.seek(0)
    if kind == "audio":
        return mel_clips(seconds_of_sound(upload, loudest=loudest, max_seconds=MAX_SECONDS))[:, 0]
    return _array(upload) if kind == "array" else load_video(upload, max_pixels=MAX_PIXELS)


def application(
    circuit: Circuit, token: str | None, *, noise: Noise | None = None, shots: int | None = None
) -> FastAPI:
    """Build the server. Its key's identifier also covers the noise and the shots."""
    # Compile now, so that bad settings stop the start and the first request is quick.
    quanvolve(mel_clips(np.ones((1, 2048))), circuit, noise=noise, shots=shots)
    setting = [circuit.gates, circuit.n_qubits, noise and (noise.p, noise.ibm_name), shots]
    headers = {"X-Key-Id": hashlib.sha256(repr(setting).encode()).hexdigest()[:16]}
    uploads, replies, workers = Room(), Room(), asyncio.Semaphore(THREADS)

    async def authorise(request: Request) -> None:
        given = request.headers.get("Authorization", "").encode("latin-1")
        if token is not None and not secrets.compare_digest(given, f"Bearer {token}".encode()):
            raise HTTPException(401, "wrong or missing token", {"WWW-Authenticate": "Bearer"})

    def encode(kind: str, upload: Upload, loudest: bool) -> memoryview:
        reply = BytesIO()
        np.save(reply, quanvolve(_read(kind, upload, loudest), circuit, noise=noise, shots=shots))
        return reply.getbuffer()

    async def compute(kind: str, upload: Upload, loudest: bool) -> memoryview:
        try:
            async with workers:
                return await asyncio.to_thread(encode, kind, upload, loudest)
        except ValueError as error:
            raise HTTPException(413 if isinstance(error, TooLarge) else 422, str(error)) from None

    app = FastAPI(dependencies=[Depends(authorise)], openapi_url=None)

    @app.get("/info")
    async def info() -> Response:
        limits = {"bytes": MAX_BYTES, "seconds": MAX_SECONDS, "pixels": MAX_PIXELS}
        about = {"key_id": headers["X-Key-Id"], "qubits": circuit.n_qubits, "shots": shots}
        about["noise"] = noise and (noise.ibm_name or noise.p)
        return JSONResponse(about | {"limits": limits}, headers=headers)

    @app.post("/features/{kind}")
    async def features(
        kind: Literal["array", "audio", "video"], request: Request, loudest: bool = False
    ) -> Response:
        if loudest and kind != "audio":
            raise HTTPException(422, "loudest is an option of /features/audio only")
        async with _received(request, uploads) as upload, AsyncExitStack() as room:
            content = await compute(kind, upload, loudest)
            # Only now is the size known. A reply must not wait in memory, so it is made again.
            if not (fits := replies.fits(size := len(content))):
                content.release()
            await room.enter_async_context(replies.taken(size))
            if not fits:
                content = await compute(kind, upload, loudest)
            return Reply(content, headers, room.pop_all())

    return app


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise HTTPException(413, f"the body is over the limit of {MAX_BYTES:,} bytes")


@asynccontextmanager
async def _received(request: Request, room: Room) -> AsyncIterator[Upload]:
    size = int(request.headers.get("Content-Length", MAX_BYTES))
    _check_size(size)
    chunks = request.stream()

    async def receive(until: float) -> None:
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in chunks:
                    _check_size(upload.tell() + len(chunk))
                    upload.write(chunk)
                    if upload.tell() > until:
                        break
        except TimeoutError, ClientDisconnect:
            raise HTTPException(408, f"the body took over {UPLOAD_SECONDS} seconds") from None

    with Upload() as upload:
        await receive(CHUNK_BYTES)
        async with room.taken(size if upload.tell() > CHUNK_BYTES else 0):
            await receive(np.inf)
            yield upload


def serve(
    key: Path, *, host: str, port: int, noise: str | None, shots: int | None, use_token: bool
) -> None:
    """Run until interrupted. The key, and the token beside it, are made on the first start."""
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    if not use_token and not ip_address(address[0]).is_loopback:
        raise ValueError(f"--no-token would let anyone who reaches {host} copy the key")
    model = _noise(noise)
    if not key.exists():
        Circuit.random().save(key)
    token, where = _token(key.with_name(f"{key.name}.token")) if use_token else (None, "not needed")
    app = application(Circuit.load(check_private(key)), token, noise=model, shots=shots)
    with socket.create_server(address[:2], family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "linux":  # or a client that never reads would keep its connection
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * REPLY_SECONDS)
        name = f"[{host}]" if ":" in host else host
        print(f"Listening on http://{name}:{listener.getsockname()[1]}", flush=True)
        print(f"The token is {where}", flush=True)
        config = uvicorn.Config(
            app,
            log_level="warning",
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=REPLY_SECONDS,
        )
        uvicorn.Server(config).run([listener])


def _token(path: Path) -> tuple[str, str]:
    if token := os.environ.get("QPKG_TOKEN", "").strip():
        return token, "that of QPKG_TOKEN"
    if not path.exists():
        with replacing(path, private=True) as partial:
            partial.write_text(secrets.token_urlsafe(32) + "\n")
    if not (token := check_private(path).read_text("utf-8-sig").strip()):
        raise ValueError(f"{path} is empty: delete it to get a new token")
    return token, f"in {path}"


def _noise(text: str | None) -> Noise | None:
    if text is None or text.lower() in IBM_LAYOUTS:
        return Noise.ibm(text) if text else None
    try:
        return Noise.depolarizing(float(text))
    except ValueError:
        raise ValueError(f"--noise takes vigo, melbourne or a probability, not {text!r}") from None
