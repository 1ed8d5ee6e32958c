"""Ways into a job: its script as a module of this process, and a model that builds at once."""

import linecache
import os
import re
import tempfile
import types
import uuid
from unittest import mock

TINY_MODEL = f"{__file__}:tiny_model"  # for another process


def plan_of(bench, **knobs):
    with bench._session.working() as context:
        bench._session.job.refresh(context)
        return bench._session.job.plan(bench._session.knobs | bench._session.accept(knobs), context)


def load(bench, **knobs):
    """Import the script that workers would run with these knobs."""
    return as_module(plan_of(bench, **knobs).script.text)


def as_module(text):
    import keras

    keras.mixed_precision.set_global_policy("float32")
    name = f"<script {uuid.uuid4()}>"
    linecache.cache[name] = (0, None, text.splitlines(keepends=True), name)
    module = types.ModuleType("train")
    with mock.patch.dict(os.environ):  # a script may set variables, which workers would inherit
        exec(compile(text, name, "exec"), vars(module))
    return module


def running_stages(dataset):
    """The iterators that really run, once tf.data has optimised the pipeline."""
    from workbench.runtime.tracing import StepTracer

    with tempfile.TemporaryDirectory() as folder:
        tracer = StepTracer(folder)
        tracer.start()
        for _ in zip(range(3), dataset, strict=False):
            pass
        chains = re.findall(rb"Iterator::([A-Za-z0-9:]+)", tracer.stop().read_bytes())
    return {re.sub(r"V\d$", "", name) for chain in chains for name in chain.decode().split("::")}


def tiny_model(input_shape, num_classes):
    import keras

    layers = keras.layers
    return keras.Sequential(
        [keras.Input(input_shape), layers.GlobalAveragePooling2D(), layers.Dense(num_classes)]
    )
