"""The outline of a generated job as written, and its script once the knobs have changed it."""

from dataclasses import replace
from typing import Any

from workbench.generate.job import JobParts
from workbench.generate.named_models import Application
from workbench.generate.render import JobSpec, inherited_options, render
from workbench.knobs import pipelines
from workbench.knobs.input import data_defaults
from workbench.knobs.knob import Config, Hardware, Situation
from workbench.knobs.threads import pool_of
from workbench.outline.facts import ModelFacts
from workbench.outline.outline import (
    Code,
    Optimizer,
    Outline,
    Pipeline,
    Stage,
    Statement,
    shared_snippet,
)
from workbench.outline.script import Script
from workbench.outline.situation import ModelWork

# set_memory_growth would start CUDA, before the user's file can set CUDA_VISIBLE_DEVICES.
MEMORY_GROWTH = (
    'os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # take GPU memory only as needed'
)


def situation_of(job: JobParts, hardware: Hardware, spec: JobSpec | None) -> Situation:
    """Without a spec, as far as can be told before the job has been looked at."""
    model, pipeline = (spec.model, spec.pipeline) if spec else (ModelFacts(), None)
    any_size = bool(model.input_shape and model.input_shape[0] is None)
    return Situation(
        hardware,
        looked_at=spec is not None,
        own_pipeline=bool(job.dataset),
        already_records=bool(spec and spec.train and spec.train.records),
        uncacheable=pipeline.uncacheable if pipeline else None,
        unknown_length=bool(pipeline and not (pipeline.batches or pipeline.endless)),
        zips_sources=bool(pipeline and pipeline.zips_sources),
        compiled=model.compiled,
        scheduled=model.learning_rate is None,
        has_batch_norm=getattr(job.model, "has_batch_norm", model.has_batch_norm),
        model_work=_model_work(job, model),
        fixed_layout=model.fixed_layout,
        examples=spec.total_train if spec else None,
        endless=bool(pipeline and pipeline.endless),
        fixed_image_size=bool(spec and job.own_model and not any_size),
    )


def _model_work(job: JobParts, facts: ModelFacts) -> ModelWork:
    """A named model is never looked at. Whether its base is frozen is up to `model.frozen`."""
    if isinstance(job.model, Application):
        return ModelWork(foldable=float(job.model.has_batch_norm), pointwise=job.model.pointwise)
    return facts.work


def as_written(job: JobParts, spec: JobSpec | None = None) -> dict[str, Any]:
    """The values at which the script adds nothing to the user's own code."""
    config = job.checklist().defaults()
    if job.dataset:
        config.update(data_defaults=True, xla="auto")
        if type(size := job.dataset.parameters.get("batch_size")) is int:
            config["batch_size"] = size
    if spec is None:
        return config
    if job.dataset and (pipeline := spec.pipeline):
        config.update(data_defaults=pipeline.data_defaults, data_threads=pipeline.data_threads)
        config["deterministic"] = pipeline.deterministic
        if "batch_size" not in job.dataset.parameters:
            config["batch_size"] = pipeline.batch_size
        if spec.inside:
            config.update(spec.inside.written)
    model = spec.model
    config["amp"] = model.half_type or False
    if model.compiled:
        config.update(xla=model.jit_compile, tf_function=not model.run_eagerly)
        config["learning_rate"] = model.learning_rate
        config["optimizer"] = model.optimizer or config["optimizer"]
        config["steps_per_execution"] = model.steps_per_execution
    return config


def script_for(spec: JobSpec, config: Config) -> Script:
    return render(spec, outline_for(spec, config))


def outline_for(spec: JobSpec, config: Config) -> Outline:
    written = as_written(spec.job, spec)
    if spec.inside and spec.pipeline:  # these are in `spec.edits`
        config = {**config, **spec.inside.written}
    return spec.job.checklist().apply(_outline_as_written(spec, written), config, written)


def _outline_as_written(spec: JobSpec, written: Config) -> Outline:
    job, model = spec.job, spec.model
    situation = situation_of(job, spec.hardware, spec)
    options = inherited_options(spec)
    if not job.dataset:
        options |= dict.fromkeys(data_defaults.OPTIONS, False)

    def parameters(owner: str) -> Config:
        return {k.removeprefix(owner): v for k, v in written.items() if k.startswith(owner)}

    outline = Outline(
        replace(situation, batch_size=written["batch_size"]),
        train=_pipeline(spec),
        data_options=options,
        compile={
            "run_eagerly": not written["tf_function"],
            "jit_compile": written["xla"],
            "steps_per_execution": written["steps_per_execution"],
        },
        policy=f"mixed_{model.half_type}" if model.half_type else "float32",
        statements=(Statement("process", MEMORY_GROWTH),),
        batch_size=written["batch_size"],
        optimizer=Optimizer(rate=written["learning_rate"]),
        model_arguments=parameters("model."),
        dataset_arguments=parameters("dataset."),
    )
    return _within_container(outline, spec)


def _pipeline(spec: JobSpec) -> Pipeline:
    if dataset := spec.job.dataset:
        source = Stage("function", name="your_dataset", role="source", runs_python=True)
        inside = spec.pipeline.inside if spec.pipeline else None
        arrays = inside and inside.stages.stages[0].kind == "arrays"
        if arrays or "batch_size" in dataset.parameters:
            source = source.with_arguments(batch_size=pipelines.BATCH_SIZE)
        if inside and spec.edits.use and not inside.converted:
            source = replace(source, after=f"dataset = {spec.edits.use}")
        return (source,)
    records = spec.train.records
    reading = (
        pipelines.reading_records(records.compression) if records else pipelines.reading_files()
    )
    return (*reading, *pipelines.PREPARING)


def _within_container(outline: Outline, spec: JobSpec) -> Outline:
    """TensorFlow sizes its pools and buffers from the host, whatever the container allows."""
    hardware, options = spec.hardware, {}
    if spec.standalone and (hardware.container_limits_cores or hardware.container_memory):
        # An export may run anywhere, so it looks for itself.
        line, snippet = "CORES, MEMORY = container_limits()", shared_snippet("container_limits")
        outline = outline.with_statement(Statement("process", line, (snippet,)))
        outline = replace(outline, situation=replace(outline.situation, cores_vary=True))
    if hardware.container_limits_cores:
        cores = outline.situation.cores
        outline = outline.with_statement(pool_of("intra", cores))
        outline = outline.with_statement(pool_of("inter", cores))
        options["autotune.cpu_budget"] = f"{cores}  # the container's share, not the host's cores"
    if hardware.container_memory:
        share = "MEMORY // 8" if spec.standalone else hardware.container_memory // 8
        options["autotune.ram_budget"] = f"{share}  # an eighth of the container's memory"
    if spec.job.dataset and not spec.pipeline:  # it is being looked at, just as written
        return outline
    return outline.with_options({path: Code(text) for path, text in options.items()})
