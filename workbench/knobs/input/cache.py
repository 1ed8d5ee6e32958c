from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.knobs.epochs import refilling_shuffle, start_share
from workbench.knobs.input import GROUP
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.pipelines import SHUFFLE_BUFFER, moves_behind_a_cache, shuffle
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Code, Outline, Pipeline, Stage, Statement

ELEMENTWISE = ("map", "filter", "unbatch", "with_options", "prefetch", "ignore_errors")
FOLDER = "CACHE_FOLDER = tempfile.TemporaryDirectory()  # under TMPDIR, and removed at exit"


def apply(outline: Outline, value: Any) -> Outline:
    train, validation = outline.train, outline.validation
    if not value:
        return outline.with_pipelines(lambda each: tuple(s for s in each if s.kind != "cache"))
    if value == "disk":
        outline = outline.with_statement(Statement("data", FOLDER, imports=("import tempfile",)))
        outline = outline.with_statement(Statement("exit", "CACHE_FOLDER.cleanup()"))
    return replace(
        outline,
        train=cached(train, _file("examples", value)),
        validation=cached(validation, _file("validation", value)),
    )


def _file(name: str, value: Any) -> Code | None:
    return Code(f'f"{{CACHE_FOLDER.name}}/{name}"') if value == "disk" else None


def cached(stages: Pipeline, file: Code | None) -> Pipeline:
    """The cache goes after the last repeatable stage, and shuffling and repeating behind it."""
    if not stages or any(stage.kind == "cache" for stage in stages):
        return tuple(s.with_arguments(filename=file) if s.kind == "cache" else s for s in stages)
    end = repeatable_stages(stages)
    ahead = [stage for stage in stages[:end] if not _moves(stage)]
    behind = [_moved(stage) for stage in stages[:end] if _moves(stage)]
    cache = Stage("cache", role="cache").with_arguments(filename=file)
    if stages[0].random and not any(s.kind == "shuffle" for s in (*behind, *stages[end:])):
        # The source's own order would be frozen. SEED exists only in a generated script.
        again = shuffle(SHUFFLE_BUFFER, "reshuffle")
        behind.insert(0, again if stages[0].role else again.with_arguments(seed=None))
    if any(stage.role == "reshuffle" for stage in behind):
        cache = replace(cache, before="# Ahead of shuffling and augmentation, which stay random.")
    return (*ahead, cache, *behind, *stages[end:])


def repeatable_stages(stages: Pipeline) -> int:
    """How many give the same elements in every epoch, once any shuffle or repeat is moved."""
    end, reordered = 1, False
    for number, stage in enumerate(stages[1:], 2):
        if stage.role:  # the workbench's own, which are known
            if stage.follows("cache"):
                break
            end = number
        elif _moves(stage):
            reordered = True
        elif stage.random or (reordered and stage.kind not in ELEMENTWISE):
            break  # a batch or a take would hold other elements without the shuffle ahead of it
        elif stage.kind not in ("prefetch", "with_options"):
            end = number
    return end


def _moves(stage: Stage) -> bool:
    return moves_behind_a_cache(stage) and stage.role != "shuffle shards"


def _moved(stage: Stage) -> Stage:
    if not stage.role:
        return stage
    if stage.kind == "shuffle":  # of pictures now, which are larger than their names
        return shuffle(SHUFFLE_BUFFER, "reshuffle")
    return replace(stage, role="repeat cached", chained=True)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share = found.stages("read", "decode", "resize")
    # Python code and unnamed operations may come before the cache or after it.
    repeated = share + found.stages("python", "other") / 2
    ends_refill = refilling_shuffle(outline.train) and not refilling_shuffle(
        cached(outline.train, None)
    )
    refill = start_share(found) if ends_refill else 0.0
    reason = "After the first epoch, examples come from memory and are not prepared again."
    if share >= 0.2:
        reason = f"Reading, decoding and resizing take {share:.0%} of the input time, every epoch."
        yield Proposal({"cache": "disk"}, 0.45 * share * found.input_cost)
    elif found.stage_shares and max(repeated, refill) < 0.2:
        reason = ""
    saving = max(0.5, repeated) * found.input_cost + 0.9 * refill
    yield Proposal({"cache": True}, saving, reason, (found.input_bound,))


KNOB = Knob(
    "cache",
    GROUP,
    OneOf((False, True, "disk")),
    False,
    Card(
        does="Keeps the decoded, resized images, ahead of shuffling and augmentation.",
        helps="Decoding limits the job, and you train for more than one epoch.",
        backfires="The first pass gains nothing, and the whole set must fit.",
        hardware="Memory, or disk, for the decoded set.",
    ),
    unavailable=lambda situation: situation.uncacheable,
    apply=apply,
    propose=propose,
    traits=Trait.REORDERS,
    position=4,
)
