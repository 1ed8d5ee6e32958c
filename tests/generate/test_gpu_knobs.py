"""Knobs for a GPU: refused here, and their code run against TensorFlow's real API."""

import os
from dataclasses import replace
from unittest import mock

import pytest
import tensorflow as tf

import workbench as wb
from tests.loading import as_module, running_stages
from workbench.jobs.generated.outlines import script_for
from workbench.outline.hardware import Hardware

GPU_KNOBS = ("prefetch_to_device", "tf32", "gpu_private_threads", "nvtx")


def script_for_a_gpu(bench, **knobs):
    bench.script()
    spec = replace(bench._session.job.state.spec, hardware=Hardware(2, gpu="A100"))
    return script_for(spec, bench.config | knobs).text


@pytest.mark.parametrize("knob", GPU_KNOBS)
def test_it_is_refused_on_a_cpu(bench, knob):
    with pytest.raises(wb.WorkbenchError, match="needs a GPU"):
        bench.toggle({knob: True})


def test_tf32(bench):
    for value in (False, True):
        as_module(script_for_a_gpu(bench, tf32=value))
        assert tf.config.experimental.tensor_float_32_execution_enabled() is value


def test_gpu_private_threads(bench):
    with mock.patch.dict(os.environ):
        exec(script_for_a_gpu(bench, gpu_private_threads=True), {"__name__": "train"})
        assert os.environ["TF_GPU_THREAD_MODE"] == "gpu_private"


def test_nvtx_marks_each_step_and_prefetch_to_device_stages_batches(bench):
    text = script_for_a_gpu(bench, nvtx=True, prefetch_to_device=True, batch_size=240)
    module = as_module(text.replace('"/gpu:0"', '"/cpu:0"'))
    assert {"Prefetch", "Generator"} <= running_stages(module.make_dataset())
    with mock.patch.object(module.nvtx, "pop_range", wraps=module.nvtx.pop_range) as ends:
        module.train(epochs=1)
    assert ends.call_count == 2
