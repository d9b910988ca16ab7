"""Random distortions of spectrograms, applied in training only."""

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample


class Augment(nn.Module):
    """Shift and stretch each (channels, bands, frames) example, then mask a stripe on each axis.

    Sizes are fractions of an axis, so that spectrograms and their features are treated alike.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        stretch, warp, shift = (2 * torch.rand(3, len(x), device=x.device) - 1).unbind()
        zero = torch.zeros_like(shift)
        rows = [1 + 0.15 * stretch, zero, 0.2 * shift, zero, 1 + 0.06 * warp, 0.06 * warp]
        matrices = torch.stack(rows, 1).view(-1, 2, 3)
        with torch.autocast(x.device.type, enabled=False):  # bfloat16 would misplace frames
            grid = affine_grid(matrices, list(x.shape), align_corners=False)
        # The nearest value: interpolation would smooth away noise that the test data still has.
        x = grid_sample(x, grid.to(x.dtype), "nearest", "border", align_corners=False)
        masked = _stripe(x, x.shape[2])[:, None, :, None] | _stripe(x, x.shape[3])[:, None, None]
        return torch.where(masked, x.mean(dim=(2, 3), keepdim=True), x)


def _stripe(x: Tensor, size: int) -> Tensor:
    centre, width = torch.rand(2, len(x), 1, device=x.device)
    return (torch.linspace(0, 1, size, device=x.device) - centre).abs() < 0.06 * width
