"""A failure is a result: it names its cause, puts the knob back, and breaks nothing."""

import os
import time

import pytest

import workbench as wb
from tests import fake_nvml
from tests.loading import tiny_model


def faulty(batch_size=8, fault="", ballast_mb=0):
    import numpy as np
    import tensorflow as tf

    if fault == "raise":
        raise ValueError("<b>no such file</b>")
    if fault == "abort":
        os.abort()
    if fault == "memory":
        tf.random.uniform((10**6, 10**6, 100))
    if fault == "hang":
        time.sleep(1000)
    if fault == "cuda":
        raise RuntimeError("failed to create cublas handle")
    tf.ballast = np.ones(ballast_mb * 10**6, "uint8")
    images = tf.fill((64, 4, 4, 3), float("nan") if fault == "nan" else 1.0)
    return tf.data.Dataset.from_tensor_slices((images, tf.range(64) % 2)).batch(batch_size)


@pytest.fixture(scope="module")
def fragile():
    with wb.Workbench(dataset=faulty, model=tiny_model) as bench:
        yield bench


@pytest.mark.parametrize(
    ("fault", "kind", "cause"),
    [
        ("raise", "error", 'raise ValueError("<b>no such file</b>")'),
        ("abort", "crash", "SIGABRT"),
        ("memory", "memory", "Out of memory"),
        ("nan", "diverged", "NaN"),
    ],
)
def test_a_failure_is_a_result(fragile, fault, kind, cause):
    result = fragile.toggle({"dataset.fault": fault})
    assert result.verdict == "failed" and cause in result.error and cause in result.after.error
    assert result.error_kind == result.after.error_kind == kind
    assert result.speedup is None and fragile.history[-1] is result
    assert fragile.config["dataset.fault"] == ""
    unwatch = fragile.watch(lambda progress: progress.phase == "timing" and fragile.stop())
    assert fragile.compare({}, {"prefetch": True}).pairs == 1
    unwatch()


@pytest.mark.alone
def test_a_job_past_its_time_limit_fails():
    with wb.Workbench(dataset=faulty, model=tiny_model, time_limit=6) as bench:
        result = bench.toggle({"dataset.fault": "hang"})
        assert "time limit" in result.error and result.error_kind == "timeout"
        bench._session.time_limit = 300
        assert bench.compare({}, {}, seconds=0.3).pairs > 0


def test_whoever_holds_the_gpus_memory_is_named(monkeypatch):
    held = 15_500_000_000
    fake_nvml.install(
        monkeypatch, fake_nvml.FakeGpu(memory_used=held, processes={os.getpid(): held})
    )
    monkeypatch.setattr("workbench.diagnostics.hardware.has_cuda_extra", lambda _: True)
    with wb.Workbench(dataset=faulty, model=tiny_model) as bench:
        error = bench.run({"dataset.fault": "cuda"}).error
    assert "kernel" in error.partition("\n")[0] and "ALLOW_GROWTH" in error


def test_two_jobs_that_do_not_fit_together_alternate_by_restart():
    job = {"dataset": faulty, "model": tiny_model, "memory_limit": 800_000_000}
    with wb.Workbench(**job, **{"dataset.ballast_mb": 450}) as bench:
        result = bench.compare({}, {"batch_size": 4}, seconds=1)
        assert result.pairs >= 1 and any("restarted for each" in note for note in result.notes)
        assert result.before.profile and result.after.profile
        assert "800 MB" in bench.toggle({"dataset.ballast_mb": 1000}).error
