import os

from checks import gpu
from tests import fake_nvml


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
