"""A running ``qpkg serve`` as a protector."""

import io
import os
from typing import Any

import numpy as np
import torch
import urllib3
from torch import Tensor

from qpkg.privacy.protectors.base import Protector

TOKEN_VARIABLE, KEY_HEADER = "QPKG_TOKEN", "X-Key-Id"
BATCH_BYTES = 2**22


class Remote(Protector):
    """Sends clips to a server, which sees them as they are: there is no guarantee.

    The token comes from ``QPKG_TOKEN`` unless given. A request that fails or takes over ``timeout``
    seconds is tried again ``retries`` times, so that a restart of about a minute loses nothing.
    """

    lowest = -1.0
    key_id: Tensor

    def __init__(
        self, url: str, token: str | None = None, *, timeout: float = 60, retries: int = 12
    ) -> None:
        super().__init__()
        self._address = urllib3.util.parse_url(url.rstrip("/"))
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        again = urllib3.Retry(
            retries,
            allowed_methods=None,
            status_forcelist=(408, 502, 503, 504),
            backoff_factor=0.2,
            backoff_max=10,
        )
        headers = {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.PoolManager(headers=headers, timeout=timeout, retries=again)
        # A wrong address should show at once.
        reply = self._request("GET", "/info", retries=again.new(total=min(retries, 3)))
        self.register_buffer("key_id", torch.tensor(list(reply.headers[KEY_HEADER].encode())))

    def identity(self) -> Tensor:
        """For the cache, a server is its key, wherever it listens."""
        return self.key_id

    def forward(self, clips: Tensor) -> Tensor:
        frames = clips.detach().float().cpu().flatten(0, 1)
        batches = frames.split(max(1, BATCH_BYTES // frames[0].nbytes))
        features = torch.cat([self._features(batch.numpy()) for batch in batches])
        return features.unflatten(0, clips.shape[:2]).to(clips.device)

    def _features(self, frames: np.ndarray) -> Tensor:
        body = io.BytesIO()
        np.save(body, frames)
        reply = self._request("POST", "/features/array", body=body.getvalue())
        if list(reply.headers[KEY_HEADER].encode()) != self.key_id.tolist():
            raise ValueError(
                f"the server at {self._address} has changed its key or its noise, so its features "
                "would not match the earlier ones: restart it as it was, or start afresh"
            )
        return torch.from_numpy(np.load(io.BytesIO(reply.data)))

    def _request(self, method: str, path: str, **options: Any) -> urllib3.BaseHTTPResponse:
        try:
            reply = self._pool.request(method, f"{self._address}{path}", redirect=False, **options)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"no answer from the server at {self._address}") from error
        if reply.status != 200 or KEY_HEADER not in reply.headers:
            advice = f" Set {TOKEN_VARIABLE} to its token." if reply.status == 401 else ""
            reason = reply.data[:300].decode(errors="replace")
            raise ValueError(f"{self._address} answered {reply.status}: {reason}{advice}")
        return reply
