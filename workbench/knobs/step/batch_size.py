import math
from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Conflict, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.step import GROUP
from workbench.knobs.step.multiple_of_8 import effective_batch_size
from workbench.knobs.values import Integer
from workbench.outline.outline import Outline

USUAL, LARGEST_BATCH = 32, 2**24


def apply(outline: Outline, value: int) -> Outline:
    return outline.with_batch_size(value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if not (size := outline.batch_size) or found.steps == 1:  # one batch holds it all
        return
    larger = max(32, 2 ** math.ceil(math.log2(size * 2)))
    factor, reason = larger / size, ""
    if found.overhead >= 0.15 or outline.job.hardware.gpu:
        reason = (
            f"Each step has a fixed cost, which only {size} examples share now; a larger batch "
            "spreads it over more."
        )
    saving = max(found.overhead, 0.1) * (1 - 1 / factor)
    # A step on more examples takes no less time.
    yield Proposal({"batch_size": larger}, saving, reason, (factor,))


KNOB = Knob(
    "batch_size",
    GROUP,
    Integer(1),
    USUAL,
    Card(
        does="Sets the number of examples in each step.",
        helps="Small steps leave the device idle. Published: 1.5x from 64 to 256.",
        backfires="It takes memory, and fewer updates per epoch can slow learning.",
        changes_learning=True,
    ),
    read=lambda outline: outline.batch_size or USUAL,
    check=needs.adjustable_batch,
    apply=apply,
    conflicts=(
        Conflict(
            lambda k, _: k["batch_size"] and k["batch_size"] > LARGEST_BATCH,
            f"batch_size has a limit of {LARGEST_BATCH:,}.",
        ),
    ),
    propose=propose,
    traits=Trait.SETS_THE_RATE | Trait.ON_THE_MODEL,
    effective=lambda config, _: effective_batch_size(config),
    position=2,
)
