import math
from collections.abc import Iterator
from dataclasses import replace

from workbench.knobs.epochs import GROUP, LEAST_SAVING, epoch_seconds
from workbench.knobs.knob import Card, Knob, Phase, Situation
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import Integer
from workbench.outline.outline import Outline, Stage
from workbench.outline.parts import VALIDATION

# About what a step costs whatever its size, with and without a return to Python.
CALL_SECONDS, LOOPED_SECONDS = 0.002, 0.0005
LONG_STEP_SECONDS = 0.05  # a step that grows no longer than this needs little memory
MOST_GROWTH = 32
FEWEST_STEPS = 3


def apply(outline: Outline, value: int) -> Outline:
    stages = outline.validation
    if not stages:
        return outline
    if stages[0].kind == "arrays":
        return replace(outline, fit={**outline.fit, "validation_batch_size": value})
    # Keras ignores that argument for a dataset.
    if stages[-1].kind == "rebatch":
        stages = (*stages[:-1], stages[-1].with_arguments(batch_size=value))
    else:
        stages = (*stages, Stage("rebatch", {"batch_size": value}, at_use=True))
    return replace(outline, validation=stages)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    epoch, seconds = outline.situation.epoch, epoch_seconds(found)
    if not (epoch and epoch.validation_steps and epoch.validation_size and seconds):
        return
    steps, share = epoch.validation_steps, found.epoch_shares.get(VALIDATION, 0.0)
    if found.config.get("validation_batch_size") or steps < FEWEST_STEPS or not share:
        return
    step_seconds = share * seconds / steps
    growth = min(max(LONG_STEP_SECONDS / step_seconds, 2), MOST_GROWTH, 2 * steps - 1)
    growth = 2 ** int(math.log2(growth))
    looped = found.config.get("steps_per_execution", 1) > 1
    fixed = min(0.8, (LOOPED_SECONDS if looped else CALL_SECONDS) / step_seconds + found.overhead)
    saving = share * fixed * (1 - 1 / growth)
    if saving >= LEAST_SAVING:
        reason = f"Validation takes {share:.0%} of each epoch, in {steps:,} short steps."
        size = growth * epoch.validation_size
        yield Proposal({"validation_batch_size": size}, saving, reason, (1 / (1 - share),))


def unavailable(situation: Situation) -> str | None:
    return None if situation.epoch else "It changes the call of fit in a script: pass script=."


KNOB = Knob(
    "validation_batch_size",
    GROUP,
    Integer(0),
    0,
    Card(
        does="Validates in batches of this size. 0 leaves them as written.",
        helps="Validation takes many short steps. It keeps no gradients, so more fits in memory.",
        backfires="A large model gains nothing. It is refused where a loss or a metric may depend "
        "on the size of the batch.",
    ),
    unavailable=unavailable,
    apply=apply,
    propose=propose,
    phase=Phase.LAST,
    position=2,
)
