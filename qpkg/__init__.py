"""Quanvolution for speech: the helper package of the book *Quantum Privacy for Speech*."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qpkg.data.decoding.audio import load_audio
    from qpkg.data.decoding.video import load_video
    from qpkg.privacy.attacks.inversion import invert
    from qpkg.privacy.metrics.iisr import iisr
    from qpkg.quantum.circuit import Circuit
    from qpkg.quantum.layer import quanvolve
    from qpkg.quantum.module import Quanv2d
    from qpkg.quantum.noise import Noise

__version__ = "0.2.0"
__all__ = ["Circuit", "Noise", "Quanv2d", "iisr", "invert", "load_audio", "load_video", "quanvolve"]

# Loaded on first use, so that `import qpkg` costs nothing.
_HOMES = {
    "Circuit": "qpkg.quantum.circuit",
    "Noise": "qpkg.quantum.noise",
    "Quanv2d": "qpkg.quantum.module",
    "iisr": "qpkg.privacy.metrics.iisr",
    "invert": "qpkg.privacy.attacks.inversion",
    "load_audio": "qpkg.data.decoding.audio",
    "load_video": "qpkg.data.decoding.video",
    "quanvolve": "qpkg.quantum.layer",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qpkg' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
