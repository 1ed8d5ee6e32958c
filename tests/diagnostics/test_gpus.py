import os
import subprocess
import sys
import time

import pytest

from tests.fake_nvml import FakeGpu, install
from workbench.diagnostics.gpus import gpu_memory_holders, visible_gpus
from workbench.diagnostics.report import build_profile
from workbench.diagnostics.sampling import Sampler
from workbench.outline.hardware import Hardware

GB = 10**9


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        (None, ["GPU-aa", "GPU-ab", "MIG-x"]),
        ("1, 0", ["GPU-ab", "GPU-aa"]),
        ("GPU-ab", ["GPU-ab"]),
        ("GPU-a", []),  # a prefix of two
        ("MIG-y", ["MIG-y"]),
        ("0,-1,1", ["GPU-aa"]),
        ("7", []),
        ("", []),
    ],
)
def test_cuda_visible_devices_is_honoured(monkeypatch, chosen, expected):
    divided = FakeGpu(
        "GPU-cc", mig_slices=[FakeGpu(u, capability=None) for u in ("MIG-x", "MIG-y")]
    )
    install(monkeypatch, FakeGpu("GPU-aa"), FakeGpu("GPU-ab"), divided)
    if chosen is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert [(gpu.uuid, gpu.compute_capability) for gpu in visible_gpus()] == [
        (uuid, (7, 0)) for uuid in expected
    ]


def test_no_driver_means_no_gpus(monkeypatch):
    install(monkeypatch)
    assert visible_gpus() == ()
    assert gpu_memory_holders([]) is None


@pytest.mark.parametrize(
    ("processes", "expected"),
    [
        ({os.getpid(): 14 * GB, 5_000_001: GB}, "This Python session holds 14 GB of the 16 GB"),
        ({os.getppid(): 14 * GB, 5_000_001: GB}, f"Process {os.getppid()} "),
        ({5_000_002: None}, "workers or other processes"),  # a container, or WSL
        ({5_000_001: 14 * GB, os.getpid(): GB}, None),
    ],
)
def test_memory_holders_are_named(monkeypatch, processes, expected):
    install(monkeypatch, FakeGpu(memory_used=15 * GB, processes=processes))
    sentence = gpu_memory_holders([5_000_001])
    assert sentence is None if expected is None else expected in sentence


def sample(pid):
    deadline = time.monotonic() + 10
    with Sampler(pid) as sampler:
        while len(sampler.samples().host) < 2:
            assert time.monotonic() < deadline, "The sampler has died."
            sum(range(10_000))
            time.sleep(0)
    return sampler.samples()


def test_counters_are_in_si_units_and_missing_ones_are_none(monkeypatch):
    busy = FakeGpu(utilization=80, milliwatts=250_000, pcie_kilobytes=1000, throttle_bits=0x5)
    install(monkeypatch, busy, FakeGpu("GPU-idle"), FakeGpu("GPU-wsl", utilization=None))
    samples = sample(os.getpid())
    first = samples.gpus[0].samples[0]
    assert (first.power, first.pcie_to_gpu, first.throttle_reasons) == (250, 1024e3, ("power cap",))
    assert samples.gpus[2].samples[0].utilization is None
    assert samples.nvml_utilization == pytest.approx(0.8)
    assert samples.cpu_utilization > 0
    assert "power cap" in str(build_profile(None, samples=samples, expect_gpu=True))
    assert build_profile(None, samples=samples, expect_gpu=False).nvml_utilization is None


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ["A100", "GTX 1080"]),
        ({"CUDA_VISIBLE_DEVICES": "1"}, ["GTX 1080"]),
        ({"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, ["A100"]),
    ],
)
def test_gpus_of_mixed_kinds_are_numbered_as_cuda_does(monkeypatch, variables, expected):
    install(monkeypatch, FakeGpu("GPU-a", "GTX 1080", (6, 1)), FakeGpu("GPU-b", "A100", (8, 0)))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [gpu.name for gpu in visible_gpus()] == expected


def test_a_garbled_name_stops_nothing(monkeypatch):
    install(monkeypatch, FakeGpu(name=b"\xf8\x95\xa0", utilization=80))
    assert visible_gpus()[0].name == "NVIDIA GPU"
    assert sample(os.getpid()).nvml_utilization == pytest.approx(0.8)


@pytest.mark.parametrize(
    "calls",
    [
        ("Temperature", "CurrentClocksThrottleReasons"),
        ("TemperatureV", "CurrentClocksEventReasons"),
    ],
)
@pytest.mark.parametrize("missing_from", ["driver", "pynvml"])
def test_either_name_of_a_renamed_call_will_do(monkeypatch, calls, missing_from):
    install(monkeypatch, FakeGpu(temperature=88, throttle_bits=0x20), lacking=calls)
    if missing_from == "pynvml":
        for call in calls:
            monkeypatch.delattr(f"pynvml.nvmlDeviceGet{call}")
    first = sample(os.getpid()).gpus[0].samples[0]
    assert (first.temperature, first.throttle_reasons) == (88, ("temperature",))


def test_readings_that_cover_the_time_before_the_job_are_left_out(monkeypatch):
    gpu = FakeGpu(window=0.2)
    install(monkeypatch, gpu)
    gpu.set_load(90)
    with Sampler(os.getpid()) as sampler:
        while sampler.samples().nvml_utilization is None:
            time.sleep(0.01)
    assert sampler.samples().nvml_utilization == pytest.approx(0.9)
    assert sampler.settling_seconds == pytest.approx(0.4, abs=0.01)


def test_an_unknown_window_is_taken_for_the_longest(monkeypatch):
    install(monkeypatch, FakeGpu(keeps_history=False))
    with Sampler(None) as sampler:
        assert sampler.settling_seconds == 2


def test_the_load_on_other_gpus_is_not_the_jobs(monkeypatch):
    install(monkeypatch, FakeGpu(utilization=20), FakeGpu("GPU-b", utilization=100))
    profile = build_profile(None, samples=sample(os.getpid()), expect_gpu=True)
    assert profile.nvml_utilization == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("name", "capability", "expected"),
    [
        ("NVIDIA GeForce GTX 1660 Ti", (7, 5), False),
        ("NVIDIA T1000 8GB", (7, 5), False),
        ("NVIDIA GeForce MX450", (7, 5), False),
        ("Tesla P100", (6, 0), False),
        ("Tesla T4", (7, 5), True),
        ("Quadro RTX 4000", (7, 5), True),
        ("NVIDIA GeForce MX570", (8, 6), True),
    ],
)
def test_knobs_and_doctor_agree_on_tensor_cores(monkeypatch, name, capability, expected):
    install(monkeypatch, FakeGpu(name=name, capability=capability))
    assert visible_gpus()[0].has_tensor_cores is expected
    assert Hardware(2, gpu=name, gpu_capability=capability).has_tensor_cores is expected


def test_a_process_that_has_ended_has_no_counters():
    process = subprocess.Popen([sys.executable, "-c", ""])
    process.wait()
    assert sample(process.pid).cpu_utilization is None


def test_profiling_loads_no_heavy_library():
    code = (
        "import sys\nfrom workbench.diagnostics import doctor, report, sampling"
        "\nassert not {'tensorflow', 'matplotlib', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
