from collections.abc import Iterator

from workbench.errors import format_bytes
from workbench.knobs import requirements as needs
from workbench.knobs.epochs import GROUP, LEAST_SAVING, start_share
from workbench.knobs.knob import Card, Knob, Phase, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import Pipeline, Stage, moved_ahead

SMALLER = 2  # the elements must be this many times smaller where the shuffle goes


def late_shuffle(stages: Pipeline) -> tuple[int, int] | None:
    """Return where a shuffle stands, and the map that it should stand ahead of.

    A map gives one element for each that it takes, so a shuffle draws the same order on its
    either side.
    """
    for at, stage in enumerate(stages):
        if stage.kind != "shuffle" or not stage.site or not stage.element_bytes:
            continue
        first = at
        while first > 1 and _can_cross(stages[first - 1]):
            first -= 1
        sizes = [(stages[n - 1].element_bytes, n) for n in range(first, at)]
        small = [n for size, n in sizes if size and SMALLER * size <= stage.element_bytes]
        if small:
            return at, small[0]
    return None


def _can_cross(stage: Stage) -> bool:
    """Tell whether a shuffle may pass it. Maps in lockstep must see their examples in one order."""
    return stage.kind == "map" and bool(stage.site) and not stage.in_lockstep


def shuffled_first(stages: Pipeline) -> Pipeline:
    places = late_shuffle(stages)
    return moved_ahead(stages, *places) if places else stages


def check(job: JobFacts) -> None:
    if job.kind == "images":
        raise Obstacle("This job shuffles files or records already.")
    needs.tf_data(job)
    if not late_shuffle(job.train.stages):
        if paired := next((stage for stage in job.train.stages if stage.in_lockstep), None):
            advice = (
                "This map draws the same random numbers as another map, so both must keep the "
                "same order."
            )
            raise Obstacle(advice, paired.site)
        raise Obstacle("No shuffle follows a map that makes the examples larger.")


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_own_order(shuffled_first)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if not (places := late_shuffle(outline.train)):
        return
    shuffle = outline.train[places[0]]
    # The same work is done, but beside the steps and no longer ahead of them.
    saving = 0.8 * min(start_share(found), max(found.step_cost, 0.2))
    if saving >= LEAST_SAVING and shuffle.element_bytes:
        reason = (
            f"Each epoch waits for the shuffle at {shuffle.site} to fill with prepared examples "
            f"of {format_bytes(shuffle.element_bytes)} each; this knob shuffles before they are "
            "prepared."
        )
        yield Proposal({"shuffle_first": True}, saving, reason, depends_on=("cache",))


KNOB = Knob(
    "shuffle_first",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Moves a shuffle ahead of the maps that decode, so that it holds paths or records.",
        helps="Each epoch starts by filling a large buffer with decoded examples.",
        backfires="The decoding is still done. A shuffle after a cache is not moved.",
    ),
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.REORDERS | Trait.EDITS_STAGES,
    phase=Phase.LAST,
    position=3,
)
