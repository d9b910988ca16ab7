import os
import subprocess
import sys

import pytest
import torch

from qpkg.models.audiovisual import WordRecogniser, resnet18
from qpkg.privacy.catalogue import protector


def test_the_trunk_is_resnet_18():
    # ResNet-18's 11,689,512 parameters, less its first layer and its classifier of 1,000 classes.
    expected = 11_689_512 - (3 * 64 * 49 + 128) - (512 * 1000 + 1000)
    assert sum(p.numel() for p in resnet18(2, 64, stride=2).parameters()) == expected


@pytest.mark.parametrize("name", ["original", "dct", "quanv"])
@pytest.mark.parametrize("streams", [["audio"], ["video"], ["audio", "video"]])
def test_every_cell_of_table_1_has_a_gradient_for_each_weight(streams, name):
    torch.manual_seed(0)
    shapes = {"audio": (1, 40, 28), "video": (7, 16, 16)}
    clips = {stream: torch.rand(2, *shapes[stream]) for stream in streams}
    protectors = {stream: protector(name, x) for stream, x in clips.items()}
    model = WordRecogniser(protectors, shapes, 5, frames=7, width=4)
    logits = model(*clips.values())
    logits.sum().backward()
    assert logits.shape == (2, 5)
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


def test_no_width_crashes_on_a_processor_with_only_avx2():
    code = """if True:
        import torch
        from qpkg.models.audiovisual import VideoFrontEnd
        for width in range(1, 9):
            for size in 11, 16, 22:
                VideoFrontEnd(4, width, stride=1)(torch.rand(2, 29, 4, size, size)).sum().backward()
    """
    held = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "OMP_NUM_THREADS": "1"}
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | held).returncode == 0
