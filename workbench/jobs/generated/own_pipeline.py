"""A model trained on the batches that the user's own function gives."""

from collections.abc import Iterator
from dataclasses import replace

from workbench.errors import WorkbenchError
from workbench.generate.job import JobParts
from workbench.generate.pixels import UNIT
from workbench.generate.render import JobSpec
from workbench.generate.user_code import REQUIRED, UserCode
from workbench.jobs.context import JobContext
from workbench.jobs.findings import check_own_caches, findings
from workbench.jobs.generated import inside
from workbench.jobs.generated.inspecting import Inspector, model_facts, pipeline_facts
from workbench.jobs.generated.job import (
    GeneratedJob,
    JobState,
    usual_image_size,
    with_room,
)
from workbench.jobs.generated.outlines import as_written, facts_of
from workbench.knobs.knob import Config, Knob, Trait
from workbench.outline.job import ModelFacts
from workbench.outline.outline import Outline
from workbench.outline.whole_run import Lines


class OwnPipelineJob(GeneratedJob):
    validation_fix = "Pass validation=."

    def describe(self) -> tuple[str, list[str]]:
        dataset = self.state.job.dataset
        called = "" if dataset and dataset.is_data else "()"
        return f"{self.name_of('model')} on {self.name_of('dataset')}{called}", []

    def unavailable(self, knob: Knob) -> str | None:
        spec = self.state.spec
        if spec is None and Trait.EDITS_STAGES in knob.traits:
            return None  # only a look inside will tell
        if spec and spec.inside and knob.name in spec.inside.written:
            return spec.inside.unavailable(knob.name)
        return super().unavailable(knob)

    def outline(self, knobs: Config, loop: Lines = ()) -> Outline:
        """Return the outline, with the function's own stages in its place."""
        outline, spec = super().outline(knobs), self.state.spec
        if not (spec and spec.inside):
            return outline
        stages = spec.inside.stages(spec.inside.changes(self.config(knobs)))
        return replace(outline, train=(*stages, *outline.train[1:]))

    def _warnings(self, spec: JobSpec) -> tuple[str, ...]:
        return tuple(f"{site}: {text}" for site, text in findings(self.facts))

    def _inspect(self, job: JobParts, context: JobContext) -> JobState:
        spec, last = _spec_for(job, as_written(job), self._inspector, context), self.state.spec
        spec = with_room(spec, context)
        known = last and last.pipeline is spec.pipeline and last.inside
        editor = known or inside.DatasetInside(facts_of(job, self.hardware, spec))
        return JobState(job, None, replace(spec, inside=editor))

    def _ready(
        self, spec: JobSpec, config: Config, outline: Outline, context: JobContext
    ) -> JobSpec:
        check_own_caches(outline.job, outline.job.train.stages)
        return spec

    def _notes(self, spec: JobSpec, outline: Outline) -> Iterator[str]:
        if spec.pipeline and spec.pipeline.classes_guessed:
            yield (
                f"{spec.num_classes} classes were counted in a part of the labels. "
                "Pass num_classes= if there are more."
            )


def _spec_for(job: JobParts, config: Config, inspector: Inspector, context: JobContext) -> JobSpec:
    assert job.dataset
    if job.image_size is None and job.dataset.parameters.get("image_size") is REQUIRED:
        job = replace(job, image_size=usual_image_size(context.hardware))
    bare = JobSpec(job, context.hardware, None, job.num_classes, UNIT, ModelFacts())
    pipeline = pipeline_facts(bare, config, inspector, context)
    shape, classes = pipeline.input_shape, job.num_classes or pipeline.num_classes
    if not job.own_model and len(shape or ()) != 3:
        raise WorkbenchError(
            f"{job.model.name} takes batches of images, and your dataset gives something else. "
            "Pass your own model=."
        )
    if not classes and _needs(job, "num_classes"):
        raise WorkbenchError(
            "The labels are not classes, so their number cannot be worked out. Pass num_classes=, "
            "the width of the model's output."
        )
    if shape is None and _needs(job, "input_shape"):
        raise WorkbenchError(
            "Your dataset's inputs are nested, so there is no one input_shape to pass to "
            f"{job.model.name}(). Remove that parameter."
        )
    spec = replace(bare, input_shape=shape, num_classes=classes)
    total = pipeline.batches and pipeline.batches * (pipeline.batch_size or 1)
    facts = model_facts(spec, config, inspector, context)
    return replace(spec, pipeline=pipeline, model=facts, total_train=total)


def _needs(job: JobParts, parameter: str) -> bool:
    if isinstance(job.model, UserCode):
        return job.model.parameters.get(parameter) is REQUIRED
    return not job.own_model
