from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.knobs import requirements as needs
from workbench.knobs.input import GROUP
from workbench.knobs.knob import Card, Knob, Phase, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import Count
from workbench.outline.code import Code, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import AUTOTUNE, Pipeline, Stage


def read(outline: Outline) -> Any:
    maps = _maps((*outline.train, *outline.validation))
    if not maps and outline.train[0].kind == "loader":
        return AUTOTUNE
    maps = [stage for stage in maps if not stage.shared_state] or maps
    calls = [stage.arguments.get("num_parallel_calls") for stage in maps]
    return calls[0] if calls and all(calls) else False


def check(job: JobFacts) -> None:
    if job.kind == "images":
        return
    needs.tf_data(job)
    if not (maps := _maps((*job.train.stages, *job.validation.stages))):
        raise Obstacle("The pipeline has no map of yours to run in parallel.")
    shared = [x.shared_state for x in maps if not x.arguments.get("num_parallel_calls")]
    if len(shared) == len(maps) and all(shared) and shared[0]:
        site, what = shared[0]
        raise Obstacle(f"Parallel calls would share {what}.", site or maps[0].site)


def _maps(stages: Pipeline) -> list[Stage]:
    return [stage for stage in stages if stage.kind == "map"]


def apply(outline: Outline, value: Any) -> Outline:
    def parallel(stage: Stage) -> Stage:
        if stage.role in ("evict shards", "evict files") or (stage.shared_state and value):
            return stage
        return stage.with_arguments(num_parallel_calls=value or None)

    def threaded(source: Stage) -> Stage:
        """Size the pool of a reader that has its own."""
        if "threads" not in source.settings:
            return source
        threads = Code(outline.job.cores) if value == AUTOTUNE else value
        return replace(source, settings={**source.settings, "threads": threads})

    return outline.with_each("map", parallel).with_each("source", threaded)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    cores = outline.job.hardware.cores
    share, reason = 0.05, ""
    if found.on_storage:
        share, reason = (
            0.8,
            "Each read waits for the one before it; this knob reads several at once.",
        )
    elif cores > 1:
        # Python code holds the interpreter lock, so its calls mostly take turns anyway.
        share = (1 - 1 / cores) * (1 - 0.8 * found.stages("python"))
        reason = (
            "Examples are prepared one at a time; this knob prepares several at once, on more "
            "cores."
        )
    alone, cost = {"num_parallel_calls": True}, found.input_cost
    yield Proposal(alone, share * cost, reason, (found.input_bound,), ("cache",))
    together = max(0.6, min(1.0, share + 0.1))
    yield Proposal({"prefetch": True, **alone}, together * cost, depends_on=("cache",))


KNOB = Knob(
    "num_parallel_calls",
    GROUP,
    Count(),
    False,
    Card(
        does="Reads, decodes and transforms several images at once.",
        helps="Decoding or slow storage limits the job, and there are cores to spare.",
        backfires=(
            "Threads can cost more than tiny tasks do. Maps that share a seed, as for an image "
            "and its mask, stay serial."
        ),
        hardware="More than one core.",
    ),
    read=read,
    check=check,
    caution=needs.one_core,
    apply=apply,
    propose=propose,
    traits=Trait.EDITS_STAGES,
    phase=Phase.LAST,
    position=3,
)
