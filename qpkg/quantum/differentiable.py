"""Quanvolve tensors with gradients: by the Numba kernels on a CPU, and in torch anywhere else."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from qpkg.quantum import patches, teams
from qpkg.quantum.engine import Engine, not_finite
from qpkg.quantum.patches import Window
from qpkg.quantum.scheduling import PRODUCT, Schedule

# The most partial sums held at once: a processor's cache, or a small share of a GPU's memory.
HELD_ON_CPU, HELD_ON_GPU = 2**22, 2**27
KEPT = 128  # values a patch that are kept for the backward pass; more are recomputed instead


def contract(images: Tensor, coefficients: Tensor, window: Window) -> Tensor:
    """Map (N, C, H, W) to (N, outputs, down, across) by coefficients of shape (outputs, 3ⁿ)."""
    table = _like(images, coefficients)
    width = table.numel() // 3 ** (window.n_pixels // 2)
    out = _in_parts(_sum_terms, _pixels(images, window), table, width)
    return _as_images(out, images, window, 1.0)


def run(engine: Engine, images: Tensor, window: Window, weights: Tensor) -> Tensor:
    """Map (N, C, H, W) to (N, outputs, down, across), for flat weights."""
    # The transforms of torch.func cannot see into the kernels.
    transformed = torch._C._are_functorch_transforms_active()
    if transformed or not images.is_cpu or images.dtype != torch.float32:
        return in_torch(engine, images, window, weights)
    weights = weights.cpu()
    if engine.plain:
        images, window = window.padded(images), window.bare()
    else:
        pixels, grid = _pixels(images, window), window.grid(images.shape)
        features = [f.float() for f in engine.features(pixels.unbind(), weights.double(), torch)]
        images = torch.stack([f.view(len(images), *grid) for f in features], dim=1)
        window = patches.points(len(features))
    return _Kernels.apply(images, engine.factors(weights, torch), engine, window)


def in_torch(engine: Engine, images: Tensor, window: Window, weights: Tensor) -> Tensor:
    """Do the same with torch's own operations, in the precision of the images."""
    pixels = _pixels(images, window)
    features = engine.features(pixels.unbind(), _like(images, weights), torch)
    rows = torch.stack(features) if features else pixels[:0]
    if not rows.isfinite().all():
        raise not_finite()
    out = _from_features(engine, rows, engine.factors(weights.cpu(), torch))
    return _as_images(out, images, window, engine.limit)


class _Kernels(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, images: Tensor, factors: Tensor, engine: Engine, window: Window
    ) -> Tensor:
        ctx.save_for_backward(images, factors)
        ctx.engine, ctx.window = engine, window
        arrays = images.detach().numpy(), window, factors.detach().double().numpy()
        out, ctx.kept = engine.forward(*arrays, team=teams.beside_torch())
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (images, factors), engine, needed = ctx.saved_tensors, ctx.engine, ctx.needs_input_grad
        if torch.is_grad_enabled():  # the gradient will be differentiated in its turn
            inputs = [t.view_as(t) for t in (images, factors)]
            rows = _pixels(inputs[0], ctx.window)
            rows = rows[list(engine.pixels)] if engine.plain else rows
            out = _from_features(engine, rows, inputs[1])
            out = _as_images(out, images, ctx.window, engine.limit)
            wanted = [t for t in inputs if t.requires_grad]
            each = iter(torch.autograd.grad(out, wanted, d_out, create_graph=True))
            return tuple(next(each) if need else None for need in needed)
        arrays = images.detach().numpy(), ctx.window, ctx.kept, d_out.numpy()
        found = engine.backward(*arrays, to_images=needed[0], team=teams.beside_torch())
        d_images, d_factors = map(torch.from_numpy, found)
        return d_images if needed[0] else None, d_factors if needed[1] else None, None, None


def _pixels(images: Tensor, window: Window) -> Tensor:
    return window.view(images).permute(3, 4, 5, 0, 1, 2).flatten(3).flatten(0, 2)


def _as_images(rows: Tensor, images: Tensor, window: Window, limit: float) -> Tensor:
    out = rows.view(len(rows), len(images), *window.grid(images.shape)).transpose(0, 1).contiguous()
    out.detach().clamp_(-limit, limit)  # trim rounding, and leave the gradient whole
    return out


def _in_parts(
    function: Callable[[Tensor, Tensor], Tensor], rows: Tensor, numbers: Tensor, width: int
) -> Tensor:
    """Apply a function that holds ``width`` values for each column of ``rows``."""
    parts = rows.split(max(1, (HELD_ON_CPU if rows.is_cpu else HELD_ON_GPU) // width), dim=1)
    tracked = torch.is_grad_enabled() and (rows.requires_grad or numbers.requires_grad)
    if tracked and width > KEPT and not torch._C._are_functorch_transforms_active():
        function = partial(checkpoint, function, use_reentrant=False)
    with torch.autocast(rows.device.type, enabled=False):
        return torch.cat([function(part, numbers) for part in parts], dim=1)


def _from_features(engine: Engine, rows: Tensor, factors: Tensor) -> Tensor:
    # What depends on the weights alone is tiny, so a GPU would only add the cost of launching it.
    factors = torch.cat([factors.double(), torch.ones(1)])
    scales = factors.new_tensor(engine.sizes) * factors[engine.places.tolist()]
    simulate = partial(_simulate, engine.schedule, engine.n_outputs)
    if engine.terms is None:
        return _in_parts(simulate, rows, scales, 1 + engine.cost // 4)
    table = simulate(torch.from_numpy(engine.terms.probes), scales)
    table = _like(rows, table @ torch.from_numpy(engine.terms.from_probes))
    rows = rows * rows.new_tensor(engine.terms.exact_rates)[:, None]
    return _in_parts(_sum_terms, rows, table, table.numel() // 3 ** (len(rows) // 2))


def _like(model: Tensor, value: Tensor) -> Tensor:
    # In two steps: a device without float64 cannot convert the gradient on its way back.
    return value.to(model.dtype).to(model.device)


def _simulate(schedule: Schedule, n_outputs: int, rows: Tensor, scales: Tensor) -> Tensor:
    """Follow the state-vector kernel. A matrix [[a, -b*], [b, a*]] is held as (a, b)."""
    values = torch.view_as_complex(rows.new_tensor(schedule.values))[:, None]
    matrices: list[tuple[Tensor, Tensor]] = []

    def compose(nodes: slice, halves: Tensor) -> None:
        for (kind, i, j), half in zip(schedule.nodes[nodes].tolist(), halves[nodes], strict=True):
            if kind == PRODUCT:
                (a, b), (c, d) = matrices[i], matrices[j]
                matrices.append((a * c - b.conj() * d, b * c + a.conj() * d))
            else:
                half = half * rows[i] if i >= 0 else half
                cos, sin = half.cos() + 0j, half.sin() + 0j
                matrices.append((cos - 1j * sin if kind == 2 else cos, (-1j, 1, 0)[kind] * sin))

    halves = scales * (torch.pi / 2)
    compose(slice(schedule.n_steady), halves)  # in float64, on the CPU
    matrices[:] = [(_like(values, a), _like(values, b)) for a, b in matrices]
    compose(slice(schedule.n_steady, None), halves := _like(rows, halves))
    pairs, entries = (
        torch.from_numpy(table.T.astype(int)).to(rows.device)
        for table in (schedule.pairs, schedule.entries)
    )
    zero = rows.new_zeros(rows.shape[1]) + 0 * (rows.sum(dim=0) + halves.sum())  # has a gradient
    out = [zero] * n_outputs
    for n_slots, first_gate, last_gate, first_read, last_read in schedule.cones.tolist():
        state = values.new_zeros(n_slots, rows.shape[1])
        state[0] = 1
        for node, start, stop, _ in schedule.gates[first_gate:last_gate].tolist():
            (a, b), slots = matrices[node], pairs[:, start:stop]
            low, high = state[slots]
            turned = torch.cat([a * low - b.conj() * high, b * low + a.conj() * high])
            state = state.index_put((slots.flatten(),), turned)
        for output, start, stop, _ in schedule.reads[first_read:last_read].tolist():
            kets, bras = state[entries[:, start:stop]]
            out[output] = out[output] + (bras.conj() * values[start:stop] * kets).real.sum(dim=0)
    return torch.stack(out)


def _sum_terms(pixels: Tensor, coefficients: Tensor) -> Tensor:
    angles = torch.pi * pixels
    factors = torch.stack([torch.ones_like(angles), angles.sin(), angles.cos()], dim=1).unbind()
    split = (len(factors) + 1) // 2
    left, right = (_products(half, pixels) for half in (factors[:split], factors[split:]))
    table = coefficients.reshape(-1, len(right))
    return ((table @ right).unflatten(0, (-1, len(left))) * left).sum(dim=1)


def _products(factors: tuple[Tensor, ...], pixels: Tensor) -> Tensor:
    product = factors[0] if factors else torch.ones_like(pixels[:1])
    for factor in factors[1:]:
        product = (product[:, None] * factor).flatten(0, 1)
    return product
