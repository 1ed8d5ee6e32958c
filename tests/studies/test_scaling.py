import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.studies.scaling.cluster_runs import read_cluster_runs
from workbench.studies.scaling.result import from_waits, project


def log(folder, name, encoding="utf-8", **result):
    text = f"0: starting {{job}}\r\n0: {json.dumps(result)}\r\nslurmstepd: done\r\n"
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def test_the_projection_of_a_known_case():
    # 100 MB of gradients on 8 devices: each sends 175 MB, which is 0.14 s at 10 Gbit/s.
    first, *_, last = project(32, 0.14, 100_000_000, 10)
    assert (first.efficiency, first.examples_per_second) == pytest.approx((0.5, 8 * 32 / 0.28))
    assert 0.46 < last.efficiency < first.efficiency


def test_the_replica_that_waits_least_is_the_slowest():
    assert from_waits([0.5, 0.25]) == {"communication": 0.25, "slowest": 1, "slowest_lag": 0.25}


def test_runs_from_a_cluster_are_set_against_one_replica(tmp_path):
    files = [
        log(tmp_path, "a", examples_per_second=300, replicas=4, batch_size=128, waits=[0.1, 0.2]),
        log(tmp_path, "b", "utf-16", examples_per_second=200, replicas=4, batch_size=32),
        log(tmp_path, "c", examples_per_second=100, replicas=1, batch_size=32),
        log(tmp_path, "d", error="Lost <worker> 3."),
    ]
    study = read_cluster_runs(files)
    assert [(p.mode, p.efficiency) for p in study.points[2:]] == [("weak", 0.75), ("strong", 0.5)]
    assert "Lost &lt;worker&gt; 3." in study._repr_mimebundle_()["text/html"]
    assert "Add a run of one replica" in str(alone := read_cluster_runs(files[:1]))
    assert len(alone.plot().axes) == 2


KEYS = st.sampled_from(["examples_per_second", "replicas", "batch_size", "waits", "distribute"])
VALUES = st.none() | st.text(max_size=2) | st.floats() | st.integers(-1, 9) | st.lists(st.floats())


@settings(max_examples=80)
@given(st.dictionaries(KEYS, VALUES))
def test_any_result_is_read_or_refused_by_name(tmp_path_factory, result):
    file = log(tmp_path_factory.getbasetemp(), "any.log", **result)
    try:
        (point,) = read_cluster_runs([file]).points
    except wb.WorkbenchError as error:
        assert str(file) in str(error)
    else:
        assert point.examples_per_second == result["examples_per_second"] > 0
