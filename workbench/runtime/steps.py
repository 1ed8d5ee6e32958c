"""Requests that train or read the pipeline, and time it."""

import contextlib
import ctypes
import dataclasses
import math
import operator
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from workbench.outline.script import Script
from workbench.runtime import caches, clock, devices, placement, synthetic
from workbench.runtime.adapter import adapter
from workbench.runtime.fetching import count_examples
from workbench.runtime.fitting import LEAVE, STEP, Program, Step, first_batch_seconds
from workbench.runtime.loaded import LoadedJob
from workbench.runtime.protocol import Block, PeakMemory, Started, Warmup
from workbench.runtime.tracing import StepTracer, describe_model

SHORTEST_DRAIN_SECONDS = 0.1
LONG_START_SECONDS = 0.25  # one timing of a shorter wait would add more noise than it explains


class Stopwatch:
    """Adds up steps into a timed block."""

    def __init__(self, job: LoadedJob) -> None:
        self._job, self._waited = job, job.gradient_waits()
        self._gpus = devices.own_gpus()
        self._began, self._cpu_began = time.monotonic(), time.process_time()
        self._read_before = disk_bytes()
        self._steps: list[Step] = []
        self._last, self._cpu_last = self._began, self._cpu_began
        self._left_out = self._compiling = self._recompiling = 0.0
        self._skipped = False

    def add(self, step: Step) -> None:
        """Count a step, unless it stands for a cost that is counted elsewhere."""
        job, now, cpu = self._job, time.monotonic(), time.process_time()
        seconds, cpu_seconds = now - self._last, cpu - self._cpu_last
        self._last, self._cpu_last = now, cpu
        short_batch = step.new_shape == "size" and not (self._compiling or job.strategy)
        waited = seconds if step.input_seconds is None else step.input_seconds
        # Steps that hide their fetch may all be that long, and some must count.
        starts_epoch = job.epoch_start and waited > job.epoch_start / 3 and not self._skipped
        if short_batch or starts_epoch:
            self._skipped = True
            self._compiling += seconds - (step.input_seconds or 0.0) if short_batch else 0.0
            self._left_out += seconds
            self._cpu_began += cpu_seconds
            return
        if step.new_shape and job.model.jit_compile:
            self._recompiling += seconds - (step.input_seconds or 0.0)
        self._skipped = False
        self._steps.append(step)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began - self._left_out

    def nearest_to(self, seconds: float) -> bool:
        """Whether one more step would end further from `seconds` than the last did."""
        steps, pace = len(self._steps), self._job.step_seconds
        return steps > 0 and (steps + 0.5) * (pace or self.seconds / steps) >= seconds

    def stop(self) -> Block:
        devices.wait_for(self._gpus)  # the weight update may still be running
        ended = time.monotonic()
        waits = [step.input_seconds for step in self._steps if step.input_seconds is not None]
        return Block(
            examples=sum(step.examples for step in self._steps),
            steps=len(self._steps),
            seconds=ended - self._began - self._left_out,
            cpu_seconds=time.process_time() - self._cpu_began,
            input_seconds=sum(waits) if waits else None,
            loss=self._steps[-1].loss if self._steps else None,
            ended=ended,
            disk_bytes=disk_bytes() - self._read_before,
            gradient_waits=tuple(map(operator.sub, self._job.gradient_waits(), self._waited)),
            recompiling_seconds=self._recompiling,
            left_out_seconds=self._left_out,
            compile_seconds=self._compiling,
        )


def disk_bytes() -> int:
    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock


def start(job: LoadedJob, script: Script) -> Program[Started]:
    """Begin training the script from its initial weights, and take the first step."""
    yield from rest(job)
    _forget_peak_memory()
    began = clock.now()
    built = job.build_model(script)
    job.build_dataset(script)
    if built:
        job.create_variables()
        job.description = describe_model(job.model)
        job.build_seconds = clock.now() - began
    job.reset_variables()
    notes = caches.fill(job)
    compiling = clock.now()
    fit = job.new_fit(job.dataset)
    fit.times_first_batch = job.epoch_start is None and _may_start_slowly(job)
    yield fit
    if job.compile_seconds is None:
        job.compile_seconds = clock.now() - compiling - fit.first_batch_seconds
        job.placement_notes = placement_notes(job.model)
        job.finish_tracing()
    if job.epoch_start is None:
        job.epoch_start = _epoch_start(job, fit.first_batch_seconds)
    warmup = Warmup(job.build_seconds, job.compile_seconds, job.cache_fill_seconds or 0.0)
    started = describe_start(job.model, job.description, warmup, notes + job.placement_notes)
    gpus = None if "COORDINATOR" in job.setup else started.gpus  # other tasks do the training
    return dataclasses.replace(started, gpus=gpus, epoch_start=job.epoch_start)


def describe_start(model: Any, layers: dict[str, Any], warmup: Warmup, notes: list[str]) -> Started:
    """Return the answer to `Start`, once a step has run. A hand-written loop may have no model."""
    return_free_memory()
    gpus = devices.gpus_in_use()
    devices.forget_peak_memory()
    weights = sum(math.prod(weight.shape) for weight in getattr(model, "trainable_weights", ()))
    unaligned = [] if model is None else _unaligned_layers(model)
    versions = adapter.versions()
    return Started(warmup, bool(gpus), layers, unaligned, notes, weights, versions, gpus=gpus)


def placement_notes(model: Any) -> list[str]:
    """Say which parts of the step that has just run fell back from the GPU."""
    if not devices.own_gpus():
        return []
    layers = adapter.all_layers(model) if model is not None else ()
    return placement.notes_on_step({layer.name for layer in layers})


def _may_start_slowly(job: LoadedJob) -> bool:
    """Whether the job has the user's own pipeline, with epochs of a known length."""
    return "your_dataset" in job.setup and not job.strategy and job.dataset.cardinality() > 3


def _epoch_start(job: LoadedJob, first: float) -> float:
    """Return the wait for each epoch's first batch, if it is long.

    The first epoch may also have waited for what happens once, such as an import.
    """
    if first < LONG_START_SECONDS:
        return 0.0
    shuffles = any("Shuffle" in type(stage).__name__ for stage in caches.stages(job.dataset))
    if shuffles and first > 8 * LONG_START_SECONDS:
        return first
    again = min(first, first_batch_seconds(iter(job.dataset)))
    return again if again > LONG_START_SECONDS else 0.0


def rest(job: LoadedJob) -> Program[None]:
    """Leave `fit`, so that the pipeline's threads end."""
    job.fit = None
    if "COORDINATOR" in job.setup:
        job.setup["COORDINATOR"].join()
    yield LEAVE
    return_free_memory()


def block(job: LoadedJob, seconds: float) -> Program[Block]:
    watch = Stopwatch(job)
    while not watch.nearest_to(seconds):
        watch.add((yield STEP))
    return watch.stop()


def starved_block(job: LoadedJob, seconds: float, gap: float) -> Program[Block]:
    """Time a block for a pipeline whose waits went on while it was suspended.

    Throws away what it gained that way, then times from one step that had to wait for its batch
    to another. `gap` is the pipeline's usual time between batches.
    """

    def starved(step: Step) -> bool:
        return step.input_seconds is None or step.input_seconds >= gap / 10

    assert job.fit
    draining = Stopwatch(job)
    while draining.seconds < 2 * seconds + 10 * gap:
        asked = time.monotonic()
        job.fit.next_batch()
        if time.monotonic() - asked > gap / 2 and draining.seconds > SHORTEST_DRAIN_SECONDS:
            break
    if job.step_seconds:  # workers in step cannot each choose where to begin and end
        return (yield from block(job, 2 * seconds))
    lead_in = Stopwatch(job)
    while not starved((yield STEP)) and lead_in.seconds < seconds:
        pass
    watch = Stopwatch(job)
    while True:
        step = yield STEP
        watch.add(step)
        # Where input keeps up, no step is starved, and any step will do.
        enough = seconds if starved(step) else 2 * seconds
        if watch.seconds >= enough and watch.nearest_to(0):
            return watch.stop()


def pipeline_alone(job: LoadedJob, seconds: float, drain: bool = False) -> Block:
    """Take batches without training on them."""
    assert job.fit
    if drain:
        pipeline_alone(job, seconds / 2)
    watch, batches = Stopwatch(job), 0
    while watch.seconds < seconds or batches < 2:
        watch.add(Step(count_examples(job.fit.next_batch()), 0.0, None))
        batches += 1
    return watch.stop()


def works_ahead(job: LoadedJob, gap: float) -> bool:
    """Whether the pipeline gets on with its work while nobody is asking for a batch."""
    assert job.fit
    fit = job.fit

    def fetch_after(pause: float) -> float:
        time.sleep(pause)
        asked = time.monotonic()
        fit.next_batch()
        return time.monotonic() - asked

    return any(fetch_after(gap) < 0.8 * gap for _ in range(3))


def synthetic_blocks(job: LoadedJob, count: int, seconds: float) -> Program[list[Block]]:
    """Train on one batch over and over, so that input costs nothing."""
    assert job.fit
    batch = job.fit.next_batch()
    if job.strategy:
        first = iter(job.dataset)  # not yet divided among replicas
        batch = next(first)
    yield job.new_fit(synthetic.repeated(batch, job.dataset.element_spec, stage=not job.strategy))
    blocks = []
    for _ in range(count):
        blocks.append((yield from block(job, seconds)))
    return_free_memory()
    return blocks


def trace(job: LoadedJob, logdir: str, steps: int) -> Program[Path]:
    assert job.fit
    if "CLUSTER" in job.setup and job.setup["CLUSTER"].rank:  # the first worker's trace is kept
        logdir = tempfile.mkdtemp()
    tracer, gpus = StepTracer(logdir), devices.own_gpus()
    job.fit.around_fetch = tracer.input_wait
    tracer.start()
    for number in range(steps):
        tracer.begin_step(number)
        yield STEP
        devices.wait_for(gpus)
        tracer.end_step()
    job.fit.around_fetch = contextlib.nullcontext
    file = tracer.stop()
    return_free_memory()
    return file


def peak_memory() -> PeakMemory:
    gpu = devices.peak_memory()
    with contextlib.suppress(OSError, IndexError):
        status = Path("/proc/self/status").read_text()
        return PeakMemory(1024 * int(status.split("VmHWM:")[1].split()[0]), gpu)
    unit = 1 if sys.platform == "darwin" else 1024
    return PeakMemory(unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, gpu)


def return_free_memory() -> None:
    """Give the heap's free memory back to the system.

    Compiling and profiling leave hundreds of MB of holes in it, which glibc would keep.
    """
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _forget_peak_memory() -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _unaligned_layers(model: Any) -> list[str]:
    widths = {
        layer.name: getattr(layer, "units", None) or getattr(layer, "filters", None)
        for layer in adapter.all_layers(model)
    }
    return [f"{name} ({size})" for name, size in widths.items() if type(size) is int and size % 8]
