from collections.abc import Iterator

from workbench.knobs.knob import Card, Knob, Purpose, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.step import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_compile(run_eagerly=not value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    reason = "Python starts every operation of an eager step; this knob runs the step as one graph."
    yield Proposal({"tf_function": True}, found.step_cost, reason, (found.pipeline_bound,))


KNOB = Knob(
    "tf_function",
    GROUP,
    OneOf(),
    True,
    Card(
        does="Runs the step as a graph, not one operation at a time from Python.",
        helps="Always, and most with many small operations. Published: up to 10x.",
        backfires="Tracing takes seconds, and Python side effects run only then.",
    ),
    read=lambda outline: not outline.compile["run_eagerly"],
    apply=apply,
    propose=propose,
    traits=Trait.ON_THE_MODEL,
    held={Purpose.SCALING: True},
    position=4,
)
