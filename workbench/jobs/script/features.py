"""Whether a script's data lets the features of a frozen base be computed once, and kept."""

from dataclasses import replace

from workbench.errors import format_bytes
from workbench.outline.captured import Captured, CapturedPipeline
from workbench.outline.situation import FrozenBase, ModelWork

# They are held three times over as they are joined and handed to Keras, perhaps in two workers.
MEMORY_SHARE = 1 / 6
AUGMENTED = (
    "The data{where} may differ from epoch to epoch, and so would its features. "
    "frozen_augmentation=True keeps those of one pass."
)
ENDLESS = (
    "Features are computed in one pass, and this data has no known end. Pass fit a dataset or a "
    "Sequence that ends, without repeat() or steps_per_epoch."
)


def model_work(captured: Captured) -> ModelWork:
    """What the model allows, less what the data rules out."""
    work = captured.model.work
    if not captured.fit:
        base = FrozenBase("It replaces a call of fit, and this loop is hand-written.")
        return replace(work, base=base, steady_base=base)
    base, steady = (_with_data(each, captured) for each in (work.base, work.steady_base))
    obstacle = _varies(captured.train, True) or _varies(captured.validation, False)
    if obstacle and not base.obstacle:
        base = FrozenBase(obstacle)
    return replace(work, base=base, steady_base=steady, shuffle=_shuffles(captured.train))


def _with_data(base: FrozenBase, captured: Captured) -> FrozenBase:
    if base.obstacle:
        return base
    pipelines = [each for each in (captured.train, captured.validation) if each.stages]
    if any(each.endless or each.stages[0].kind == "generator" for each in pipelines):
        return FrozenBase(ENDLESS)
    if base.any_shape and any(each.varying_shapes for each in pipelines):
        return FrozenBase("The features would differ in shape from batch to batch.")
    counts = [_examples(each) for each in pipelines]
    if None in counts:
        return FrozenBase(
            "The data does not say how long it is, so its features may not fit in memory. Add "
            "tf.data.experimental.assert_cardinality."
        )
    size = base.feature_bytes * sum(filter(None, counts))
    if captured.free_memory and size > MEMORY_SHARE * captured.free_memory:
        return FrozenBase(
            f"The features would take {format_bytes(size)}, three times over as they are gathered, "
            f"and {format_bytes(captured.free_memory)} of memory is free. Pool the base's output "
            "ahead of any dropout or trainable layer, or use fold_frozen."
        )
    return base


def _examples(pipeline: CapturedPipeline) -> int | None:
    if pipeline.batches and pipeline.batch_size:
        return pipeline.batches * pipeline.batch_size
    return pipeline.examples


def _after_cache(pipeline: CapturedPipeline) -> int:
    """What lies ahead of a cache runs only once as it is."""
    caches = [at for at, x in enumerate(pipeline.stages) if x.kind == "cache" and not x.name]
    return max(caches, default=0)


def _varies(pipeline: CapturedPipeline, training: bool) -> str | None:
    """Why one pass does not stand for them all. A sample is as good as any to validate on."""
    start, reordered = _after_cache(pipeline), False
    for stage, facts in zip(pipeline.stages[start:], pipeline.facts[start:], strict=True):
        size, examples = stage.arguments.get("batch_size"), pipeline.examples
        leaves_out = stage.arguments.get("drop_remainder") and not (
            size and examples and examples % size == 0
        )
        picks = training and reordered and (leaves_out or stage.kind in ("take", "skip"))
        if facts.varies not in ("", "order") or picks:
            return AUGMENTED.format(where=f" at {stage.site}" if stage.site else "")
        reordered = reordered or facts.varies == "order"
    return None


def _shuffles(pipeline: CapturedPipeline) -> bool | None:
    """None where `fit` decides, as it does for arrays."""
    if pipeline.stages[0].kind == "arrays":
        return None
    reorders = any(x.varies == "order" for x in pipeline.facts[_after_cache(pipeline) :])
    if pipeline.stages[0].kind == "sequence":
        return True if pipeline.stages[0].random else None
    return reorders
