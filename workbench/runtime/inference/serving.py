"""Runs a variant through the lines that the user is given, and times it."""

import itertools
import runpy
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.outline.script import Script
from workbench.runtime import devices
from workbench.runtime.inference.making import allow_custom_layers
from workbench.runtime.loaded import LoadedJob
from workbench.runtime.protocol import Block

DIFFERENT_BATCHES = 4


def load_variant(job: LoadedJob, source: Path, custom: Script | None, threads: int) -> None:
    """Run the lines that load a variant. `custom` builds a model with the user's layers."""
    if not job.serving:
        devices.keep_to_first_gpu()
        if custom:
            tf.config.threading.set_intra_op_parallelism_threads(threads)  # too late afterwards
            allow_custom_layers(job, custom)
        job.serving = runpy.run_path(str(source))
        job.serving["examples"] = np.load(source.parent / "examples.npy", mmap_mode="r")


def predict_all(job: LoadedJob, batch_size: int) -> tuple[np.ndarray, list[str]]:
    """Return the outputs for every example, and the providers that ONNX Runtime ended with."""
    count = len(job.serving["examples"])
    batches = (_batch(job, first, batch_size) for first in range(0, count, batch_size))
    outputs = np.concatenate([job.serving["predict"](batch) for batch in batches])[:count]
    return outputs, job.serving["session"].get_providers() if "session" in job.serving else []


def predict_for(job: LoadedJob, batch_size: int, seconds: float) -> Block:
    predict = job.serving["predict"]
    batches = [_batch(job, n * batch_size, batch_size) for n in range(DIFFERENT_BATCHES)]
    predict(batches[-1])  # untimed: it wakes the threads, and pays for a new shape
    cpu_began, times = time.process_time(), [time.monotonic()]
    for batch in itertools.cycle(batches):
        predict(batch)
        times.append(time.monotonic())
        if times[-1] - times[0] >= seconds:
            break
    calls, cpu_seconds = len(times) - 1, time.process_time() - cpu_began
    latencies = tuple(np.diff(times).tolist())
    return Block(
        calls * batch_size, calls, sum(latencies), cpu_seconds, None, None, latencies=latencies
    )


def _batch(job: LoadedJob, first: int, size: int) -> Any:
    """Return a batch of the examples, always full, since a runtime may compile for each size."""
    return np.array(job.serving["examples"].take(range(first, first + size), 0, mode="wrap"))
