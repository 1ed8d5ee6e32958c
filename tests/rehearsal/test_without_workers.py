"""Decisions about a GPU that need no running job."""

import ast
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

from tests.generate import made_up
from workbench.generate.predicting import predict_source
from workbench.jobs.generated.job import usual_image_size, usual_model
from workbench.jobs.generated.outlines import as_written, outline_for
from workbench.knobs.proposal import Findings
from workbench.outline.hardware import Hardware
from workbench.outline.requests import Original
from workbench.runtime.protocol import blames_memory
from workbench.studies import losses
from workbench.workers.worker import Worker


@pytest.mark.parametrize(
    "message",
    [
        "Dst tensor is not initialized.",
        "failed to allocate 2.00GiB from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "No algorithm worked!  Error messages:",
        "Autotuning failed for HLO: %custom-call",
    ],
)
def test_a_full_gpus_errors_count_as_lack_of_memory(message):
    assert blames_memory(message) and not blames_memory("Graph execution error: bad shapes")


@pytest.mark.parametrize(
    ("gigabytes", "job"),
    [
        (40, ("resnet50", 224)),
        (16, ("resnet50", 160)),
        (8, ("resnet50", 112)),
        (4, ("small_resnet", 64)),
    ],
)
def test_the_default_job_shrinks_with_the_card(gigabytes, job):
    card = Hardware(8, gpu="GPU", gpu_memory=gigabytes * 10**9)
    assert (usual_model(card), usual_image_size(card)) == job


def test_a_script_leaves_cuda_alone_until_the_users_file_has_run():
    script = made_up.script_of(made_up.on_pipeline(hardware=made_up.GPU))
    ahead, found, _ = script.text.partition('import_file("/project/job.py"')
    assert found and "ALLOW_GROWTH" in ahead and "list_physical_devices" not in ahead


@pytest.mark.parametrize(("runtime", "preloads"), [("onnx", False), ("onnx_cuda", True)])
def test_onnx_runtime_is_shown_where_pip_put_cuda(runtime, preloads):
    original, options = (
        Original((8,), "float32", False, 0, True),
        {"runtime": runtime, "threads": 0},
    )
    text = predict_source(options, "model.onnx", original, None, made_up.GPU)
    assert ("preload_dlls()" in text.partition("InferenceSession")[0]) is preloads


@pytest.mark.parametrize(("capability", "alike"), [((8, 0), True), ((7, 0), False)])
def test_the_loss_check_allows_for_tf32s_rounding(monkeypatch, capability, alike):
    """A model that magnifies rounding tenfold in each step, from the second on."""

    def curve(context, plan, steps, nudge=0):
        error = nudge or plan.error
        return [1 + error * min(10**step, 150) * bool(step) for step in range(steps)]

    monkeypatch.setattr(losses, "loss_curve", curve)
    context = SimpleNamespace(hardware=Hardware(8, gpu="GPU", gpu_capability=capability))
    config = {"steps_per_execution": 1, "tf32": None}
    before, after = (
        SimpleNamespace(config=config, error=error, loss_steps=8) for error in (0, 2**-11)
    )
    assert losses.learns_alike(context, before, after) is alike


def test_a_worker_has_a_size_where_the_system_hides_its_private_memory():
    process = psutil.Process()
    with mock.patch.object(psutil.Process, "memory_full_info", side_effect=psutil.AccessDenied):
        assert Worker.memory(SimpleNamespace(_process=process)) > 10**7


@pytest.mark.parametrize("input_cost", [0.0, 0.6])
@pytest.mark.parametrize("capability", [(6, 0), (7, 5), (9, 0)])
def test_what_knobs_propose_on_a_gpu_can_be_written(capability, input_cost):
    hardware = Hardware(16, gpu="GPU", gpu_capability=capability, devices=("gpu-0",))
    spec = made_up.on_images(hardware=hardware)
    checklist, written = spec.job.checklist(), as_written(spec.job, spec)
    outline, proposed = outline_for(spec, written), set()
    for knobs in ({}, {"amp": True, "xla": True, "batch_size": 30}):
        config = written | knobs
        on = frozenset(name for name, value in config.items() if value)
        found = Findings(input_cost, 0.2, 0.8 - input_cost, config=config, knobs_on=on)
        for proposal in checklist.propose(outline_for(spec, config), found):
            proposed |= proposal.knobs.keys()
            ast.parse(made_up.script_of(spec, **proposal.knobs).text)
    assert {"xla", "prefetch_to_device"} <= proposed and "onednn" not in proposed
    assert ("amp" in proposed) == (capability >= (7, 0))
    refused = {knob.name for knob in checklist if knob.obstacle(outline.job)}
    assert "prefetch_to_device" not in refused and ("tf32" in refused) == (capability < (8, 0))
