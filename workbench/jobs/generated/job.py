"""What the generated kinds share: the model, and the way from knob values to a plan."""

import copy
import shutil
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.common import machine
from workbench.common.folders import cache_folder
from workbench.data.image_set import ImageSet
from workbench.errors import WorkbenchError
from workbench.generate.job import JobParts, JobSource
from workbench.generate.render import JobSpec, render
from workbench.generate.saved_model import SavedModel
from workbench.jobs.context import JobContext
from workbench.jobs.exporting import prepare_export, write_export
from workbench.jobs.generated.inside import DatasetInside
from workbench.jobs.generated.inspecting import Inspector, model_facts, pipeline_facts
from workbench.jobs.generated.outlines import as_written, facts_of, outline_for
from workbench.jobs.image_source import ImageSource
from workbench.jobs.job import Job, TrainedModel
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import Checklist
from workbench.knobs.knob import Config, Trait
from workbench.knobs.scaling.replicas import MOST_ON_ONE_MACHINE
from workbench.knobs.values import same
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.whole_run import Lines

# Each with the GPU memory in which two ResNet-50 jobs should fit. Reckoned, not measured: 3 GB of
# activations at 224, which the allocator may double, and 2 GB for weights, context and scratch.
GPU_IMAGE_SIZES = ((224, 19e9), (160, 10.5e9), (112, 7.5e9), (80, 5.5e9))
UNSCALED_LOSS = "Your train_step does not call optimizer.scale_loss, so float16 is not loss-scaled."
LOSS_STEPS = 8
FINAL_STAGE = (
    "These figures are for the schedule's final phase only. Use race() to compare the time to a "
    "target accuracy."
)


@dataclass(frozen=True)
class JobState:
    """What is known of the job. It is replaced whole, so another thread may read it."""

    job: JobParts
    images: ImageSet | None = None
    spec: JobSpec | None = None  # None until the data and the code have been looked at
    facts: JobFacts = field(default_factory=JobFacts)
    written: Config = field(default_factory=dict)  # each knob's own value


class GeneratedJob(Job):
    data: ImageSource | None = None
    validation_fix = ""  # what to do where there is no validation data

    def __init__(self, source: JobSource, preset: str | None, hardware: Hardware) -> None:
        hardware.python.check_for_generated_jobs()
        super().__init__(source.folder, hardware, preset)
        self._begin(source)

    def _begin(self, source: JobSource) -> None:
        self._source, self._inspector = source, Inspector()
        self._take(JobState(source.capture()))

    def _take(self, state: JobState) -> None:
        facts = facts_of(state.job, self.hardware, state.spec)
        self.state = replace(state, facts=facts, written=as_written(state.job, state.spec))

    @abstractmethod
    def _inspect(self, job: JobParts, context: JobContext) -> JobState: ...

    @abstractmethod
    def _ready(
        self, spec: JobSpec, config: Config, outline: Outline, context: JobContext
    ) -> JobSpec:
        """Prepare the data as the outline asks, and refuse what cannot work on the whole set."""

    @abstractmethod
    def _notes(self, spec: JobSpec, outline: Outline) -> Iterator[str]: ...

    def _warnings(self, spec: JobSpec) -> tuple[str, ...]:
        return ()

    def with_other(self, model: Any = None, dataset: Any = None) -> "GeneratedJob":
        other = copy.copy(self)
        other._begin(self._source.with_other(model, dataset))
        return other

    def name_of(self, part: str) -> str:
        return getattr(self.state.job, part).name

    @property
    def seed(self) -> int:
        return self.state.job.seed

    @property
    def inspected(self) -> bool:
        return self.state.spec is not None

    @property
    def start_is_known(self) -> bool:
        job = self.state.job
        return self.inspected or not (job.dataset or job.own_model)

    @property
    def checklist(self) -> Checklist:
        return self.state.job.checklist()

    @property
    def facts(self) -> JobFacts:
        return self.state.facts

    def cannot_race(self) -> str | None:
        job, spec = self.state.job, self.state.spec
        assert spec
        if not (job.validation or spec.validation):
            return f"A race needs validation data. {self.validation_fix}"
        if guessed := self.accuracy_guesses():
            return (
                "A trained model's accuracy means nothing if its classes' order or its pixel "
                f"range is wrong, and these are guesses. Pass {' and '.join(guessed)}."
            )
        return None

    def keras_defaults(self, knobs: Config) -> Config:
        written = {**self.as_written(), **self.usable_preset("keras_defaults")}
        defaults = self.config(knobs)
        for knob in self.checklist:
            if not knob.card.changes_learning and Trait.CONDITION not in knob.traits:
                defaults[knob.name] = written[knob.name]
        return defaults

    def spare_knobs(self, knobs: Config, advised: Config | None) -> Config:
        # Filling a cache is the one slow part of a data toggle.
        return {**knobs, "cache": True} if advised and "cache" in advised else knobs

    def trained_model(self, knobs: Config, context: JobContext) -> TrainedModel:
        job, spec = self.state.job, self.state.spec
        assert spec
        pixels = None if job.dataset else spec.pixels.description
        held_out = bool(self.state.images and self.state.images.held_out)
        plan = self.plan(knobs, context)
        return TrainedModel(plan, isinstance(job.model, SavedModel), pixels, held_out)

    def current_checklist(self) -> Checklist:
        return self._source.capture().checklist()

    def as_written(self) -> dict[str, Any]:
        return dict(self.state.written)

    def outline(self, knobs: Config, loop: Lines = ()) -> Outline:
        spec = self.state.spec
        return outline_for(spec, self.config(knobs)) if spec else Outline(self.facts)

    def export(self, knobs: Config, path: Path, context: JobContext) -> Sequence[str]:
        export = write_export(prepare_export(self, knobs, path.stem, context), path)
        if export.files:
            return [f"{path.name} needs the folder {export.folder_name} beside it."]
        return []

    def refresh(self, context: JobContext) -> None:
        job = self._source.capture()
        self._inspector.forget_if_outdated()
        self._take(self._inspect(job, context))

    def spec(self, knobs: Config, context: JobContext) -> JobSpec:
        """Return all but the knobs that goes into their script. Call `refresh` first."""
        assert self.state.spec
        self.check(knobs)
        return self._with_own_parameters(self.state.spec, self.config(knobs), context)

    def plan(self, knobs: Config, context: JobContext) -> Plan:
        spec, config = self.spec(knobs, context), self.config(knobs)
        if config["distribute"] and config["replicas"] > MOST_ON_ONE_MACHINE:
            raise WorkbenchError(
                f"replicas has a limit of {MOST_ON_ONE_MACHINE} on one machine. To export for "
                "more, pass replicas= to Workbench() and not to a toggle."
            )
        outline = outline_for(spec, config)
        inner = spec.inside.written if spec.inside else {}  # which its editor has checked
        self.checklist.check_values(outline, {**config, **inner}, self.state.written)
        spec = self._ready(spec, config, outline, context)
        notes = [*self._notes(spec, outline), *outline.notes]
        if outline.policy != "float32" and not spec.model.scales_loss:
            notes.append(UNSCALED_LOSS)
        return Plan(
            config,
            render(spec, outline),
            unit="images" if len(spec.input_shape or ()) == 3 else "examples",
            notes=tuple(notes),
            timing_notes=(FINAL_STAGE,) if outline.ramps else (),
            available=self.available(),
            outline=self.outline(knobs),
            warnings=self._warnings(spec),
            obstacles=self.obstacles(),
            examples=spec.train.count if spec.train else spec.total_train,
            total_examples=spec.total_train,
            loss_steps=LOSS_STEPS,
        )

    def _with_own_parameters(self, spec: JobSpec, config: Config, context: JobContext) -> JobSpec:
        """Look at the user's code again with their parameters, which may add a softmax, say."""
        written = as_written(self.state.job)

        def changed(owner: str) -> dict[str, Any]:
            own = [name for name in written if name.startswith(f"{owner}.")]
            return {name: config[name] for name in own if not same(config[name], written[name])}

        inside, inner = spec.inside, spec.inside.changes(config) if spec.inside else {}
        if (inner or config["cache"]) and (values := changed("dataset")):
            pipeline = pipeline_facts(spec, written | values, self._inspector, context)
            inside = DatasetInside(
                facts_of(spec.job, self.hardware, replace(spec, pipeline=pipeline))
            )
            if config["cache"] and "cache" not in inner and "cache" in inside.written:
                raise WorkbenchError(
                    "cache cannot be used with these parameters. After your pipeline it would "
                    "freeze its shuffling or augmentation, or never fill. Put .cache() inside your "
                    "function, ahead of that."
                )
        if inner:
            spec = replace(spec, edits=inside.edits(inner))
        if spec.job.own_model and (values := changed("model")):
            facts = model_facts(spec, written | values, self._inspector, context)
            return replace(spec, model=replace(spec.model, loss=facts.loss, one_hot=facts.one_hot))
        return spec


def usual_image_size(hardware: Hardware) -> int:
    if not hardware.gpu:
        return 64
    memory = hardware.gpu_memory
    return next((size for size, least in GPU_IMAGE_SIZES if memory is None or memory >= least), 64)


def usual_model(hardware: Hardware) -> str:
    return "resnet50" if usual_image_size(hardware) > 64 else "small_resnet"


def with_room(spec: JobSpec, context: JobContext) -> JobSpec:
    """Add how much memory and disk is free now."""
    memory = machine.available_memory(context.memory_limit)
    return replace(spec, free_memory=memory, free_disk=shutil.disk_usage(cache_folder()).free)
