"""Why a knob does not apply to the user's script, or would change what the script means."""

import ast
import itertools
import re
from typing import Any

from workbench.edit import Unplaceable, records, splitting
from workbench.edit.parsed import callee
from workbench.edit.patch import Patches
from workbench.edit.stages import NOT_TF_DATA, same
from workbench.errors import format_bytes
from workbench.knobs import own_caches
from workbench.outline.captured import Captured, CapturedPipeline
from workbench.outline.outline import Outline

MEMORY_SHARE = 0.5  # of what is free; a comparison may hold the cache in two workers
_NEED_TF_DATA = (
    "prefetch", "num_parallel_calls", "data_defaults", "data_threads", "data_fusion",
    "deterministic",
)  # fmt: skip
_SOURCES = {
    "arrays": "The data is in arrays, and no tf.data pipeline.",
    "sequence": "The data comes from a Sequence, and no tf.data pipeline.",
    "generator": "The data comes from a Python generator, and no tf.data pipeline.",
}
_STEPPING = ("fit", "evaluate", "predict")
_STEP_COUNTS = ("steps", "steps_per_epoch", "validation_steps")
_BATCH_HOOK = re.compile(r"on_(train_|test_)?batch_(begin|end)")


def check_applies(name: str, captured: Captured, patches: Patches) -> None:
    """Raises Unplaceable, with no site where the job simply has not the shape for the knob."""
    train, step, model = captured.train, captured.step, captured.model
    source = train.stages[0]
    kinds = [stage.kind for stage in (*train.stages, *captured.validation.stages)]
    if name in _NEED_TF_DATA and source.kind in NOT_TF_DATA:
        raise Unplaceable(_SOURCES[source.kind], None)
    if name == "num_parallel_calls":
        _check_maps(captured)
    if (
        name == "prefetch"
        and source.kind == "loader"
        and "map" not in kinds
        and "prefetch" not in kinds
    ):
        raise Unplaceable(f"{source.name} prefetches already.", None)
    if name == "deterministic" and "zip" in kinds:
        raise Unplaceable("Out of order, the branches of the zip would no longer match.", None)
    if name == "tfrecords":
        _check_records(captured)
    if name == "cache" and not own_caches.caches_in(train.stages, captured.validation.stages):
        _check_cacheable(captured)
    if name in ("batch_size", "multiple_of_8"):
        _check_batch_size(captured)
    if name in ("learning_rate", "lr_finder"):
        for each in captured.callbacks:
            if each.name == "LearningRateScheduler":
                raise Unplaceable("This callback sets the rate. Change its schedule.", each.site)
    if name == "xla" and model.without_xla:
        raise Unplaceable(f"XLA cannot compile the layer {model.without_xla!r}.", None)
    if name == "steps_per_execution":
        if step:
            raise Unplaceable("It is an argument for fit, and this loop is hand-written.", None)
        _check_batch_callbacks(captured, patches)
        _check_other_step_counts(captured, patches)


def check_meaning(captured: Captured, before: Outline, after: Outline) -> None:
    """Refuses values that would change which examples an epoch holds."""
    if after.endless and any(each.when == "fit" for each in after.statements):
        raise Unplaceable("Features are computed in one pass, so the data cannot repeat.", None)
    steps: Any = after.compile.get("steps_per_execution", 1)
    if captured.fit and steps != before.compile.get("steps_per_execution", 1):
        for name in ("steps_per_epoch", "validation_steps"):
            given = captured.fit.arguments.get(name)
            pipeline = captured.train if name == "steps_per_epoch" else captured.validation
            if isinstance(given, int) and given % steps and given != pipeline.batches:
                advice = (
                    f"With steps_per_execution={steps}, Keras would run past {name}={given}. "
                    f"Choose a number that divides {given}."
                )
                raise Unplaceable(advice, captured.fit.site)


def cached_pipelines(captured: Captured, outline: Outline) -> tuple[Any, Any]:
    """The training and validation stages with a cache, wherever one would fill."""
    given = captured.fit.arguments if captured.fit else {}
    found = []
    for pipeline, stages, limit in (
        (captured.train, outline.train, "steps_per_epoch"),
        (captured.validation, outline.validation, "validation_steps"),
    ):
        cached = own_caches.with_cache(stages, training=limit == "steps_per_epoch")
        endless = given.get(limit) and cached != stages and _cached_bytes(pipeline, cached) is None
        partial = (
            limit == "validation_steps" and given.get(limit, pipeline.batches) != pipeline.batches
        )
        found.append(stages if endless or (partial and stages[0].kind != "sequence") else cached)
    return found[0], found[1]


def _check_maps(captured: Captured) -> None:
    maps = [x for x in (*captured.train.stages, *captured.validation.stages) if x.kind == "map"]
    if not maps:
        raise Unplaceable("The pipeline has no map of yours to run in parallel.", None)
    shared = [x.shared_state for x in maps if not x.arguments.get("num_parallel_calls")]
    if len(shared) == len(maps) and all(shared) and shared[0]:
        site, what = shared[0]
        raise Unplaceable(f"Parallel calls would share {what}.", site or maps[0].site)


def _check_cacheable(captured: Captured) -> None:
    train, source = captured.train, captured.train.stages[0]
    plain = Outline(None, train.stages, captured.validation.stages)  # type: ignore[arg-type]
    cached = cached_pipelines(captured, plain)
    if cached == (plain.train, plain.validation):
        randoms = [s for s in train.stages if s.random and s.kind not in ("shuffle", "list_files")]
        random = randoms[0] if randoms else None
        if random is None:
            raise Unplaceable("Nothing is decoded or computed here that a cache could keep.", None)
        if random.split:
            raise splitting.advice_for(random)
        if source.kind in NOT_TF_DATA:
            advice = (
                "These batches may differ from epoch to epoch, so they cannot be kept. Put "
                "@functools.cache on a function that reads one example, ahead of any augmentation."
            )
        else:
            advice = (
                "A cache would freeze what is random here. Split it into a map that decodes and "
                "one that augments, and a cache can go between them."
            )
        raise Unplaceable(advice, random.site)


def check_storable(captured: Captured, outline: Outline, on_disk: bool) -> None:
    source = captured.train.stages[0]
    if on_disk and source.kind == "sequence":
        raise Unplaceable("A Sequence can be cached only in memory, with cache=True.", source.site)
    free = captured.free_disk if on_disk else captured.free_memory
    sizes = map(
        _cached_bytes, (captured.train, captured.validation), (outline.train, outline.validation)
    )
    size = sum(each for each in sizes if each)
    if free and size > MEMORY_SHARE * free:
        advice = (
            f"A cache would hold {format_bytes(size)}, and {format_bytes(free)} of "
            f"{'disk' if on_disk else 'memory'} is free. Cache smaller examples"
        )
        fits_disk = not on_disk and size < MEMORY_SHARE * (captured.free_disk or 0)
        raise Unplaceable(advice + (', or use cache="disk".' if fits_disk else "."), source.site)
    count, each = _cached(captured.train, outline.train)
    behind = itertools.dropwhile(lambda stage: stage.role != "cache", outline.train)
    for shuffle in (stage for stage in behind if stage.kind == "shuffle"):
        buffer = shuffle.arguments.get("buffer_size")
        held = min(buffer, count or buffer) * each if each and isinstance(buffer, int) else 0
        if captured.free_memory and held > MEMORY_SHARE * captured.free_memory:
            advice = (
                f"Behind a cache, this shuffle would hold {format_bytes(held)} of prepared "
                "examples in memory. Shuffle the list of files once, and give it a smaller buffer."
            )
            raise Unplaceable(advice, shuffle.site or source.site)


def _cached_bytes(pipeline: CapturedPipeline, stages: Any) -> int | None:
    count, size = _cached(pipeline, stages)
    return count * size if count and size else None


def _cached(pipeline: CapturedPipeline, stages: Any) -> tuple[int | None, int | None]:
    """How many elements a new cache would hold, and the bytes of each."""
    at = next((at for at, stage in enumerate(stages) if stage.role == "cache"), None)
    if at is None:
        return None, None
    facts = [
        x for s, x in zip(pipeline.stages, pipeline.facts, strict=True) if same(s, stages[at - 1])
    ]
    last = (facts or pipeline.facts[:1])[-1]
    count = None
    for stage, fact in zip(
        pipeline.stages[: pipeline.facts.index(last) + 1], pipeline.facts, strict=False
    ):
        count = fact.count or (None if stage.kind in ("interleave", "flat_map") else count)
    split = stages[at - 1].split
    return count, split.element_bytes if split else last.element_bytes


def _check_batch_size(captured: Captured) -> None:
    source = captured.train.stages[0]
    if captured.model.stateful:
        raise Unplaceable("A stateful layer is built for one batch size.", None)
    stated = any("batch_size" in stage.arguments for stage in captured.train.stages)
    if not stated and not (source.kind == "arrays" and captured.fit):
        site = source.site or (captured.step.loop if captured.step else None)
        raise Unplaceable("The batches are made by your own code. Change their size there.", site)


def _check_batch_callbacks(captured: Captured, patches: Patches) -> None:
    """Later calls of fit share the compiled model, so their callbacks count too."""
    advice = "This acts on each batch, and would be called only once for several."
    for each in captured.callbacks:
        if each.each_batch:
            site = each.site or (captured.fit.site if captured.fit else None)
            raise Unplaceable(advice.replace("This", each.name), site)
    if sum(ast.unparse(x.func).endswith(".fit") for p in patches for x in p.source.calls) < 2:
        return
    for patch in patches:
        for node in patch.source.nodes:
            name = getattr(node, "name", None) or getattr(node, "arg", None)
            if isinstance(node, ast.FunctionDef | ast.keyword) and _BATCH_HOOK.fullmatch(
                name or ""
            ):
                raise Unplaceable(advice, patch.source.site(node))


def _check_other_step_counts(captured: Captured, patches: Patches) -> None:
    """Keras rounds a number of steps up to whole calls, also in a later fit or evaluate."""
    own = captured.fit.site if captured.fit else None
    for source, call in ((p.source, x) for p in patches for x in p.source.calls):
        is_own = own and own.file == source.file and source.call_at(own, "fit") is call
        for given in call.keywords if callee(call) in _STEPPING and not is_own else ():
            if given.arg in _STEP_COUNTS and callee(given.value) != "len":
                advice = f"With several steps in a call, Keras would run past {given.arg} here."
                raise Unplaceable(advice, source.site(call))


def _check_records(captured: Captured) -> None:
    source = captured.train.stages[0]
    if any("TFRecord" in stage.kind for stage in captured.train.stages):
        raise Unplaceable("The data is in TFRecords already.", None)
    if source.kind == "arrays":
        raise Unplaceable("The data is in memory, and no files are read.", None)
    facts = captured.train.facts[0]
    if source.kind == "from_tensor_slices" and facts.file_bytes is None:
        raise Unplaceable("The pipeline does not begin with a list of files on this machine.", None)
    # A shuffle ahead of the map will hold the files' bytes, and no longer their names.
    shuffles = [s for s in records.ahead_of_reading(captured.train) if s.kind == "shuffle"]
    held = sum(min(s.arguments.get("buffer_size", 0), facts.count or 0) for s in shuffles)
    if source.kind == "list_files" and source.random and facts.count:
        held += facts.count
    size = held * facts.file_bytes if facts.file_bytes else 0
    if captured.free_memory and size > MEMORY_SHARE * captured.free_memory:
        advice = (
            f"Records are read in order, so the shuffle would hold {format_bytes(size)} of files. "
            "Shuffle the list of files once, and give the dataset's shuffle a smaller buffer."
        )
        raise Unplaceable(advice, (shuffles or [source])[0].site)
