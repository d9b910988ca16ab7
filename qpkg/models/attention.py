"""The recurrent keyword spotters of Yang 2021, after the layers of its released code."""

import torch
from torch import Tensor, nn


class AlongTime(nn.Conv2d):
    """A convolution over five frames of one band."""

    def __init__(self, n_in: int, n_out: int, *, bias: bool = True) -> None:
        super().__init__(n_in, n_out, (1, 5), padding=(0, 2), bias=bias)
        # About twice as fast for so few channels.
        self.to(memory_format=torch.channels_last)


def _layer(n_in: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(AlongTime(n_in, n_out), nn.ReLU(inplace=True), nn.BatchNorm2d(n_out))


class UNetStem(nn.Module):
    """Widths 16, 32, 16 and 1, with a skip from the first to the last; nothing is resampled."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second, self.third = _layer(channels, 16), _layer(16, 32), _layer(32, 16)
        # Their sum is one convolution of the concatenation, without the copy.
        self.from_first, self.from_third = AlongTime(16, 1), AlongTime(16, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.first(x)
        return self.from_first(skip) + self.from_third(self.third(self.second(skip)))


class AttentionRNN(nn.Module):
    """RNN-Att, or RNN-UAtt with ``unet``: (N, channels, bands, frames) to logits."""

    def __init__(self, channels: int, bands: int, n_words: int, *, unet: bool) -> None:
        super().__init__()
        self.normalise = nn.BatchNorm2d(channels)
        self.stem = (
            UNetStem(channels) if unet else nn.Sequential(_layer(channels, 10), AlongTime(10, 1))
        )
        self.rescale = nn.Sequential(nn.ReLU(), nn.BatchNorm2d(1))
        self.lstm = nn.LSTM(bands, 64, num_layers=2, bidirectional=True, batch_first=True)
        self.query = nn.Linear(128, 128)
        self.head = nn.Sequential(
            nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 32), nn.Linear(32, n_words)
        )
        self.apply(_start_as_keras)

    def forward(self, x: Tensor) -> Tensor:
        x = self.rescale(self.stem(self.normalise(x)))
        steps, _ = self.lstm(x.squeeze(1).transpose(1, 2))
        attention = (steps @ self.query(steps[:, -1]).unsqueeze(2)).softmax(dim=1)
        return self.head((attention * steps).sum(dim=1))


@torch.no_grad()
def _start_as_keras(layer: nn.Module) -> None:
    """Initialise a layer as the released code does; from torch's defaults it learns far later."""
    if not isinstance(layer, nn.Conv2d | nn.Linear | nn.LSTM):
        return
    for name, values in layer.named_parameters():
        if name.startswith("weight"):
            draw = nn.init.orthogonal_ if "_hh" in name else nn.init.xavier_uniform_
            values.copy_(draw(torch.empty(values.shape)))
        else:
            values.zero_()
        if name.startswith("bias_ih"):
            values.chunk(4)[1].fill_(1)  # the forget gate starts open
