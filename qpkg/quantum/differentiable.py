"""Evaluate compiled coefficients with torch: for gradients, and on GPUs."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from qpkg.quantum import patches

# The most partial sums held at once: a processor's cache, or a small share of a GPU's memory.
HELD_ON_CPU, HELD_ON_GPU = 2**22, 2**27


def contract(x: Tensor, coefficients: Tensor, k: int, stride: int, *, wrap: bool) -> Tensor:
    """Map (..., H, W) to (..., outputs, down, across) by coefficients of shape (outputs, 3ⁿ)."""
    down, across = patches.grid(x.shape, k, stride)
    patches.check_range(x.detach(), wrap=wrap)
    windows = x.unfold(-2, k, stride).unfold(-2, k, stride)
    pixels = windows.movedim((-2, -1), (0, 1)).reshape(k * k, -1)
    # In two steps: a device without float64 cannot convert the gradient on its way back.
    table = coefficients.to(x.dtype).to(x.device).reshape(-1, 3 ** (k * k // 2))
    parts = pixels.split((HELD_ON_CPU if x.is_cpu else HELD_ON_GPU) // len(table), dim=1)
    # Nine qubits would keep 10 kB a patch for the backward pass: recompute it instead.
    recompute = k > 2 and torch.is_grad_enabled() and (x.requires_grad or table.requires_grad)
    with torch.autocast(x.device.type, enabled=False):
        sums = [
            checkpoint(_sum_terms, part, table, use_reentrant=False)
            if recompute
            else _sum_terms(part, table)
            for part in parts
        ]
    out = torch.cat(sums, dim=1).view(len(coefficients), *x.shape[:-2], down, across)
    out = out.movedim(0, -3).contiguous()
    out.detach().clamp_(-1, 1)  # trim rounding, and leave the gradient whole
    return out


def _sum_terms(pixels: Tensor, table: Tensor) -> Tensor:
    angles = torch.pi * pixels
    factors = torch.stack([torch.ones_like(angles), angles.sin(), angles.cos()], dim=1).unbind()
    split = (len(factors) + 1) // 2
    left, right = (_products(half, pixels) for half in (factors[:split], factors[split:]))
    return ((table @ right).unflatten(0, (-1, len(left))) * left).sum(dim=1)


def _products(factors: tuple[Tensor, ...], pixels: Tensor) -> Tensor:
    product = factors[0] if factors else torch.ones_like(pixels[:1])
    for factor in factors[1:]:
        product = (product[:, None] * factor).flatten(0, 1)
    return product
