import contextlib
import json
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.common.folders import cache_folder
from workbench.diagnostics import spans
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.report import build_profile, open_recording
from workbench.diagnostics.samples import GpuSample, GpuSeries, Samples
from workbench.diagnostics.trace import read_trace
from workbench.diagnostics.traces_folder import new_trace_folder, prune_traces
from workbench.errors import WorkbenchError


@pytest.fixture(scope="module")
def bert(outside_data):
    return outside_data / "traces" / "bert-8gpu.xplane.pb"


def test_a_real_gpu_trace(bert):
    trace = read_trace(bert)
    assert [
        (gpu.name, round(gpu.compute_seconds * 1e3, 1), round(gpu.step_seconds * 1e3, 1))
        for gpu in trace.gpus
    ] == [("GPU:4", 14.8, 19.9), ("GPU:6", 14.9, 21.3)]
    assert trace.gpu_utilization == pytest.approx(0.722, abs=0.001)
    assert trace.share_in_16_bits == pytest.approx(0.305, abs=0.001)
    assert sum(vars(trace.split).values()) == pytest.approx(1)


def test_a_log_directory_is_read_and_left_alone(bert, tmp_path):
    copy = shutil.copy(bert, tmp_path)
    profile = open_recording(tmp_path)
    assert profile.diagnosis.verdict == "compute-bound"
    assert len(json.dumps(profile.to_dict())) < 10_000
    assert list(map(str, tmp_path.iterdir())) == [copy]


def test_an_empty_gpu_trace_is_not_zero_percent(bert, tmp_path):
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    space = XSpace.FromString(bert.read_bytes())
    for plane in space.planes:
        if plane.name.startswith("/device:"):
            del plane.lines[:]
    (tmp_path / "host.xplane.pb").write_bytes(space.SerializeToString())
    profile = open_recording(tmp_path)
    assert (profile.gpu_utilization, profile.compute_share) == (None, None)
    assert "CUPTI" in str(profile)


def test_bad_files_are_refused(bert, tmp_path):
    with pytest.raises(WorkbenchError, match=r"no \.xplane\.pb file"):
        open_recording(tmp_path)
    file = tmp_path / "host.xplane.pb"
    with pytest.raises(WorkbenchError, match="does not exist"):
        open_recording(file)
    cases = {b"": "empty", bert.read_bytes()[:999_999]: "cut short", b"\x08\x01": "not a Tensor"}
    for content, cause in cases.items():
        file.write_bytes(content)
        with pytest.raises(WorkbenchError, match=cause):
            open_recording(file)


@settings(derandomize=True, max_examples=12, deadline=None, database=None)
@given(st.randoms())
def test_a_damaged_trace_is_read_or_refused(bert, tmp_path_factory, random):
    content = bytearray(bert.read_bytes())
    for _ in range(3):
        content[random.randrange(len(content))] = random.randrange(256)
    file = tmp_path_factory.getbasetemp() / "damaged.xplane.pb"
    file.write_bytes(content)
    with contextlib.suppress(WorkbenchError):
        assert 0 <= read_trace(file).gpu_utilization <= 1


SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted).map(tuple))


@settings(derandomize=True, deadline=None, database=None)
@given(SPANS, SPANS)
def test_spans_behave_as_sets(first, second):
    def points(stretches):
        return {point for start, end in stretches for point in range(start, end)}

    left, right = spans.merge(first), spans.merge(second)
    assert spans.length(left) == len(points(first))
    assert points(spans.intersect(left, right)) == points(first) & points(second)
    assert points(spans.subtract(left, right)) == points(first) - points(second)


def test_the_oldest_traces_are_pruned(monkeypatch, tmp_path):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    folders = [new_trace_folder("../cache=True") for _ in range(4)]
    for folder in folders:
        (folder / "trace").write_bytes(bytes(100))
    for age, folder in enumerate(folders[:3]):
        os.utime(folder, (age, age))
    prune_traces(limit=250)
    assert set(cache_folder("traces").iterdir()) == set(folders[2:])
    prune_traces(limit=0)  # a fresh one may still be in use
    assert list(cache_folder("traces").iterdir()) == folders[3:]


@pytest.mark.parametrize(("untraced", "expected"), [(0.0165, 0.9), (0.0594, 0.25), (0.01, 1.0)])
def test_utilisation_is_a_share_of_the_untraced_step(bert, untraced, expected):
    profile = build_profile(
        read_trace(bert), evidence=Evidence(step_seconds=untraced, input_wait=0.05)
    )
    assert profile.gpu_utilization == pytest.approx(expected, abs=0.005)
    assert profile.split.compute == profile.gpu_utilization
    shares = vars(profile.split).values()
    assert sum(shares) == pytest.approx(1) and min(shares) >= 0


def test_only_the_gpus_that_ran_kernels_are_counted(bert):
    loads = [0.7 if index in (4, 6) else 0.1 for index in range(8)]
    series = tuple(GpuSeries("V100", (GpuSample(0, load),)) for load in loads)
    assert build_profile(
        read_trace(bert), samples=Samples(gpus=series)
    ).nvml_utilization == pytest.approx(0.7)
