"""Where a keyword spotter looks, and whether such a map can be believed."""

import numpy as np
import torch
from torch import Tensor, nn

from qpkg.data.examples import Arrays
from qpkg.training.loop import accuracy


def class_activation_maps(model: nn.Module, layer: nn.Module, inputs: np.ndarray) -> np.ndarray:
    """Grad-CAM of the most probable class at ``layer``, as in Yang's released code.

    Maps inputs (N, C, H, W) to (N, H, W), each divided by its maximum unless it is all zero.
    """
    device, held, maps = next(model.parameters()).device, [], []
    model.eval()
    hook = layer.register_forward_hook(lambda module, args, output: held.append(output))
    # cuDNN's LSTM has no backward pass outside training.
    with hook, torch.backends.cudnn.flags(enabled=False), torch.enable_grad():
        for batch in torch.from_numpy(inputs).split(32):
            top = model(batch.to(device)).softmax(dim=1).amax(dim=1)
            activations: Tensor = held.pop()
            (gradients,) = torch.autograd.grad(top.sum(), activations)
            weights = gradients.mean(dim=(2, 3), keepdim=True)
            coarse = (weights * activations.detach()).sum(dim=1, keepdim=True).relu()
            maps.append(nn.functional.interpolate(coarse, batch.shape[2:], mode="bilinear").cpu())
    heat = torch.cat(maps)[:, 0]
    return (heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-30)).numpy()


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Pearson's r for each pair of images; 0 where either is constant."""
    a, b = (images.reshape(len(images), -1).astype(float) for images in (first, second))
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    scale = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.asarray((a * b).sum(axis=1) / np.maximum(scale, 1e-30))


def deletion_curve(
    model: nn.Module, examples: Arrays, maps: np.ndarray, fractions: np.ndarray
) -> np.ndarray:
    """Return the accuracy after erasing each fraction of every input, hottest cells first.

    An erased cell takes the lower quartile of its band, which stands for the clip's background.
    """
    heat = maps.reshape(len(maps), -1)
    ties = np.random.default_rng(0).random(heat.shape)  # a rectified map is zero in many cells
    ranks = np.lexsort((ties, -heat)).argsort().reshape(len(maps), 1, *maps.shape[1:])
    background = np.quantile(examples.inputs, 0.25, axis=-1, keepdims=True).astype(np.float32)
    erased = (np.where(ranks < f * heat.shape[1], background, examples.inputs) for f in fractions)
    return np.array([accuracy(model, Arrays(inputs, examples.targets)) for inputs in erased])
