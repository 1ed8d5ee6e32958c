from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.epochs import GROUP, LEAST_SAVING
from workbench.knobs.knob import Card, Knob, Phase, Situation
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline, Pipeline, moved_ahead

_REORDERING = ("shuffle", "repeat")
SMALL_BYTES = 4096  # for elements of about this size, calling a map costs as much as its work


def late_batch(stages: Pipeline) -> tuple[int, int] | None:
    """Where the batch stands, and the first of the maps that can follow it."""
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
    """A shuffle or a repeat goes along, since it must still act on single examples."""
    if not (places := late_batch(stages)):
        return stages
    batch, first = places
    for at in range(first, batch + 1):
        if stages[at].kind != "map":
            stages, first = moved_ahead(stages, at, first), first + 1
    return stages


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
        reason = f"The map at {stage.site} runs for each example, and gives the same on a batch."
        yield Proposal({"vectorize_map": True}, saving, reason, (found.input_bound,), ("cache",))


def unavailable(situation: Situation) -> str | None:
    if situation.epoch:
        return None
    return needs.inside_own_pipeline(situation) or "For this job, use augment_on='batches'."


KNOB = Knob(
    "vectorize_map",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Batches ahead of the maps that were found to give the same results on batches. A "
        "random map stays, since a whole batch would get one draw.",
        helps="Examples are small, such as rows of text, so calling the map costs the most.",
        backfires="On large images the work is the same, and less of it runs in parallel.",
    ),
    unavailable=unavailable,
    apply=apply,
    propose=propose,
    phase=Phase.LAST,
    position=4,
)
