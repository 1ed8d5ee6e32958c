"""Makes each variant, judges its outputs, and times it against the original."""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.common.interpreter import Interpreter
from workbench.errors import WorkbenchError
from workbench.generate.named_models import Application, find_model
from workbench.generate.predicting import PROVIDERS, suffix_of
from workbench.jobs.job import Job
from workbench.knobs.checklist import held_for
from workbench.knobs.inference import (
    ON_GPU,
    accept_variant,
    check_runtime,
    offered_runtimes,
    variant_name,
)
from workbench.knobs.knob import Config, Purpose
from workbench.knobs.values import Integer, Number, checked, optional
from workbench.measure.context import RunContext
from workbench.measure.results import Comparison, timings
from workbench.measure.statistics import throughput
from workbench.runtime.protocol import Failure, Stopped
from workbench.studies.inference import timing
from workbench.studies.inference.artifacts import ModelArtifacts
from workbench.studies.inference.metrics import judged
from workbench.studies.inference.result import Inference, Variant, with_best_marked

TRAIN_SECONDS, FINE_TUNE_SECONDS, TIMING_SECONDS = 20, 10, 1
EFFICIENT_MODELS = ("ResNet50", "MobileNet", "MobileNetV2", "MobileNetV3Small", "EfficientNetB0")
ZEROS = "Zeros shrink only the gzipped file: no sparse kernel is used, so they save no time."
CPU_ONLY = ("litert", "onnx")
OTHER_DEVICE = (
    "It ran on the CPU, and the original on the {gpu}, so its speed compares those too. To "
    'compare on the CPU alone, start with CUDA_VISIBLE_DEVICES="".'
)
FLATTERED = (
    "The data has no validation split, so a fifth is held out. Unless an exported script trained "
    "this model, it may have seen those images, and the accuracy may be flattered."
)


@dataclass(frozen=True)
class InferenceOptions:
    variants: tuple[Config, ...]  # the original first
    batch_size: int
    train_seconds: float | None
    fine_tune_seconds: float
    seconds: float

    @classmethod
    def checked(
        cls, variants: Any, batch: Any, train: Any, tune: Any, seconds: Any, python: Interpreter
    ) -> "InferenceOptions":
        given = map(accept_variant, [{}, *_listed(variants, python)])
        every = list(map(_with_known_model, given))
        for options in every:
            check_runtime(options["runtime"], python)
        return cls(
            tuple({variant_name(options): options for options in every}.values()),
            checked("batch_size", Integer(1), batch),
            optional("train_seconds", Number(or_zero=True), train),
            checked("fine_tune_seconds", Number(), tune),
            optional("seconds", Number(), seconds) or TIMING_SECONDS,
        )


@dataclass(frozen=True)
class Measured:
    variant: Variant
    single: Comparison | None = None  # at batch 1, against the original
    batched: Comparison | None = None


class InferenceStudy:
    """Keeps the trained model, and what was made from it, while the job stays the same."""

    def __init__(self) -> None:
        self._artifacts: ModelArtifacts | None = None
        # Figures at another batch, or of other architectures, go in a table of their own.
        self._tables: dict[tuple[int, bool], dict[str, Measured]] = {}

    def run(
        self,
        job: Job,
        knobs: Config,
        request: InferenceOptions,
        context: RunContext,
        add: bool = False,
    ) -> Inference:
        """Make and measure the variants. With `add`, earlier ones stay in the result."""
        artifacts = self._artifacts_for(job, knobs, request, context)
        artifacts.make(request.variants[0], 0, context)
        original = timing.serving_plan(artifacts, request.variants[0])
        outputs = timing.outputs_of(artifacts, original, request.batch_size, context)[0]
        table = request.batch_size, any(options["model"] for options in request.variants)
        measured = self._tables[table] = self._tables.get(table, {}) if add else {}
        guesses, notes = job.accuracy_guesses(), [*_notes(artifacts, job)]
        for done, options in enumerate(request.variants):
            name = variant_name(options)
            if name in measured and not measured[name].variant.error:
                continue
            part = context.part(f"Inference: {name}", done / len(request.variants))
            try:
                context.pool.keep_only(original.script)
                found = _measure(artifacts, options, request, outputs, not guesses, part)
            except (Failure, WorkbenchError) as error:
                found = Measured(Variant(name, options, error=str(error)))
            except Stopped:
                notes.append("Stopped before the last variant.")
                break
            measured[name] = found
        context.pool.release_all()
        variants = with_best_marked(_on_one_scale([*measured.values()]))
        if any(variant.options["prune"] for variant in variants):
            notes.append(ZEROS)
        return Inference(
            variants,
            request.batch_size,
            len(outputs),
            notes=tuple(notes),
            _artifacts=artifacts,
            _files=dict(artifacts.files),
        )

    def _artifacts_for(
        self, job: Job, knobs: Config, request: InferenceOptions, context: RunContext
    ) -> ModelArtifacts:
        model = job.trained_model(
            {**knobs, **held_for(Purpose.INFERENCE, job.config(knobs))}, context
        )
        plan, seconds = model.plan, request.train_seconds
        if seconds is None:
            seconds = 0 if model.pretrained else TRAIN_SECONDS
        context.pool.release_all()  # a converter needs the room
        artifacts = self._artifacts
        if not (
            artifacts and (artifacts.plan.script, artifacts.train_seconds) == (plan.script, seconds)
        ):
            self._artifacts, self._tables = ModelArtifacts(model, seconds, context), {}
        assert self._artifacts
        return self._artifacts


def _listed(variants: Any, python: Interpreter) -> list[Any]:
    if variants is None:
        runtimes = [{"runtime": name} for name in offered_runtimes(python)]
        if {"runtime": "litert"} not in runtimes:
            return [{"fold_batch_norm": True}, *runtimes]
        kinds = [{"quantize": kind} for kind in ("float16", "dynamic", "int8", "qat")]
        return [{"fold_batch_norm": True}, *runtimes, *kinds, {"runtime": "litert", "prune": 0.5}]
    if isinstance(variants, str) and variants == "models":
        return [{"runtime": "litert", "model": name} for name in (None, *EFFICIENT_MODELS)]
    if isinstance(variants, Mapping | list | tuple):
        return [variants] if isinstance(variants, Mapping) else list(variants)
    raise WorkbenchError(
        "inference takes a list of variants, such as [{'quantize': 'int8'}], or 'models'. "
        f"Received: {variants!r}."
    )


def _with_known_model(options: Config) -> Config:
    if options["model"] is None:
        return options
    if not isinstance(model := find_model(options["model"]), Application):
        raise WorkbenchError(
            f"model takes a keras.applications name. Received: {options['model']!r}."
        )
    return {**options, "model": model.name}


def _measure(
    artifacts: ModelArtifacts,
    options: Config,
    request: InferenceOptions,
    expected: Any,
    with_accuracy: bool,
    context: RunContext,
) -> Measured:
    file, zeros = artifacts.make(options, request.fine_tune_seconds, context)
    original, plan = (
        timing.serving_plan(artifacts, each) for each in (request.variants[0], options)
    )
    fields: dict[str, Any] = {}
    if not options["model"]:
        outputs, providers = timing.outputs_of(artifacts, plan, request.batch_size, context)
        if not np.isfinite(outputs).all():
            raise Failure("Some of its outputs are NaN or infinite.", "diverged")
        fields = judged(outputs, expected, artifacts.folder, with_accuracy)
        runtime = options["runtime"]
        if runtime in ON_GPU and providers[0] != (wanted := PROVIDERS[runtime][0]):
            fields["warning"] = f"{wanted} did not start, so it fell back to {providers[0]}."
    on_gpu = context.hardware.gpu and context.pool.reported_gpus != ()
    if on_gpu and options["runtime"] in CPU_ONLY:
        fields["warning"] = OTHER_DEVICE.format(gpu=context.hardware.gpu)
    content = file.read_bytes()
    code = artifacts.code(options, f"model{suffix_of(options['runtime'])}")
    sizes = len(content), len(gzip.compress(content, compresslevel=6))
    single, batched = (
        timing.in_turns(artifacts, original, plan, size, request.seconds / share, context)
        for size, share in ((1, 1), (request.batch_size, 2))
    )
    variant = Variant(variant_name(options), options, *sizes, zeros=zeros, code=code, **fields)
    return Measured(variant, single, batched)


def _on_one_scale(every: Sequence[Measured]) -> list[Variant]:
    """Scale each variant's figures by how the original did beside it, to cancel drift."""
    singles = [block for each in every if each.single for block in each.single._blocks[0]]
    batches = [block for each in every if each.batched for block in each.batched._blocks[0]]
    variants = []
    for variant, single, batched in ((m.variant, m.single, m.batched) for m in every):
        if single and batched:
            drift = np.median(_latencies(singles)) / np.median(_latencies(single._blocks[0]))
            median, p95 = 1000 * drift * np.percentile(_latencies(single._blocks[1]), (50, 95))
            variant = replace(
                variant,
                latency_ms=float(median),
                latency_p95_ms=float(p95),
                speedup=single.speedup,
                low=single.low,
                high=single.high,
                examples_per_second=throughput(timings(batches))[0] * (batched.speedup or 0),
            )
        variants.append(variant)
    return variants


def _latencies(blocks: Sequence[Any]) -> list[float]:
    return [seconds for block in blocks for seconds in block.latencies]


def _notes(artifacts: ModelArtifacts, job: Job) -> Iterator[str]:
    if steps := artifacts.original.trained_steps:
        yield (
            f"The model was trained for only {steps:,} steps. Pass train_seconds=, or a trained "
            ".keras file as the model."
        )
    else:
        yield "The model was taken as it is. To train it first, pass train_seconds=."
    if not artifacts.original.validated:
        yield "There is no validation data, so no accuracy. Agreement is on training examples."
    elif guesses := job.accuracy_guesses():
        yield f"There is no accuracy, since it would rest on guesses. Pass {' and '.join(guesses)}."
    elif artifacts.model.held_out and (artifacts.model.pretrained or not steps):
        yield FLATTERED
