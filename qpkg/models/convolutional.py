"""Convolutional keyword spotters. Each maps (N, channels, bands, frames) to logits.

Each first layer strides down to a fixed number of bands, so that every front end hands the rest of
the network a grid of one size.
"""

import math

import torch
from torch import Tensor, nn


class Convolution(nn.Conv2d):
    """The classical twin of a 2×2 quanvolution: four channels in [-1, 1] from each patch."""

    def __init__(self) -> None:
        super().__init__(1, 4, kernel_size=2, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(2 * x - 1).tanh()


def _normalised(convolution: nn.Conv2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]


def _classifier(width: int, n_words: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, n_words)]


def _channels_last(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def ds_cnn(channels: int, bands: int, n_words: int, *, width: int = 64) -> nn.Module:
    """The small DS-CNN of Zhang et al. 2017: a convolution, then four separable ones."""
    step = max(1, bands // 10)
    first = nn.Conv2d(channels, width, (2 * step, 4 * step), (step, 2 * step), step, bias=False)
    layers = [nn.BatchNorm2d(channels, affine=False), *_normalised(first)]
    for _ in range(4):
        layers += _normalised(nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False))
        layers += _normalised(nn.Conv2d(width, width, 1, bias=False))
    return _channels_last(*layers, *_classifier(width, n_words))


class ResidualPair(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in "12")
        self.before, self.between = (nn.BatchNorm2d(width, affine=False) for _ in "12")

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.between(self.first(self.before(x)).relu())).relu()


def res8(channels: int, bands: int, n_words: int, *, width: int = 19) -> nn.Module:
    """The narrow res8 of Tang and Lin 2018: a convolution, pooling, and three residual pairs."""
    return _channels_last(
        nn.BatchNorm2d(channels, affine=False),
        nn.Conv2d(channels, width, 3, padding=1, bias=False),
        nn.ReLU(inplace=True),
        nn.AvgPool2d(max(1, bands // 10)),
        *(ResidualPair(width) for _ in range(3)),
        nn.BatchNorm2d(width, affine=False),
        *_classifier(width, n_words),
    )


class BroadcastBlock(nn.Module):
    """Convolve along frequency, then along time on the mean over bands, and broadcast that back."""

    def __init__(self, n_in: int, width: int, bands: int, stride: int, dilation: int) -> None:
        super().__init__()
        self.residual = n_in == width
        widen = [] if self.residual else _normalised(nn.Conv2d(n_in, width, 1, bias=False))
        across = nn.Conv2d(width, width, (3, 1), (stride, 1), (1, 0), groups=width, bias=False)
        self.spectral = nn.Sequential(*widen, across)
        self.sub_bands = nn.BatchNorm1d(width * math.gcd(bands, 5))
        self.temporal = nn.Sequential(
            nn.Conv1d(width, width, 3, 1, dilation, dilation, groups=width, bias=False),
            nn.BatchNorm1d(width),
            nn.SiLU(),
            nn.Conv1d(width, width, 1, bias=False),
            nn.Dropout1d(0.1),
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.spectral(x)
        y = self.sub_bands(y.reshape(len(y), self.sub_bands.num_features, -1)).view(y.shape)
        y = y + self.temporal(y.mean(dim=2)).unsqueeze(2)
        return (x + y if self.residual else y).relu()


def bc_resnet(channels: int, bands: int, n_words: int, *, scale: int = 3) -> nn.Module:
    """BC-ResNet-3 of Kim et al. 2021, with strides that take our 60 bands to its 5."""
    step, width = max(1, bands // 15), 16 * scale
    first = nn.Conv2d(channels, width, 2 * step + 1, step, step, bias=False)
    layers = [nn.BatchNorm2d(channels, affine=False), *_normalised(first)]
    bands = -(-bands // step)
    for stage, (blocks, stride) in enumerate([(2, 1), (2, 3), (4, 1), (4, 1)]):
        n_out, bands = (8 + 4 * stage) * scale, -(-bands // stride)
        for block in range(blocks):
            layers.append(BroadcastBlock(width, n_out, bands, 1 if block else stride, 2**stage))
            width = n_out
    layers.append(nn.Conv2d(width, width, (bands, 5), padding=(0, 2), groups=width, bias=False))
    layers += _normalised(nn.Conv2d(width, 32 * scale, 1, bias=False))
    return nn.Sequential(*layers, *_classifier(32 * scale, n_words))
