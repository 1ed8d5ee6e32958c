from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.calls import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import EAGER_SWITCHES, Outline, Statement


def check(job: JobFacts) -> None:
    needs.script(job)
    if not job.runs_functions_eagerly:
        raise Obstacle("The script does not turn run_functions_eagerly on.")
    if not any(map(job.calls_of, EAGER_SWITCHES)):
        raise Obstacle("A library turns run_functions_eagerly on. Turn it off after its import.")


def apply(outline: Outline, value: bool) -> Outline:
    for function in () if value else EAGER_SWITCHES:
        outline = outline.with_statement(Statement("process", f"{function}(True)"), wanted=False)
    return outline


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if found.config.get("eager_functions"):
        reason = (
            "run_functions_eagerly is on, so Python starts every operation of a step; turning it "
            "off runs the step as a graph."
        )
        yield Proposal({"eager_functions": False}, found.step_cost, reason, (found.pipeline_bound,))


KNOB = Knob(
    "eager_functions",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "On if your script calls run_functions_eagerly. Off removes that call, or names the "
            "line that needs it."
        ),
        helps="It was left on after debugging.",
        backfires="Python side effects in a step then run only during tracing.",
    ),
    read=lambda outline: outline.job.runs_functions_eagerly,
    check=check,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, _: (
                k["eager_functions"] and (k["xla"] is True or k["steps_per_execution"] > 1)
            ),
            "eager_functions makes no graph, so xla and steps_per_execution need it off.",
        ),
    ),
    remedies="overhead-bound",
    traits=Trait.ON_THE_MODEL | Trait.ROUNDS,
    position=4,
)
