from collections.abc import Iterator
from typing import Any

from workbench.knobs import requirements as needs
from workbench.knobs.input import GROUP
from workbench.knobs.knob import Card, Knob
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import Count
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import AUTOTUNE, Pipeline, Stage, has_stage, inserted


def read(outline: Outline) -> Any:
    if [stage.kind for stage in outline.train] in (["loader"], ["loader", "cache"]):
        return AUTOTUNE
    sizes = [s.arguments.get("buffer_size") for s in outline.train if s.kind == "prefetch"]
    return sizes[-1] if sizes and sizes[-1] else False


def check(job: JobFacts) -> None:
    needs.tf_data(job)
    stages = (*job.train.stages, *job.validation.stages)
    only_loads = has_stage(stages[:1], "loader") and not has_stage(stages, "map", "prefetch")
    if job.kind == "script" and only_loads:
        raise Obstacle(f"{stages[0].name} prefetches already.")


def apply(outline: Outline, value: Any) -> Outline:
    def prefetched(stages: Pipeline) -> Pipeline:
        if not value:
            return tuple(stage for stage in stages if stage.kind != "prefetch")
        if stages[-1].kind == "prefetch":
            return (*stages[:-1], stages[-1].with_arguments(buffer_size=value))
        return inserted(stages, Stage("prefetch", {"buffer_size": value}, role="prefetch"))

    return outline.with_pipelines(prefetched)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    hidden = min(found.input_cost, found.step_cost)
    shares_cores = not (outline.job.hardware.gpu or found.on_storage)
    yield Proposal(
        {"prefetch": True},
        hidden * (0.6 if shares_cores else 1.0),
        "The model waits while each batch is prepared; prefetching prepares the next batch while "
        "the current one trains.",
        (found.input_bound, found.pipeline_bound),
        depends_on=("cache",),
    )


KNOB = Knob(
    "prefetch",
    GROUP,
    Count(),
    False,
    Card(
        does="Prepares the next batches while this one trains.",
        helps="The step waits for input, and a core or the accelerator is idle meanwhile.",
        backfires="On a busy CPU both compete for the same cores. Each batch takes memory.",
    ),
    read=read,
    check=check,
    caution=needs.one_core,
    apply=apply,
    propose=propose,
    position=2,
)
