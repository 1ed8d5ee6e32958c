"""A GPU that the driver sees, and that the installed TensorFlow may not be able to use."""

import warnings

import pynvml
import pytest

from tests.fake_nvml import FakeGpu, install
from workbench.common.interpreter import Interpreter
from workbench.diagnostics import hardware
from workbench.diagnostics.doctor import examine
from workbench.diagnostics.tensorflow_facts import TensorFlowFacts, ask_tensorflow

A100 = FakeGpu(name="A100", capability=(8, 0))
WORKING = TensorFlowFacts(gpus=1, cuda=True)


def install_packages(monkeypatch, versions):
    """`versions` gives the version of an nvidia- package, or None for one that is missing."""
    real = Interpreter.version_of

    def version(python, name):
        return versions(name) if name.startswith("nvidia-") else real(python, name)

    monkeypatch.setattr(Interpreter, "version_of", version)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")


def problems(facts):
    return " ".join(f"{f.detail} {f.fix}" for f in examine(facts).findings if f.status == "problem")


def test_another_frameworks_cudnn_does_not_make_a_gpu_job(monkeypatch, tmp_path):
    install(monkeypatch, A100)
    install_packages(monkeypatch, lambda name: "9.10" if "cudnn" in name else None)
    (tmp_path / "nvidia" / "cudnn").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(hardware, "ask_tensorflow", lambda _: TensorFlowFacts(cuda=True))
    with pytest.warns(UserWarning, match=r"A100.*run on the CPU.*tensorflow\[and-cuda\]"):
        assert hardware.find_hardware().gpu is None


@pytest.mark.parametrize(("version", "asked"), [("9.20", False), (None, True)])
def test_tensorflow_is_asked_only_without_its_own_libraries(monkeypatch, version, asked):
    install(monkeypatch, A100)
    install_packages(monkeypatch, lambda name: version)
    calls = []
    monkeypatch.setattr(hardware, "ask_tensorflow", lambda _: calls.append(1) or WORKING)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert hardware.find_hardware().gpu == "A100"
    assert bool(calls) is asked


def test_a_driver_that_is_too_old(monkeypatch):
    install(monkeypatch, A100, cuda_version=11040)
    install_packages(monkeypatch, lambda name: "9.20")
    monkeypatch.setattr(hardware, "ask_tensorflow", lambda _: TensorFlowFacts(cuda=True))
    with pytest.warns(UserWarning, match="runs CUDA 11.*Update the NVIDIA driver"):
        assert hardware.find_hardware().gpu is None


@pytest.mark.parametrize(
    ("capability", "cudnn", "works"),
    [((7, 0), "9.11.0.98", False), ((7, 0), "9.10.2.21", True), ((7, 5), "9.11.0.98", True)],
)
def test_a_cudnn_that_has_dropped_the_gpu(monkeypatch, capability, cudnn, works):
    install(monkeypatch, FakeGpu(capability=capability))
    install_packages(monkeypatch, lambda name: cudnn)
    assert ("<9.11" not in problems(WORKING)) is works
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        hardware.find_hardware()
    assert (not raised) is works


def test_a_gpu_that_is_newer_than_the_build(monkeypatch, tmp_path):
    (tmp_path / "tensorflow.py").write_text(
        "import sys\nfrom unittest.mock import Mock\n"
        "config = Mock(list_physical_devices=lambda kind: ['GPU:0'])\n"
        "test = Mock(is_built_with_cuda=lambda: True)\n"
        "print('TensorFlow was not built with CUDA kernel binaries compatible with compute "
        "capability 12.0. CUDA kernels will be jit-compiled from PTX', file=sys.stderr)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    install(monkeypatch, FakeGpu(capability=(12, 0)))
    assert "no kernels built for compute capability 12.0." in problems(ask_tensorflow())


def test_exclusive_mode(monkeypatch):
    install(monkeypatch, FakeGpu(compute_mode=pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS))
    assert "nvidia-smi -c DEFAULT" in problems(WORKING)
