"""How well a variant's outputs match the labels, and the original's."""

import math
from pathlib import Path
from typing import Any

import numpy as np

Z = 1.959964


def wilson(right: int, count: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of a share."""
    middle, whole = right + Z**2 / 2, count + Z**2
    half = Z * math.sqrt(right * (count - right) / count + Z**2 / 4)
    return max(0.0, (middle - half) / whole), min(1.0, (middle + half) / whole)


def judged(
    outputs: np.ndarray, original: np.ndarray, folder: Path, with_accuracy: bool
) -> dict[str, Any]:
    """Score a variant's outputs, and return the scores as fields of `Variant`."""
    found: dict[str, Any] = {"largest_difference": float(np.abs(outputs - original).max())}
    if not (folder / "classes.npz").exists():
        return found
    with np.load(folder / "classes.npz") as saved:
        classes, threshold = saved["classes"], float(saved["threshold"])
    ours, theirs = (
        scores[:, 0] > threshold if scores.shape[1] == 1 else scores.argmax(axis=1)
        for scores in (outputs, original)
    )
    found["agreement"] = float(np.mean(ours == theirs))
    found["one_class"] = len(ours) > 1 and len(set(ours)) == 1
    if len(classes) and with_accuracy:
        right = int(np.sum(ours == classes))
        found["accuracy"] = right / len(ours)
        found["accuracy_low"], found["accuracy_high"] = wilson(right, len(ours))
    return found
