from collections.abc import Iterator
from dataclasses import replace

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Config, Knob, Purpose, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.step import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def round_up_to_8(size: int) -> int:
    return -(-size // 8) * 8


def effective_batch_size(config: Config) -> int:
    size = config["batch_size"]
    return round_up_to_8(size) if config.get("multiple_of_8") else size


def apply(outline: Outline, value: bool) -> Outline:
    if outline.batch_size and outline.batch_size % 8:
        outline = outline.with_batch_size(round_up_to_8(outline.batch_size))
    return replace(outline, padded_outputs=True)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    size = outline.batch_size
    if not (outline.job.hardware.gpu and "amp" in found.knobs_on and size):
        return
    reason = (
        f"Tensor Cores work on multiples of 8, and the batch is {size}; this knob rounds it up."
        if size % 8
        else ""
    )
    yield Proposal({"multiple_of_8": True}, 0.15 * found.compute, reason, (found.pipeline_bound,))


KNOB = Knob(
    "multiple_of_8",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Rounds the batch, and a built-in model's output layer, up to a multiple of 8. Names "
            "other misaligned layers."
        ),
        helps="With amp: Tensor Cores work on tiles of 8.",
        backfires="Elsewhere the padding is only extra work.",
        hardware="A GPU with Tensor Cores.",
        changes_learning=True,
    ),
    check=needs.adjustable_batch,
    caution=needs.no_tensor_cores,
    apply=apply,
    propose=propose,
    traits=Trait.ON_THE_MODEL | Trait.SWAPS_KERNELS | Trait.RESHAPES,
    held={Purpose.SCALING: False},
    position=3,
)
