"""Writes knobs.md from the knobs' own cards: python docs/write_knobs.py"""

import itertools
from pathlib import Path

from workbench.knobs.checklist import BUILT_IN
from workbench.knobs.inference import INFERENCE
from workbench.knobs.knob import Trait
from workbench.knobs.of_model import FROZEN, WEIGHTS, WIDTH

HEAD = """\
<!-- Written by write_knobs.py, from the cards in workbench/knobs. -->
# Knobs

≈ marks a knob that may change what the model learns, and ± one that only
[rounds differently](checking.md#rounding). Published gains are from GPUs of 2017-2019,
and not this tool's results: [those are here](figures.md#knobs). A default of `None` leaves the
choice to TensorFlow.

| Preset | What it sets |
|---|---|
| `off` | A graph step, and everything else off, tf.data's own rewrites too |
| `keras_defaults` | What `image_dataset_from_directory` and `fit` do unasked: `num_parallel_calls`, `prefetch`, `data_defaults`, `xla="auto"` |
| `guide` | That, and `cache` |
"""  # noqa: E501
TAIL = """
## What has no knob

- Staged variables and synchronous parameter servers were features of TensorFlow 1 scripts.
  Multi-worker all-reduce replaces them.
- Overlapping communication with the backward pass is what `gradient_pack_mb` does.
- GPU persistence mode is a setting of the machine. `workbench doctor` reports it.
- Fusing batch norm with an addition and a ReLU is left to XLA and cuDNN.
- Folds and trials that each build a model also trace it again, and TensorFlow cannot reuse that.
- `RandomRotation` and `RandomZoom` keep XLA from a whole model. Moving them into the pipeline
  changes the saved model, so the diagnosis advises that, and no knob does it.
- Hardware counters, such as cycles per instruction, need rights that a notebook lacks.
"""


def page():
    text = HEAD
    every = (*BUILT_IN, WIDTH, WEIGHTS, FROZEN, *INFERENCE)
    for group, knobs in itertools.groupby(every, lambda knob: knob.group):
        text += f"\n## {group}\n\n| Knob | What it does | Helps | Backfires |\n|---|---|---|---|\n"
        for knob in knobs:
            card = knob.card
            mark = " ≈" if card.changes_learning else " ±" * (Trait.ROUNDS in knob.traits)
            name = f"`{knob.name}`{mark}<br>{knob.values.describe()}"
            hardware = "" if card.hardware == "Any." else f"Hardware: {card.hardware}"
            does = " ".join(filter(None, [card.does, knob.rules, hardware]))
            text += (
                f"| {name}; default {knob.default!r} | {does} | {card.helps} | {card.backfires} |\n"
            )
    return text + TAIL


if __name__ == "__main__":
    Path(__file__).with_name("knobs.md").write_text(page(), encoding="utf-8")
