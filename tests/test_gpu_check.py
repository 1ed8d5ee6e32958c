import os
import zipfile

from benchmarks import common
from checks import gpu
from tests import fake_nvml
from tests.loading import TINY_MODEL
from tests.warm_start.plugin import WARM_PYTHON


def test_without_a_gpu_it_says_so_and_fails(monkeypatch, tmp_path, capsys):
    fake_nvml.install(monkeypatch)
    monkeypatch.chdir(tmp_path)
    assert gpu.main() == 1 and "needs an NVIDIA GPU" in capsys.readouterr().err
    assert os.listdir() == []


def test_a_job_that_ran_on_the_cpu_does_not_pass(bench):
    verdict, detail = gpu.outcome_of(lambda: gpu.utilisation(bench, {}))
    assert verdict == "FAILED" and "no GPU kernels" in detail
    assert gpu.outcome_of(lambda: gpu.knob(bench, {"tf32": False}))[0] == "skipped"
    assert gpu.outcome_of(lambda: gpu.knob(bench, {"batch_size": 10**6}))[0] == "FAILED"


def test_it_ends_in_one_file_with_every_outcome(photos, tmp_path, monkeypatch):
    def checks(bench):
        yield "Identical jobs", lambda: gpu.identical_jobs(bench, count=1)
        yield "Unbroken", lambda: gpu.unbroken_runs(bench, rounds=1)
        yield "Utilisation", lambda: gpu.utilisation(bench, {})

    rate_of = common.rate_of
    monkeypatch.setattr(common, "rate_of", lambda command: rate_of([*WARM_PYTHON, *command[1:]]))
    monkeypatch.setattr(gpu, "UNBROKEN_SECONDS", 0.5)
    job = {"data": photos, "model": TINY_MODEL, "image_size": 16, "batch_size": 8}
    assert not gpu.check_all(job, checks, tmp_path / "gpu-check.zip")
    assert os.listdir(tmp_path) == ["gpu-check.zip"]
    with zipfile.ZipFile(tmp_path / "gpu-check.zip") as archive:
        assert {"outcomes.md", "report.html", "debug.log"} <= set(archive.namelist())
        outcomes = archive.read("outcomes.md").decode()
    assert "of 1 were called different" in outcomes and "and unbroken" in outcomes
    assert "| Utilisation | FAILED |" in outcomes
