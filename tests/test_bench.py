"""The main job, on real workers. Effects are planted large: no test depends on a close call."""

import json
import time
from pathlib import Path

import pytest

import workbench as wb
from tests.loading import tiny_model


@pytest.mark.alone
def test_a_toggle_is_measured_profiled_and_can_be_undone(bench):
    phases = []
    bench.watch(lambda progress: progress.background or phases.append(progress.phase))
    result = bench.toggle(cache=True)
    assert result.verdict == "faster" and 1 < result.low < result.speedup < result.high
    assert result.sentence.startswith("cache: ") and "+    dataset = dataset.cache()" in result.diff
    assert result.before.input_wait > result.after.input_wait
    assert result.after.warmup.cache_fill_seconds > 0 == result.before.warmup.cache_fill_seconds
    assert phases.index("timing") < phases.index("verdict") < phases.index("profiling")
    for run in (result.before, result.after):
        assert run.gpu_utilization is None and run.peak_gpu_memory is None
        assert run.peak_memory > 1e8 and 0 < run.cpu_utilization <= 1
        assert run.profile.trace_file.match("plugins/profile/*/*.xplane.pb")
    assert result.before.profile.diagnosis.verdict == "input-bound"
    assert result.before.profile.stages[0].name == "decode"
    assert "no GPU" in result.plot().axes[1].get_title("left")
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert document["after"]["config"]["cache"] is True and document["verdict"] == "faster"
    assert bench.config["cache"] is True and bench.history == [result]
    assert ".cache()" in bench.script()
    bench.undo()
    assert bench.config["cache"] is False and bench.history == []


def test_a_data_knob_costs_no_retrace_and_compare_changes_nothing(bench):
    first = bench.compare({}, {}, seconds=0.5)
    second = bench.compare({}, {"prefetch": 2}, seconds=0.5)
    assert first.pairs > 0 and bench.history == [] and bench.config["prefetch"] is False
    compiled = [
        {r.before.warmup.compile_seconds, r.after.warmup.compile_seconds} for r in (first, second)
    ]
    assert compiled[0] == compiled[1]


def test_a_toggle_that_leaves_the_script_unchanged_says_so(bench):
    result = bench.toggle(batch_size=30)
    assert (result.verdict, result.pairs) == ("same", 0)
    assert "script is unchanged" in str(result)


def test_unresolved_says_what_more_time_buys_and_can_be_continued(bench):
    short = bench.compare({}, {}, seconds=0.2)
    assert short.verdict == "unresolved" and " s " in short.remark
    longer = bench.measure_longer(short, seconds=1)
    assert longer.pairs > short.pairs and longer.seconds > short.seconds
    assert longer._blocks[0][: short.pairs] == short._blocks[0]


def test_stop_keeps_what_is_known(bench):
    bench.watch(lambda progress: progress.phase == "timing" and bench.stop())
    result = bench.toggle(prefetch=True)
    assert (result.pairs, result.verdict) == (1, "unresolved")
    assert bench.config["prefetch"] == "auto"


@pytest.mark.alone
def test_run_gives_one_profiled_configuration(bench):
    run = bench.run({"prefetch": True})
    assert run.low < run.examples_per_second < run.high and run.loss > 0
    assert run.profile.evidence.ceiling and run.profile.evidence.pipeline_rate
    assert "images/s" in str(run) and "<img" in run._repr_mimebundle_()["text/html"]


def test_bad_input_is_refused_and_changes_nothing(bench, photos):
    for knobs, message in [
        ({"cahce": True}, "Did you mean 'cache'"),
        ({"xla": True, "tf_function": False}, "needs tf_function=True"),
        ({"batch_size": 10**6}, "fewer than a batch"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            bench.toggle(knobs)
    assert bench.history == [] and bench.config["batch_size"] == 30
    for arguments, message in [
        ({"model": "smal_resnet"}, "Did you mean 'small_resnet'"),
        ({"preset": "fast"}, "keras_defaults"),
        ({"data": photos / "nowhere"}, "nothing is at"),
        ({"data": photos, "dataset": print}, "not both"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.Workbench(**arguments)


def test_a_cache_is_refused_when_the_whole_set_would_not_fit(photos):
    with (
        wb.Workbench(photos, image_size=2000, memory_limit=500_000_000) as bench,
        pytest.raises(wb.WorkbenchError, match=r"48 images of 2000 x 2000 would hold 576 MB"),
    ):
        bench.toggle(cache=True)


@pytest.mark.alone
def test_a_pipeline_that_waits_is_timed_from_empty_buffers():
    """Short blocks would let the readers' sleep run on while the worker is suspended."""

    def sleepy(batch_size=8):
        import tensorflow as tf

        def read(index):
            tf.numpy_function(lambda: time.sleep(0.04) or 0, [], tf.int64)
            return tf.zeros((8, 8, 3)), index % 2

        return tf.data.Dataset.range(10**6).map(read, num_parallel_calls=8).batch(batch_size)

    with wb.Workbench(dataset=sleepy, num_classes=2, data_threads=10) as bench:
        result = bench.compare({}, {"prefetch": 4}, seconds=6)
    assert any("empty buffers" in note for note in result.notes)
    assert result.after.examples_per_second < 1.1 * 8 / 0.04  # what the sleeps allow at best
    assert result.after.profile.diagnosis.verdict == "limited by storage"


def test_closing_ends_the_workers_and_keeps_the_config(photos):
    with wb.Workbench(photos, tiny_model, image_size=16) as bench:
        bench._session.background.wait()
        pids = [worker.pid for worker in bench._session.pool.workers]
    assert pids and not any(Path(f"/proc/{pid}").exists() for pid in pids)
    assert bench.config["batch_size"] == 32
    with pytest.raises(wb.WorkbenchError, match="closed"):
        bench.run()
