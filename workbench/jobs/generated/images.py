"""A model trained on images, which the workbench's own pipeline reads."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.data.copies import as_presized, as_shards
from workbench.data.image_set import ImageSet
from workbench.errors import WorkbenchError
from workbench.generate.job import JobParts, JobSource
from workbench.generate.pixels import UNIT, UNSCALED
from workbench.generate.render import JobSpec
from workbench.generate.saved_model import SavedModel
from workbench.jobs.context import JobContext
from workbench.jobs.generated.inspecting import Inspector, model_facts
from workbench.jobs.generated.job import (
    GeneratedJob,
    JobState,
    usual_image_size,
    with_room,
)
from workbench.jobs.generated.outlines import as_written
from workbench.jobs.image_source import ImageSource
from workbench.knobs.knob import Config
from workbench.knobs.step.multiple_of_8 import effective_batch_size
from workbench.outline.hardware import Hardware
from workbench.outline.job import ModelFacts
from workbench.outline.outline import Outline

CLASS_INDEX_LOSS = "keras.losses.SparseCategoricalCrossentropy(from_logits=True)"


class ImageJob(GeneratedJob):
    data: ImageSource
    validation_fix = "Add images, so that some can be held out."

    def __init__(
        self, source: JobSource, data: ImageSource, preset: str | None, hardware: Hardware
    ) -> None:
        super().__init__(source, preset, hardware)
        self.data = data

    def config(self, knobs: Config) -> dict[str, Any]:
        spec = self.state.spec
        return super().config({"augment": "none", **knobs} if spec and spec.model.flips else knobs)

    def spare_knobs(self, knobs: Config, advised: Config | None) -> Config:
        if advised is None and not self.config(knobs)["cache"]:
            advised = {"cache": True}  # it fills quickly, since only a subset is measured
        return super().spare_knobs(knobs, advised)

    def accuracy_guesses(self) -> list[str]:
        job, images, spec = self.state.job, self.state.images, self.state.spec
        if not (images and spec and isinstance(job.model, SavedModel)):
            return []
        no_range = not job.pixels and not spec.model.rescales
        guessed = {"class_names=": images.class_names_guessed, "preprocess=": no_range}
        return [argument for argument in guessed if guessed[argument]]

    def describe(self) -> tuple[str, list[str]]:
        state = self.state
        details = []
        if state.images and state.spec and state.spec.input_shape:
            height, width, _ = state.spec.input_shape
            classes = len(state.images.class_names)
            details = [
                f"{state.images.total_train:,} training images in {classes} classes",
                f"{height} x {width}",
                f"pixels {state.spec.pixels.description}",
            ]
        return f"{state.job.model.name} on {self.data.name}", details

    def _inspect(self, job: JobParts, context: JobContext) -> JobState:
        images = self.data.images(context.preparing)
        spec = _spec_for(job, images, as_written(job), self._inspector, context)
        return JobState(job, images, with_room(spec, context))

    def _ready(
        self, spec: JobSpec, config: Config, outline: Outline, context: JobContext
    ) -> JobSpec:
        images, storage = self.state.images, outline.storage
        assert images and spec.input_shape
        height, width, _ = (size for size in spec.input_shape if size)
        _check_batch(images, config)
        if storage.resized:
            images = as_presized(images, height, width, context.preparing)
        if storage.sharded:
            return replace(spec, train=as_shards(images, storage.shard_mb, context.preparing))
        return replace(spec, train=images.train)

    def _notes(self, spec: JobSpec, outline: Outline) -> Iterator[str]:
        job, images = spec.job, self.state.images
        assert images
        yield from images.notes
        if job.own_model and not job.pixels:
            basis = "it rescales them itself" if spec.model.rescales else "a guess"
            yield (
                f"The model is given pixels from {spec.pixels.description} ({basis}). "
                "Pass preprocess= to change that."
            )
        if spec.model.flips and not any(stage.role == "augment" for stage in outline.train):
            yield "The model mirrors its images itself, so the pipeline adds no flip."
        interleaves = any(stage.kind == "interleave" for stage in outline.train)
        if interleaves and len(spec.train.records.shards) == 1:
            yield "There is one shard, so interleave has nothing to overlap. Lower shard_mb."


def _spec_for(
    job: JobParts, images: ImageSet, config: Config, inspector: Inspector, context: JobContext
) -> JobSpec:
    classes = len(images.class_names)
    if job.num_classes and job.num_classes < classes:
        raise WorkbenchError(
            f"num_classes is {job.num_classes}, and the data has {classes} classes. Leave it out."
        )
    size = job.image_size or usual_image_size(context.hardware)
    spec = JobSpec(
        job,
        context.hardware,
        input_shape=(size, size, 3),
        num_classes=job.num_classes or classes,
        pixels=job.pixels or getattr(job.model, "pixels", UNIT),
        model=ModelFacts(loss=CLASS_INDEX_LOSS),
        train=images.train,
        validation=images.validation,
        total_train=images.total_train,
        data_stamp=images.fingerprint,
    )
    if not job.own_model and not job.loss:
        return spec
    facts = model_facts(spec, config, inspector, context)
    return replace(
        spec,
        model=facts,
        input_shape=_shape_for_model(job, facts, size),
        pixels=UNSCALED if job.own_model and facts.rescales and not job.pixels else spec.pixels,
    )


def _shape_for_model(job: JobParts, facts: ModelFacts, size: int) -> tuple[int, ...]:
    own = facts.input_shape or (None, None, None)
    if len(own) != 3 or own[2] not in (None, 1, 3):
        raise WorkbenchError(
            f"With data=, the model must take images of (height, width, 1 or 3). It takes {own}. "
            "Pass your own dataset= instead."
        )
    shape = (own[0] or size, own[1] or size, own[2] or 3)
    if job.image_size and shape[:2] != (size, size):
        raise WorkbenchError(
            f"The model takes images of {shape[0]} x {shape[1]}, and image_size is {size}. "
            "Leave out image_size."
        )
    return shape


def _check_batch(images: ImageSet, config: Config) -> None:
    size, count = effective_batch_size(config), images.total_train
    if size > count:
        raise WorkbenchError(
            f"There are {count} images to train on, fewer than a batch of {size}. "
            f"Add images, or set batch_size to {count} or less."
        )
