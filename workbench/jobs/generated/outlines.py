"""The outline of a generated job as written, and its script once the knobs have changed it."""

from dataclasses import replace
from typing import Any

from workbench.generate.job import JobParts
from workbench.generate.named_models import Application
from workbench.generate.render import JobSpec, inherited_options, render
from workbench.knobs import pipelines
from workbench.knobs.input import data_defaults
from workbench.knobs.knob import Config
from workbench.knobs.step import batch_size
from workbench.knobs.threads import pool_of
from workbench.outline.code import Code
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts, ModelFacts, PipelineFacts
from workbench.outline.outline import Optimizer, Outline, Statement
from workbench.outline.script import Script
from workbench.outline.snippets import shared_snippet
from workbench.outline.stages import Pipeline, Stage, has_stage

# set_memory_growth would start CUDA, before the user's file can set CUDA_VISIBLE_DEVICES.
MEMORY_GROWTH = (
    'os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # take GPU memory only as needed'
)


def facts_of(job: JobParts, hardware: Hardware, spec: JobSpec | None) -> JobFacts:
    """Describe the job. Without a spec, that is as far as can be told before looking at it."""
    model = spec.model if spec else ModelFacts()
    if not job.own_model:  # a named model is not looked at. `model.frozen` freezes its base
        has_norms = getattr(job.model, "has_batch_norm", True)
        model = replace(model, has_batch_norm=has_norms, fixed_size=False)
    if isinstance(job.model, Application):
        model = replace(model, foldable=float(model.has_batch_norm), pointwise=job.model.pointwise)
    train = (spec and spec.pipeline) or PipelineFacts()
    if spec and not job.dataset:
        train = PipelineFacts(_pipeline(job, spec), input_shape=spec.input_shape)
    size = train.batch_size
    if job.dataset and "batch_size" in job.dataset.parameters:
        size = job.dataset.parameters["batch_size"]
    size = size if type(size) is int else batch_size.USUAL
    return JobFacts(
        hardware,
        "dataset" if job.dataset else "images",
        looked_at=spec is not None,
        train=replace(train, batch_size=size, examples=spec.total_train if spec else None),
        model=model,
        free_memory=spec.free_memory if spec else None,
        free_disk=spec.free_disk if spec else None,
    )


def as_written(job: JobParts, spec: JobSpec | None = None) -> dict[str, Any]:
    """Return the knobs' values at which the script adds nothing to the user's own code."""
    facts = facts_of(job, spec.hardware if spec else Hardware(1), spec)
    return _values_in(_outline_as_written(job, facts, spec), job, spec)


def script_for(spec: JobSpec, config: Config) -> Script:
    return render(spec, outline_for(spec, config))


def outline_for(spec: JobSpec, config: Config) -> Outline:
    if spec.inside and spec.pipeline:  # these are in `spec.edits`
        config = {**config, **spec.inside.written}
    plain = _outline_as_written(spec.job, facts_of(spec.job, spec.hardware, spec), spec)
    written = _values_in(plain, spec.job, spec)
    return spec.job.checklist().apply(_within_container(plain, spec), config, written)


def _values_in(plain: Outline, job: JobParts, spec: JobSpec | None) -> dict[str, Any]:
    """Read each knob from the outline as written, or from inside the user's dataset function."""
    inside = spec.inside.written if spec and spec.inside else {}
    return job.checklist().read(plain) | inside


def _outline_as_written(job: JobParts, facts: JobFacts, spec: JobSpec | None) -> Outline:
    model, defaults = facts.model, job.checklist().defaults()
    options = inherited_options(facts.train)
    if not job.dataset:
        options |= dict.fromkeys(data_defaults.OPTIONS, False)

    def parameters(owner: str) -> Config:
        return {k.removeprefix(owner): v for k, v in defaults.items() if k.startswith(owner)}

    return Outline(
        facts,
        train=_pipeline(job, spec),
        data_options=options,
        compile={
            "run_eagerly": model.run_eagerly,
            "jit_compile": "auto" if job.dataset and not model.compiled else model.jit_compile,
            "steps_per_execution": model.steps_per_execution,
        },
        policy=f"mixed_{model.half_type}" if model.half_type else "float32",
        statements=(Statement("process", MEMORY_GROWTH),),
        batch_size=facts.train.batch_size,
        optimizer=Optimizer(rate=model.learning_rate),
        model_arguments=parameters("model."),
        dataset_arguments=parameters("dataset."),
    )


def _pipeline(job: JobParts, spec: JobSpec | None) -> Pipeline:
    if job.dataset:
        source = Stage("function", name="your_dataset", role="source", runs_python=True)
        inner = spec.pipeline if spec and spec.pipeline else PipelineFacts()
        if has_stage(inner.stages, "arrays") or "batch_size" in job.dataset.parameters:
            source = source.with_arguments(batch_size=pipelines.BATCH_SIZE)
        if spec and spec.edits.use and inner.is_tf_data:
            source = replace(source, after=f"dataset = {spec.edits.use}")
        return (source,)
    records = spec and spec.train.records
    reading = (
        pipelines.reading_records(records.compression) if records else pipelines.reading_files()
    )
    return (*reading, *pipelines.PREPARING)


def _within_container(outline: Outline, spec: JobSpec) -> Outline:
    """Size TensorFlow's pools and buffers for the container, since it goes by the host."""
    hardware, options = spec.hardware, {}
    if spec.standalone and (hardware.container_limits_cores or hardware.container_memory):
        # An export may run anywhere, so it looks for itself.
        line, snippet = "CORES, MEMORY = container_limits()", shared_snippet("container_limits")
        outline = outline.with_statement(Statement("process", line, (snippet,)))
        outline = replace(outline, job=replace(outline.job, cores_vary=True))
    if hardware.container_limits_cores:
        cores = outline.job.cores
        outline = outline.with_statement(pool_of("intra", cores))
        outline = outline.with_statement(pool_of("inter", cores))
        options["autotune.cpu_budget"] = f"{cores}  # the container's share, not the host's cores"
    if hardware.container_memory:
        share = "MEMORY // 8" if spec.standalone else hardware.container_memory // 8
        options["autotune.ram_budget"] = f"{share}  # an eighth of the container's memory"
    if spec.job.dataset and not spec.pipeline:  # it is being looked at, just as written
        return outline
    return outline.with_options({path: Code(text) for path, text in options.items()})
