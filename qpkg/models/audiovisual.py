"""The word recogniser of Wang 2023, Fig. 2. Width 64 gives the published sizes."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d

from qpkg.models.convolving import Conv2d, Mix, OverFrames

CONVOLUTIONS = {1: nn.Conv1d, 2: Conv2d}
NORMS = {1: nn.BatchNorm1d, 2: nn.BatchNorm2d}


def _normalised(
    dims: int, n_in: int, n_out: int, size: int, stride: int = 1, dilation: int = 1
) -> nn.Module:
    padding = dilation * (size // 2)
    convolution = CONVOLUTIONS[dims](n_in, n_out, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, NORMS[dims](n_out))


class Residual(nn.Module):
    def __init__(self, body: Sequence[nn.Module], shortcut: nn.Module | None) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), shortcut or nn.Identity()
        # A block that starts out close to its shortcut learns much sooner.
        for layer in body[-1].modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                nn.init.constant_(layer.weight, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def resnet18(dims: int, width: int, *, stride: int) -> nn.Sequential:
    """Return ResNet-18's eight blocks, from ``width`` channels to eight times as many."""
    blocks, n_in = [], width
    for n_out in (width << stage for stage in range(4) for _ in range(2)):
        step = 1 if n_in == n_out else stride
        body = (
            _normalised(dims, n_in, n_out, 3, step),
            nn.ReLU(),
            _normalised(dims, n_out, n_out, 3),
        )
        shortcut = None if n_in == n_out else _normalised(dims, n_in, n_out, 1, step)
        blocks.append(Residual(body, shortcut))
        n_in = n_out
    return nn.Sequential(*blocks)


class VideoFrontEnd(nn.Module):
    """A 3D convolution, then ResNet-18 on each frame: (N, T, C, H, W) to (N, 8·width, T)."""

    def __init__(self, channels: int, width: int, *, stride: int) -> None:
        super().__init__()
        # The baseline's 63 channels would make the 3D convolution cost more than all the rest.
        narrow = min(channels, max(4, width // 4))
        self.narrow = Mix(channels, narrow, 1, bias=False) if narrow < channels else nn.Identity()
        self.stem = OverFrames(narrow, width, (5, 7, 7), (1, stride, stride), (2, 3, 3), bias=False)
        self.trunk = nn.Sequential(
            nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(3, 2, 1), resnet18(2, width, stride=2)
        )

    def forward(self, clips: Tensor) -> Tensor:
        x = self.narrow(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])
        x = self.trunk(self.stem(x - x.mean(dim=(1, 3, 4), keepdim=True)))
        return x.mean(dim=(2, 3)).unflatten(0, clips.shape[:2]).transpose(1, 2)


class AudioFrontEnd(nn.Module):
    """A learned mask, then ResNet-18 along time: (N, 1, C, bands, columns) to (N, 8·width, T)."""

    def __init__(self, rows: int, width: int, *, columns_per_frame: int) -> None:
        super().__init__()
        self.normalise = nn.BatchNorm1d(rows)
        self.mask = nn.Sequential(
            _normalised(1, rows, 2 * width, 1),
            nn.ReLU(),
            _normalised(1, 2 * width, 2 * width, 5),
            nn.ReLU(),
            nn.Conv1d(2 * width, rows, 1),
            nn.Sigmoid(),
        )
        stem = _normalised(1, rows, width, columns_per_frame + 1, columns_per_frame)
        self.trunk = nn.Sequential(stem, nn.ReLU(), resnet18(1, width, stride=1))

    def forward(self, spectra: Tensor) -> Tensor:
        x = self.normalise(spectra.flatten(1, 3))
        return self.trunk(x * self.mask(x))


class MultiScale(nn.Module):
    """Kernels of 3, 5 and 7 frames side by side."""

    def __init__(self, n_in: int, n_each: int, dilation: int) -> None:
        super().__init__()
        branches = (_normalised(1, n_in, n_each, size, dilation=dilation) for size in (3, 5, 7))
        self.branches, self.dropout = nn.ModuleList(branches), nn.Dropout(0.2)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(torch.relu(torch.cat([b(x) for b in self.branches], dim=1)))


def ms_tcn(n_in: int, n_each: int) -> nn.Sequential:
    """Return four residual blocks with dilations 1, 2, 4 and 8, and ``3 * n_each`` outputs."""
    blocks, n_out = [], 3 * n_each
    for dilation in 1, 2, 4, 8:
        body = MultiScale(n_in, n_each, dilation), MultiScale(n_out, n_each, dilation)
        blocks.append(Residual(body, None if n_in == n_out else nn.Conv1d(n_in, n_out, 1)))
        n_in = n_out
    return nn.Sequential(*blocks)


class Consensus(nn.Module):
    """Self-attention over the frames, then their mean: (N, width, T) to (N, width)."""

    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, num_heads=4, batch_first=True)
        self.positions = nn.Parameter(0.02 * torch.randn(frames, width))

    def forward(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 2)
        placed = x + self.positions
        return (x + self.attention(placed, placed, x, need_weights=False)[0]).mean(dim=1)


class WordRecogniser(nn.Module):
    """Protect each stream, read it with its own front end, and decide from them together.

    ``protectors`` has "audio", "video" or both, in the order of the arguments to ``forward``.
    ``shapes`` gives each stream's clip shape (T, H, W) before protection.
    """

    def __init__(
        self,
        protectors: Mapping[str, nn.Module],
        shapes: Mapping[str, Sequence[int]],
        n_words: int,
        *,
        frames: int,
        width: int = 64,
    ) -> None:
        super().__init__()
        self.streams, self.frames = nn.ModuleDict(), frames
        for stream, protector in protectors.items():
            _, steps, channels, rows, columns = protector(
                torch.rand(1, *shapes[stream], generator=torch.Generator())
            ).shape
            front: nn.Module
            if stream == "audio":
                front = AudioFrontEnd(
                    steps * channels * rows, width, columns_per_frame=max(1, columns // frames)
                )
            else:  # a quanvolution has halved the picture already
                front = VideoFrontEnd(channels, width, stride=2 if rows == shapes[stream][1] else 1)
            self.streams[stream] = nn.Sequential(protector, front)
        self.back = nn.Sequential(
            ms_tcn(8 * width * len(protectors), 4 * width),
            Consensus(12 * width, frames),
            nn.Linear(12 * width, n_words),
        )

    def forward(self, *clips: Tensor) -> Tensor:
        features = [stream(x) for stream, x in zip(self.streams.values(), clips, strict=True)]
        # A user's protector may release any number of steps in time.
        steps = [
            x if x.shape[2] == self.frames else adaptive_avg_pool1d(x, self.frames)
            for x in features
        ]
        return self.back(torch.cat(steps, dim=1))
