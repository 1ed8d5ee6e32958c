"""The readers, on what a real GPU recorded of a job whose load is known."""

import json
from pathlib import Path
from statistics import fmean

import pytest

from workbench.diagnostics.report import open_recording
from workbench.diagnostics.trace import read_trace

FOLDER = Path(__file__).with_name("h100")
JOBS = [json.loads(line) for line in (FOLDER / "traces.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job["file"])
def test_a_trace_agrees_with_nvml_and_with_the_jobs_own_clock(job):
    trace = read_trace(FOLDER / job["file"])
    nvml = fmean(value for _, value in job["nvml"] if value is not None)
    untraced = trace.over_untraced_step(job["untraced_step_seconds"])
    assert untraced.gpu_utilization == pytest.approx(nvml, abs=0.015)
    assert trace.step_seconds == pytest.approx(job["traced_step_seconds"], rel=0.01)
    assert len(trace.timeline.steps) == 4


@pytest.mark.parametrize(("dtype", "share"), [("float32", 0), ("float16", 1), ("bfloat16", 1)])
def test_a_hoppers_kernels_get_their_type(dtype, share):
    trace = read_trace(FOLDER / f"jax-{dtype}.xplane.pb")
    assert trace.share_in_16_bits == pytest.approx(share, abs=0.001)
    assert trace.knobs_on & {"xla", "amp"} == ({"xla", "amp"} if share else {"xla"})


@pytest.mark.parametrize(
    "name",
    [
        "smi-query.csv",
        "smi-query-nounits.csv",
        "smi-dmon.log",
        "smi-dmon-timed.log",
        "smi-loop.log",
    ],
)
def test_every_form_of_log_shows_the_three_loads(name):
    (gpu,) = open_recording(FOLDER / name).samples.gpus
    readings = [sample.utilization for sample in gpu.samples]
    assert readings[0] == readings[-1] == 0
    for duty in (0.25, 0.5, 1.0):  # of which a little goes to launching kernels
        assert sum(0.85 * duty <= each <= duty for each in readings) >= 2
    assert 600 < max(sample.power for sample in gpu.samples) < 720
