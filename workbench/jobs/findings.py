"""Mistakes and costs in the user's code, each with its line."""

from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.outline.code import Obstacle, Site
from workbench.outline.job import JobFacts, ModelFacts
from workbench.outline.stages import Pipeline, has_stage

CodeWarning = tuple[Site | None, str]


def findings(job: JobFacts) -> list[tuple[Site, str]]:
    """Return them, those about correctness first. A part that was made unseen has none."""
    found = [
        *_in_pipeline(job, job.train.stages, training=True),
        *_in_pipeline(job, job.validation.stages, training=False),
        *_in_model(job.model, bool(job.hardware.gpu)),
    ]
    for stack in job.step.syncs if job.step else ():
        text = (
            ".numpy() or float() in each step makes Python wait for the step to finish. Keep the "
            "tensors, or use a keras.metrics.Mean, and read the value once an epoch."
        )
        found.append((stack[0], text))
    return list(dict.fromkeys((site, text) for site, text in found if site))


def check_own_caches(job: JobFacts, stages: Pipeline) -> None:
    """Refuse a cache of the user's own that would not fit in memory."""
    for stage in stages:
        if stage.kind == "cache" and not (stage.name or stage.arguments.get("filename")):
            fix = "Give it a file name, or cache smaller examples."
            needs.room(job, "This cache", stage.total_bytes, fix, stage.site, copies=1)


def _in_pipeline(job: JobFacts, stages: Pipeline, training: bool) -> Iterator[CodeWarning]:
    try:
        check_own_caches(job, stages)
    except Obstacle as obstacle:
        yield obstacle.site, obstacle.advice
    for at, stage in enumerate(stages):
        if training and stage.kind == "cache" and not stage.name:
            yield from _frozen(stages, at)
        if stage.drawn_once:
            text = (
                f"This random value is drawn once, when {stage.kind} traces the function, so every "
                "example gets the same one. Use tf.random."
            )
            yield stage.drawn_once, text
    for stage in stages:
        if stage.runs_python and stage.kind not in ("sequence", "generator", "loader"):
            text = (
                f"This {stage.kind} runs Python for each element, which holds Python's GIL and so "
                "gains little from threads, unlike TensorFlow's own operations."
            )
            yield stage.site, text


def _in_model(model: ModelFacts, has_gpu: bool) -> Iterator[CodeWarning]:
    given = model.optimizer.arguments if model.optimizer else {}
    if (
        model.optimizer
        and not model.takes_lr
        and given.get("lr") not in (None, model.learning_rate)
    ):
        text = (
            f"This optimizer ignores lr=, and trains at {model.learning_rate}. Write "
            "learning_rate= instead."
        )
        yield model.optimizer.site, text
    for call, arguments in model.without_cudnn:
        where = "" if has_gpu else " on a GPU"
        yield call.site, f"With {arguments}, this layer cannot use cuDNN's fast kernel{where}."
    if model.frozen_layer:
        share = model.frozen_share
        text = f"This base is frozen, as are {share:.0%} of the weights, yet it runs in each step."
        if not model.augments:
            text += " If nothing in it is random, its features need computing only once."
        yield model.frozen_layer.site, text


def _frozen(stages: Pipeline, at: int) -> Iterator[CodeWarning]:
    site, ahead = stages[at].site, stages[:at]
    for stage in ahead:
        if stage.varies == "values":
            what = stage.name if stage.name.isidentifier() else f"the {stage.kind}"
            text = (
                f"This cache freezes the random results of {what}: every epoch gets the first "
                "epoch's augmentation. Move the cache ahead of it."
            )
            yield site, text
            break
    shuffled = any(stage.varies == "order" for stage in ahead)
    if shuffled and not has_stage(stages[at:], "shuffle"):
        text = (
            "This cache freezes the shuffled order: every epoch gets the same batches, in the "
            "same order. Shuffle after the cache."
        )
        yield site, text
