"""The decoder of Wang 2023's black-box attack."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d, pixel_shuffle, pixel_unshuffle


def _block(n_in: int, n_out: int) -> nn.Module:
    layers: list[nn.Module] = []
    for n in n_in, n_out:
        layers += [nn.Conv2d(n, n_out, 3, padding=1, bias=False), nn.BatchNorm2d(n_out), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Maps each released frame (N, C, H', W') to a picture (N, *size), through three scales.

    It works on 2×2 blocks of the picture, so that every protector meets the same network.
    """

    def __init__(self, channels: int, size: Sequence[int], *, full_size: bool, width: int = 16):
        super().__init__()
        self.size, self.full_size = tuple(size), full_size
        self.grid = tuple(-(-side // 2) for side in size)
        narrow = min(channels, 8)  # the DCT baseline has 63 channels
        self.narrow = nn.Conv2d(channels, narrow, 1) if narrow < channels else nn.Identity()
        n_in = narrow * (4 if full_size else 1)
        self.normalise = nn.BatchNorm2d(n_in)
        self.down = nn.ModuleList([_block(n_in, width), _block(width, 2 * width)])
        self.bottom = _block(2 * width, 2 * width)
        self.up = nn.ModuleList([_block(4 * width, width), _block(2 * width, width)])
        self.out = nn.Conv2d(width + n_in, 4, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        x = self.narrow(x)
        if self.full_size:
            x = pixel_unshuffle(interpolate(x, [2 * side for side in self.grid]), 2)
        x = first = self.normalise(interpolate(x, self.grid))
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = max_pool2d(skips[-1], 2, ceil_mode=True)
        x = self.bottom(x)
        for block, skip in zip(self.up, reversed(skips), strict=True):
            x = block(torch.cat([interpolate(x, skip.shape[2:]), skip], dim=1))
        picture = pixel_shuffle(self.out(torch.cat([x, first], dim=1)), 2)
        return 0.5 + 0.1 * picture[:, 0, : self.size[0], : self.size[1]]
