"""Mistakes and costs in the user's code, each with its line."""

from collections.abc import Iterator

from workbench.errors import format_bytes
from workbench.outline.captured import Captured, CapturedPipeline, Model
from workbench.outline.outline import Site

CodeWarning = tuple[Site | None, str]


def find(captured: Captured, has_gpu: bool) -> tuple[tuple[Site, str], ...]:
    """Those about correctness come first. A part that was made unseen has no site to give."""
    found = [
        *pipeline_findings(captured.train, captured.free_memory),
        *pipeline_findings(captured.validation, captured.free_memory, training=False),
        *model_findings(captured.model, has_gpu),
    ]
    for stack in captured.step.syncs if captured.step else ():
        text = (
            ".numpy() or float() in each step makes Python wait for its end. Keep the tensors, "
            "or use a keras.metrics.Mean, and read the value once an epoch."
        )
        found.append((stack[0], text))
    return tuple(dict.fromkeys((site, text) for site, text in found if site))


def pipeline_findings(
    pipeline: CapturedPipeline, free_memory: int | None, training: bool = True
) -> Iterator[CodeWarning]:
    for at, (stage, facts) in enumerate(zip(pipeline.stages, pipeline.facts, strict=True)):
        if stage.kind == "cache" and not stage.name:
            if training:
                yield from _frozen(pipeline, at)
            size = facts.total_bytes
            if size and free_memory and size > free_memory and not stage.arguments.get("filename"):
                text = (
                    f"This cache would hold {format_bytes(size)}, and {format_bytes(free_memory)} "
                    "of memory is free. Give it a file name, or cache smaller examples."
                )
                yield stage.site, text
        if facts.drawn_once:
            text = (
                f"This random value is drawn once, when {stage.kind} traces the function, so every "
                "example gets the same one. Use tf.random."
            )
            yield facts.drawn_once, text
    for stage, facts in zip(pipeline.stages, pipeline.facts, strict=True):
        if facts.python and stage.kind not in ("sequence", "generator", "loader"):
            text = (
                f"This {stage.kind} runs Python for each element, which holds the interpreter's "
                "lock and so gains little from threads, unlike TensorFlow's own operations."
            )
            yield stage.site, text


def model_findings(model: Model, has_gpu: bool) -> Iterator[CodeWarning]:
    for call, arguments in model.without_cudnn:
        where = "" if has_gpu else " on a GPU"
        yield call.site, f"With {arguments}, this layer cannot use cuDNN's fast kernel{where}."
    if model.frozen_base:
        share = 1 - model.trainable_parameters / model.parameters
        text = f"This base is frozen, as are {share:.0%} of the weights, yet it runs in each step."
        if not model.augmentation:
            text += " If nothing in it is random, its features need computing only once."
        yield model.frozen_base.site, text


def _frozen(pipeline: CapturedPipeline, at: int) -> Iterator[CodeWarning]:
    site, stages = pipeline.stages[at].site, pipeline.stages
    ahead = list(zip(stages[:at], pipeline.facts, strict=False))
    for stage, facts in ahead:
        if facts.varies == "values":
            what = stage.name if stage.name.isidentifier() else f"the {stage.kind}"
            text = (
                f"This cache freezes the random results of {what}: every epoch gets the first "
                "epoch's augmentation. Move the cache ahead of it."
            )
            yield site, text
            break
    shuffled = any(facts.varies == "order" for _, facts in ahead)
    if shuffled and not any(stage.kind == "shuffle" for stage in stages[at:]):
        text = (
            "This cache freezes the shuffled order: every epoch gets the same batches, in the "
            "same order. Shuffle after the cache."
        )
        yield site, text
