import itertools
from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.epochs import GROUP, LEAST_SAVING
from workbench.knobs.knob import Card, Knob, Phase, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import Pipeline, moved_ahead

_REORDERING = ("shuffle", "repeat")
SMALL_BYTES = 4096  # for elements of about this size, calling a map costs as much as its work


def late_batch(stages: Pipeline) -> tuple[int, int] | None:
    """Return where the batch stands, and the first of the maps that can follow it."""
    at = next((at for at, stage in enumerate(stages) if stage.kind == "batch" and stage.site), 0)
    first = None
    for earlier in range(at - 1, 0, -1):
        stage = stages[earlier]
        if stage.takes_batches and stage.site:
            first = earlier
        elif stage.kind not in _REORDERING or not stage.site:
            break
    return None if first is None else (at, first)


def batched_first(stages: Pipeline) -> Pipeline:
    """Move the batch ahead of those maps. A shuffle or repeat of examples goes along."""
    if not (places := late_batch(stages)):
        return stages
    batch, first = places
    for at in range(first, batch + 1):
        if stages[at].kind != "map":
            stages, first = moved_ahead(stages, at, first), first + 1
    return stages


def check(job: JobFacts) -> None:
    if job.kind == "images":
        raise Obstacle("For this job, use augment_on='batches'.")
    needs.tf_data(job)
    if late_batch(job.train.stages):
        return
    stages = [stage for stage in job.train.stages if stage.kind not in _REORDERING]
    for stage, following in itertools.pairwise(stages):
        if stage.branch and following.kind == "batch":
            raise needs.untaken_branch(
                stage.branch, "a whole batch would get the same random values"
            )
        if (stage.kind, following.kind) == ("map", "batch"):
            if stage.random:
                raise Obstacle("The map is random: a whole batch would get the same random values.")
            raise Obstacle("The map fails on batches, or gives other results on them.")
    raise Obstacle("No map comes directly before a batch().")


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_own_order(batched_first)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if not (places := late_batch(outline.train)):
        return
    stage = outline.train[places[1]]
    in_calls = SMALL_BYTES / (SMALL_BYTES + (stage.element_bytes or SMALL_BYTES))
    others = sum(each.kind == "map" for each in outline.train[: places[1]])
    saving = 0.9 * found.input_cost * in_calls / (1 + 2 * others)
    if saving >= LEAST_SAVING:
        reason = (
            f"The map at {stage.site} runs for each example; this knob runs it once for each "
            "batch, with the same results."
        )
        yield Proposal({"vectorize_map": True}, saving, reason, (found.input_bound,), ("cache",))


KNOB = Knob(
    "vectorize_map",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Moves batch() before the maps found to give the same results on batches. Random maps "
            "stay, or a whole batch would share one draw."
        ),
        helps="Examples are small, such as rows of text, so calling the map costs the most.",
        backfires="On large images the work is the same, and less of it runs in parallel.",
    ),
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.EDITS_STAGES,
    phase=Phase.LAST,
    position=4,
)
