from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.reading import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import has_stage


def check(job: JobFacts) -> None:
    needs.tf_data(job)
    stages = (*job.train.stages, *job.validation.stages)
    if has_stage(stages, "zip"):
        raise Obstacle("Out of order, the branches of the zip would no longer match.")
    if job.kind == "script" and (job.train.zips_sources or job.validation.zips_sources):
        advice = (
            "This zips the examples with their labels, which may no longer match if the order "
            "changes."
        )
        raise Obstacle(advice, stages[0].site)
    if paired := next((stage for stage in stages if stage.in_lockstep), None):
        advice = (
            "This map draws the same random numbers as another map, so both must keep the same "
            "order."
        )
        raise Obstacle(advice, paired.site)


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_options({"deterministic": value}, usual=True)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if found.stages("read", "decode", "resize") > 0.2:
        saving = 0.05 * found.input_cost
        yield Proposal({"deterministic": False}, saving, depends_on=("num_parallel_calls",))


KNOB = Knob(
    "deterministic",
    GROUP,
    OneOf(),
    True,
    Card(
        does="Keeps parallel calls in order. Off, an example may overtake a slower one.",
        helps="Turn it off when a few large files or slow reads hold up the rest.",
        backfires="Off, the same seed no longer gives the same batches.",
    ),
    read=lambda outline: outline.data_options.get("deterministic", True),
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.REORDERS,
    position=7,
)
