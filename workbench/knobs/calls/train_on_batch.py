from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.calls import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import CallEdit, Obstacle
from workbench.outline.job import KERAS_BATCH_SIZE, JobFacts, RepeatedCall
from workbench.outline.outline import Outline
from workbench.outline.parts import SMALL_CALLS

KEPT = {"x", "y", "sample_weight", "class_weight"}
DROPPED = ("batch_size", "epochs", "verbose", "shuffle")


def single_steps(job: JobFacts) -> list[RepeatedCall]:
    def is_one_step(each: RepeatedCall) -> bool:
        given = each.call.arguments
        is_plain = given.keys() <= {*KEPT, *DROPPED} and given.get("epochs", 1) == 1
        return is_plain and 0 < (each.rows or 0) <= (given.get("batch_size") or KERAS_BATCH_SIZE)

    return [each for each in job.repeated_calls if each.call.name == "fit" and is_one_step(each)]


def check(job: JobFacts) -> None:
    needs.script(job)
    if not single_steps(job):
        raise Obstacle(
            "No loop was seen to call fit for one step, without callbacks or validation."
        )
    if job.model.optimizer and job.model.optimizer.arguments.get("use_ema"):
        raise Obstacle("With use_ema, each fit ends by averaging the weights.")


def apply(outline: Outline, value: bool) -> Outline:
    def edit(each: RepeatedCall) -> CallEdit:
        is_its_size = each.call.arguments.get("batch_size") == each.rows
        return CallEdit(
            each.call,
            dict.fromkeys(DROPPED),
            "train_on_batch",
            literals=("epochs",) if is_its_size else ("epochs", "batch_size"),
            result="logs" if outline.job.dialect.batch_logs else "unused",
        )

    return outline.with_call_edits(*map(edit, single_steps(outline.job)))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if share := found.avoidable.get(SMALL_CALLS["fit"]):
        reason = (
            f"Building a pipeline in each call of fit takes {share:.0%} of the program; "
            "train_on_batch builds none."
        )
        yield Proposal({"train_on_batch": True}, share, reason)


KNOB = Knob(
    "train_on_batch",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Calls train_on_batch where a loop calls fit for a single step.",
        helps="Agents and online learning: fit builds a pipeline in each call.",
        backfires=(
            "It takes one step on any number of rows, so beware of exceeding fit's batch size."
        ),
    ),
    check=check,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, _: k["train_on_batch"] and k["array_datasets"],
            "train_on_batch takes arrays, so it needs array_datasets off.",
        ),
    ),
    remedies="limited by small calls",
    traits=Trait.WHOLE_PROGRAM | Trait.REWRITES_LOOP | Trait.ROUNDS,
    position=2,
)
