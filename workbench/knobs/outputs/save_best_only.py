from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.outputs import GROUP
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import CallEdit, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.parts import callback_part


def read(outline: Outline) -> bool:
    savers = (each for each in outline.job.callbacks if each.name == "ModelCheckpoint")
    return next((bool(each.arguments.get("save_best_only")) for each in savers), False)


def check(job: JobFacts) -> None:
    saver = needs.callback(job, "ModelCheckpoint")
    if str(saver.arguments.get("monitor", "val_")).startswith("val_") and not job.validation.stages:
        raise Obstacle("This fit does not validate, so no epoch is the best.", saver.site)


def apply(outline: Outline, value: bool) -> Outline:
    call = needs.callback(outline.job, "ModelCheckpoint").call
    return outline.with_call_edits(CallEdit(call, {"save_best_only": value}))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if share := found.avoidable.get(callback_part("ModelCheckpoint")):
        reason = (
            f"Checkpoints take {share:.0%} of the program; this knob saves only after an epoch "
            "that is the best so far."
        )
        yield Proposal({"save_best_only": True}, share / 2, reason)


KNOB = Knob(
    "save_best_only",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Makes ModelCheckpoint save only after the best epoch so far.",
        helps="Saving takes much of an epoch, and few epochs improve on the others.",
        backfires="The file holds the best epoch, not the last, so is unsuited to resuming.",
        changes_learning=True,
    ),
    read=read,
    check=check,
    apply=apply,
    propose=propose,
    remedies="limited by a callback",
    traits=Trait.WHOLE_PROGRAM,
    position=2,
)
