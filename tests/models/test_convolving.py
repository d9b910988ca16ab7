import pytest
import torch
from torch import nn

from qpkg.models.convolving import Conv2d, Mix, OverFrames


def assert_same_with_gradients(ours, theirs, *leaves):
    torch.testing.assert_close(ours, theirs)
    probe = torch.randn_like(theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, probe) for y in (ours, theirs)))


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (2, 2), (4, 1), (3, 3)])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [1, 3])
def test_a_small_map_gets_torchs_convolution(size, stride, shape):
    layer = Conv2d(3, 5, size, stride, size // 2, bias=False).double()
    x = torch.randn(2, 3, *shape, dtype=torch.float64, requires_grad=True)
    assert_same_with_gradients(layer(x), nn.Conv2d.forward(layer, x), x, layer.weight)


@pytest.mark.parametrize("frames", [1, 6])
@pytest.mark.parametrize("stride", [1, 2])
def test_stacked_frames_get_torchs_3d_convolution(stride, frames):
    layer = OverFrames(3, 4, (5, 7, 7), (1, stride, stride), (2, 3, 3), bias=False).double()
    x = torch.randn(2, frames, 3, 9, 8, dtype=torch.float64, requires_grad=True)
    theirs = nn.Conv3d.forward(layer, x.transpose(1, 2)).transpose(1, 2).flatten(0, 1)
    assert_same_with_gradients(layer(x), theirs, x, layer.weight)


def test_mixing_is_a_1x1_convolution():
    layer = Mix(7, 2, 1, bias=False).double()
    x = torch.randn(3, 7, 4, 5, dtype=torch.float64, requires_grad=True)
    assert_same_with_gradients(layer(x), nn.Conv2d.forward(layer, x), x, layer.weight)
