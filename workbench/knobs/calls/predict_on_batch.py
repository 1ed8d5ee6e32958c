from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.calls import GROUP
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Call, CallEdit, Obstacle
from workbench.outline.job import KERAS_BATCH_SIZE, JobFacts, RepeatedCall
from workbench.outline.outline import Outline
from workbench.outline.parts import SMALL_CALLS

MOST_BATCHES = 4  # of training's, which keeps gradients too and so needs more memory


def small_calls(job: JobFacts) -> list[Call]:
    def is_small(each: RepeatedCall) -> bool:
        given = each.call.arguments
        size = max(given.get("batch_size") or KERAS_BATCH_SIZE, job.train.batch_size or 0)
        most = size if job.model.stateful else MOST_BATCHES * size
        return given.keys() <= {"x", "batch_size", "verbose"} and 0 < (each.rows or 0) <= most

    return [x.call for x in job.repeated_calls if x.call.name == "predict" and is_small(x)]


def check(job: JobFacts) -> None:
    needs.script(job)
    if not small_calls(job):
        raise Obstacle("No loop was seen to call predict on a few rows of arrays.")


def apply(outline: Outline, value: bool) -> Outline:
    dropped = {"batch_size": None, "verbose": None}
    edits = (CallEdit(call, dropped, "predict_on_batch") for call in small_calls(outline.job))
    return outline.with_call_edits(*edits)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if share := found.avoidable.get(SMALL_CALLS["predict"]):
        reason = (
            f"Building a pipeline in each call of predict takes {share:.0%} of the program; "
            "predict_on_batch builds none."
        )
        yield Proposal({"predict_on_batch": True}, share, reason)


KNOB = Knob(
    "predict_on_batch",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Calls predict_on_batch where a loop calls predict on a few rows.",
        helps="Forecasts step by step, agents and GANs: predict builds a pipeline in each call.",
        backfires="Those calls no longer print a progress bar.",
    ),
    check=check,
    apply=apply,
    propose=propose,
    remedies="limited by small calls",
    traits=Trait.WHOLE_PROGRAM | Trait.ROUNDS,
    position=1,
)
