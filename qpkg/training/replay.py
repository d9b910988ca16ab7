"""Replay a small network's passes as one CUDA graph: a GPU waits longer for them to be launched."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from qpkg.training.recipe import Recipe

WARM_UP_PASSES = 2  # cuDNN and cuBLAS set themselves up on first use, which cannot be recorded
Gradients = Callable[[Tensor, Tensor], Tensor]  # fills every ``grad``, and returns the loss


def can_replay(model: nn.Module) -> bool:
    """Say whether the last layer promises to launch the same work for any input of one shape."""
    return isinstance(model, nn.Sequential) and getattr(model[-1], "replayable", False)


def replayed(model: nn.Sequential, recipe: Recipe) -> Gradients:
    """Run the first layers as usual, since a circuit checks its input, and replay the last."""
    first, last = model[:-1], model[-1]
    halved = recipe.halves(torch.device("cuda"))
    precision = partial(torch.autocast, "cuda", torch.bfloat16, halved, cache_enabled=False)
    recordings: dict[torch.Size, Gradients] = {}

    def loss_of(features: Tensor, targets: Tensor) -> Tensor:
        with precision():
            return recipe.loss(last(features), targets)

    def gradients(inputs: Tensor, targets: Tensor) -> Tensor:
        with precision():
            features = first(inputs)
        if features.shape not in recordings:
            recordings[features.shape] = _record(loss_of, last, features, targets)
        return recordings[features.shape](features, targets)

    return gradients


def _record(loss_of: Gradients, part: nn.Module, features: Tensor, targets: Tensor) -> Gradients:
    # A graph always reads and writes the same memory.
    x, y = features.detach().clone().requires_grad_(features.requires_grad), targets.clone()
    weights = [p for p in part.parameters() if p.requires_grad]

    def passes() -> tuple[Tensor, tuple[Tensor, ...]]:
        loss = loss_of(x, y)
        slopes = torch.autograd.grad(loss, weights + [x] * x.requires_grad)
        # A fused optimiser needs each gradient laid out as its weights are.
        pairs = zip([*weights, x], slopes, strict=False)
        return loss.detach(), tuple(torch.empty_like(p).copy_(slope) for p, slope in pairs)

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    statistics = [buffer.clone() for buffer in part.buffers()]
    stream.wait_stream(torch.cuda.current_stream())
    # Rehearsing must leave no trace, or a resumed run would differ from an unbroken one.
    with torch.random.fork_rng([x.device]):
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_PASSES):
                passes()
        with torch.cuda.graph(graph, stream=stream):
            loss, slopes = passes()
    for buffer, before in zip(part.buffers(), statistics, strict=True):
        buffer.copy_(before)

    def replay(features: Tensor, targets: Tensor) -> Tensor:
        x.detach().copy_(features.detach())
        y.copy_(targets)
        graph.replay()
        for p, slope in zip(weights, slopes, strict=False):
            p.grad = slope
        if x.requires_grad:
            features.backward(slopes[-1])
        return loss

    return replay
