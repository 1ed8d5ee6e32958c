"""The pixel range that a model expects, and the expression that produces it."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

from workbench.errors import WorkbenchError
from workbench.knobs.values import Number


@dataclass(frozen=True)
class Pixels:
    description: str
    expression: str  # of `image`, a float RGB tensor from 0 to 255


def linear(low: float, high: float) -> Pixels:
    expression = "image" if high - low == 255 else f"image / {255 / (high - low)!r}"
    if low:
        expression += f" {'-' if low < 0 else '+'} {abs(low)!r}"
    return Pixels(f"{low:g} to {high:g}", expression)


UNIT, SIGNED, UNSCALED = linear(0, 1), linear(-1, 1), linear(0, 255)
CAFFE = Pixels("BGR minus the ImageNet mean", "image[..., ::-1] - [103.939, 116.779, 123.68]")
TORCH = Pixels(
    "standardised on ImageNet", "(image / 255.0 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]"
)


def parse_pixels(preprocess: Any) -> Pixels:
    named = {"caffe": CAFFE, "torch": TORCH, "tf": SIGNED}
    with contextlib.suppress(TypeError, ValueError):
        bounds = preprocess
        if isinstance(preprocess, str):
            if preprocess in named:
                return named[preprocess]
            parts = re.split(r"\s*(?:to|\.\.|,|(?<=\d)-)\s*", preprocess.strip("()[] "))
            bounds = [float(part) for part in parts]
        low, high = map(Number(positive=False).accept, bounds)
        if low < high:
            return linear(low, high)
    raise WorkbenchError(
        "preprocess takes the pixel range that the model expects, such as (0, 1), (-1, 1) or "
        f"(0, 255), or else 'caffe' or 'torch'. Received: {preprocess!r}."
    )
