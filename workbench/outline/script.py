"""A rendered script: one module, whose sections are also what a worker can keep.

What a worker needs from a generated script
-------------------------------------------
It never imports `workbench`. A worker runs `head` and `setup` once, with `__name__` set to "train".
It runs each other section after `head` on a copy of those globals, perhaps many times. So `data`
and `model` use nothing from each other, and no section starts training as it is run.

setup     Sets up the process, before TensorFlow's runtime starts. In a cluster's server it never
          returns. Defines SEED, and where they apply:
            INPUT_SHAPE, NUM_CLASSES  for images; `your_loss`, if the user gave one
            STRATEGY     the tf.distribute strategy
            CLUSTER      has the `rank` of this worker
            COORDINATOR  under a parameter server; it is joined when training is left
            WAITED       a variable with the seconds that each replica has waited for gradients
data      make_dataset() gives batches, the same for the same seed if the pipeline can. It must
          repeat by itself if it ends in prefetch_to_device. Races may pass it keywords.
model     build_model() gives the model as the user wrote it, and make_model() gives it compiled,
          with the knobs applied. Optional: make_callbacks(), and to_inputs(*batch) where the step
          scales its own input.
training  Is run together with `data` and `model`, for races and inference only. Together they
          define make_validation(), if there is data to validate on.

A script that gives up prints one line, {"error": "..."}, before it exits.
Workers are reused by `worker_key`, so whatever makes a model differ must change that key.
"""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from workbench.common.diffs import unified_diff
from workbench.errors import FailureKind


@dataclass(frozen=True)
class Script:
    """The text that a worker runs, in sections, with what its process needs."""

    head: str  # the docstring and imports
    setup: str
    data: str
    model: str
    training: str
    stamp: str = ""  # of the files behind the text
    environment: tuple[tuple[str, str], ...] = ()  # what the head sets before it imports
    tasks: tuple[str, ...] = ()  # the job of each process, where it runs as a cluster
    cores: tuple[tuple[int, ...], ...] = ()  # of each process, where they are pinned
    may_use_every_gpu: bool = False  # or else its worker sees, and locks, only the first
    synthetic: bool = field(default=False, repr=False)  # train on the first batch, over and over

    # The failures that a second copy, running beside this one, can cause.
    collisions: ClassVar[tuple[FailureKind, ...]] = ("memory",)

    @property
    def text(self) -> str:
        return self.head + self.setup + self.data + self.model + self.training

    @property
    def worker_key(self) -> str:
        """A digest shared by the scripts that one worker can run without a retrace."""
        return digest(self.stamp, repr((self.environment, self.cores)), self.setup, self.model)

    @property
    def key(self) -> str:
        """A digest of all that decides what a worker does."""
        key = digest(self.worker_key, self.data)
        return f"{key}-synthetic" if self.synthetic else key

    @property
    def helper_size(self) -> int:
        """The lines of the functions that edits have put into a user's files."""
        return 0

    def former_key(self, cache: Path, former_cache: Path) -> str:
        """Return the key that version 0.1, which hashed the cache's path, gave this script."""
        return self.with_replaced(str(cache), str(former_cache)).key

    def with_replaced(self, old: str, new: str) -> "Script":
        """Return a copy with a string replaced wherever it counts towards the key."""
        parts = ("stamp", "setup", "data", "model")
        return replace(self, **{part: getattr(self, part).replace(old, new) for part in parts})

    def from_the_start(self) -> "Script":
        """Return the script to ask the pool for, where a worker must have its initial weights."""
        return self

    def same_code(self, other: "Script") -> bool:
        return self.text == other.text

    def section_in_place(self, name: str) -> str:
        """Return one section's text, at the line numbers that it has in the whole."""
        order = ["head", "setup", "data", "model", "training"]
        above = "".join(getattr(self, earlier) for earlier in order[: order.index(name)])
        return "\n" * above.count("\n") + getattr(self, name)

    def on_synthetic_data(self) -> "Script | None":
        """Return the same job on its first batch alone, if its data can be swapped from outside."""
        return replace(self, synthetic=True)

    def diff_from(self, before: "Script") -> str:
        return unified_diff(before.text, self.text, "before", "after", context=2).removesuffix("\n")


def digest(*parts: str) -> str:
    return digest_of_text(repr(parts))


def digest_of_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
