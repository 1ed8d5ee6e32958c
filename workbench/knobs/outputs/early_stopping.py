from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.outputs import GROUP
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import CallEdit, Code, Obstacle, Opaque
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.parts import PAST_BEST, PATIENCE

STOPPER = f"keras.callbacks.EarlyStopping(patience={PATIENCE}, restore_best_weights=True)"


def check(job: JobFacts) -> None:
    fit = needs.fit_call(job)
    if any(each.name == "EarlyStopping" for each in job.callbacks):
        raise Obstacle("This fit stops early already.")
    if not job.validation.stages or fit.arguments.get("validation_freq", 1) != 1:
        raise Obstacle("This fit does not validate after each epoch.")
    if fit.arguments.get("epochs", 1) <= PATIENCE + 1:
        raise Obstacle("This fit has too few epochs to stop early.")


def apply(outline: Outline, value: bool) -> Outline:
    assert outline.job.fit
    given, others = outline.job.fit.arguments.get("callbacks"), ""
    if given is not None:
        is_one = isinstance(given, Opaque) and given.name not in ("list", "tuple")
        others = "{callbacks}, " if is_one else "{*callbacks}, "
    callbacks = Code(f"[{others}{STOPPER}]")
    return outline.with_call_edits(CallEdit(outline.job.fit, {"callbacks": callbacks}))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if share := found.avoidable.get(PAST_BEST):
        reason = (
            f"{share:.0%} of the program runs after validation has not improved for {PATIENCE} "
            "epochs; this knob stops training there."
        )
        yield Proposal({"early_stopping": True}, share, reason)


KNOB = Knob(
    "early_stopping",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            f"Stops once the validation loss has not fallen for {PATIENCE} epochs, and restores "
            "the best weights."
        ),
        helps="The model is at its best long before the last epoch.",
        backfires="The loss might have fallen later, as after a lower rate.",
        changes_learning=True,
    ),
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.WHOLE_PROGRAM | Trait.STOPS_EARLY,
    position=3,
)
