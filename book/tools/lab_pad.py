"""The lab "the two-time pad": read a spectrogram that was sent under a used one-time pad."""

import numpy as np

Arrays = dict[str, np.ndarray]
FORMAT = "qpkg.lab.pad 1"
SCORES = "pad_right", "rms_error"
MIN_RIGHT, MAX_ERROR = 0.99, 0.04
AXES = np.array(["Z", "X"] * 128)  # along which the server measures each shot


def chance_of_one(picture: np.ndarray, pad: np.ndarray, axis: str) -> np.ndarray:
    """For X^a Z^b RY(πx)|0⟩, where ``pad`` stacks a and b. X negates ⟨Z⟩, and Z negates ⟨X⟩."""
    bit, wave = (pad[0], np.cos) if axis == "Z" else (pad[1], np.sin)
    return np.asarray((1 - np.where(bit, -1, 1) * wave(np.pi * picture)) / 2)


def challenge(target: np.ndarray, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
    """Return what a student is given, and the answers."""
    pad = rng.integers(2, size=(2, *target.shape), dtype=np.int8)
    # A pixel near 0, 0.5 or 1 would hide one bit of its pad.
    known = rng.uniform(0.1, 0.4, target.shape) + rng.choice([0, 0.5], target.shape)
    given = {"axes": AXES, "known": known.astype(np.float32)}
    for name, picture in ("known_bits", known), ("target_bits", target):
        chances = {axis: chance_of_one(picture, pad, axis) for axis in "ZX"}
        given[name] = np.array([rng.random(target.shape) < chances[axis] for axis in AXES], np.int8)
    return given, {"pad": pad, "target": target}


def grade(answer: Arrays, truth: Arrays) -> dict[str, object]:
    """Give a mark for the pad and a mark for the recovered spectrogram."""
    right = error = np.nan
    if "pad" in answer:
        right = float(np.mean(answer["pad"] == truth["pad"]))
    if "target" in answer:
        error = float(np.sqrt(np.mean((answer["target"] - truth["target"]) ** 2)))
    marks = int(right >= MIN_RIGHT) + int(error <= MAX_ERROR)
    return {"marks": marks, "pad_right": right, "rms_error": error}
