"""torch's convolutions, with the same weights and results, arranged for small inputs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear, pad

DENSE_PIXELS = 4  # up to here, one matrix costs less than a 3×3 kernel


class Conv2d(nn.Conv2d):
    """Spends nothing on the padding around a map of a few pixels. It has no bias."""

    def forward(self, x: Tensor) -> Tensor:
        down, across = self.stride
        if self.kernel_size == (1, 1):  # torch's stride corrupts memory for few channels on AVX2
            return conv2d(x[..., ::down, ::across], self.weight)
        height, width = x.shape[2:]
        if height * width > DENSE_PIXELS:
            return super().forward(x)
        # Which tap joins each output pixel to each input pixel, as zeros and ones.
        pixels = self._one_hot(height, width)
        taps = self._one_hot(*self.kernel_size)
        joins = conv2d(pixels, taps, None, self.stride, self.padding, self.dilation)
        matrix = torch.einsum("oit,ptq->qopi", self.weight.flatten(2), joins.flatten(2))
        out = linear(x.permute(0, 2, 3, 1).flatten(1), matrix.flatten(2).flatten(0, 1))
        return out.view(len(x), *joins.shape[2:], -1).permute(0, 3, 1, 2)

    def _one_hot(self, height: int, width: int) -> Tensor:
        ones = self.weight.new_ones(height * width)
        return ones.diag().view(-1, 1, height, width)


class OverFrames(nn.Conv3d):
    """Maps (N, T, C, H, W) to (N·T, C', H', W'), taking neighbouring frames as more channels."""

    def forward(self, x: Tensor) -> Tensor:
        frames, span = x.shape[1], self.kernel_size[0]
        padded = pad(x, (0, 0, 0, 0, 0, 0, span // 2, span // 2))
        stacked = torch.cat([padded[:, k : k + frames] for k in range(span)], dim=2).flatten(0, 1)
        stacked = stacked.contiguous(memory_format=torch.channels_last)
        weight = self.weight.transpose(1, 2).flatten(1, 2)
        return conv2d(stacked, weight, None, self.stride[1:], self.padding[1:])


class Mix(nn.Conv2d):
    """A 1×1 convolution without bias, as a product: faster from many channels to a few."""

    def forward(self, x: Tensor) -> Tensor:
        matrices = self.weight.flatten(1).expand(len(x), -1, -1)
        return matrices.bmm(x.flatten(2)).unflatten(2, x.shape[2:])
