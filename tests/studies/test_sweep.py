import os

import keras
import pytest
import tensorflow as tf

import workbench as wb
from workbench.studies.sweep_values import entries_for
from workbench.views.charts.chart import to_png


@pytest.mark.alone
def test_a_sweep_measures_each_value_and_changes_nothing(bench):
    sweep = bench.sweep("cache", [False, True], seconds=0.5)
    off, on = sweep.points
    assert sweep.fastest is True and on.low < on.examples_per_second < on.high
    assert on.examples_per_second > off.examples_per_second and on.peak_memory > 1e8
    assert on.cpu_low <= on.cpu_utilization <= on.cpu_high and on.gpu_utilization is None
    assert on.seconds_per_epoch == pytest.approx(480 / on.examples_per_second)
    assert bench.config["cache"] is False and bench.history == []
    assert to_png(sweep.plot())


def test_a_batch_sweep_survives_running_out_of_memory():
    def batches(batch_size=4):
        megabytes = 1000 if batch_size >= 16 else 0
        ballast = tf.Variable(tf.random.uniform((megabytes, 250_000)))
        batch = tf.ones((batch_size, 4)), tf.range(batch_size) % 2
        return (
            tf.data.Dataset.from_tensors(batch)
            .repeat()
            .map(lambda x, y: (x + tf.size(ballast, tf.float32), y))
        )

    def model():
        return keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])

    with wb.Workbench(dataset=batches, model=model, memory_limit=700_000_000) as bench:
        sweep = bench.sweep("batch_size", seconds=0.3)
    assert [point.values["batch_size"] for point in sweep.points] == [4, 8, 16]
    assert sweep.points[-1].error_kind == "memory"
    assert sweep.largest == 8 and "8 is the largest batch that fits in 700 MB" in str(sweep)
    assert to_png(sweep.plot())


def test_two_knobs_give_a_heat_map(bench):
    sweep = bench.sweep({"intra_op_threads": [1, 2], "inter_op_threads": [1]}, seconds=0.2)
    rates = {p.values["intra_op_threads"]: p.examples_per_second for p in sweep.measured}
    assert [*rates] == [1, 2] and sweep.fastest == [max(rates, key=rates.get), 1]
    assert sweep.plot().axes[0].get_xlabel() == "inter_op_threads" and to_png(sweep.plot())


def test_alignment_tries_a_width_with_its_neighbours(bench):
    sweep = bench.sweep("alignment", [64], seconds=0.2)
    assert [point.values["width"] for point in sweep.measured] == [63, 64, 65]
    assert "63: " in str(sweep) and to_png(sweep.plot())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cahce",), "Did you mean"),
        (("cache", ["ram"]), "False, True or 'disk'"),
        (("batch_size", 8), "a list of values"),
        (("learning_rate",), "Give the values"),
        (("interleave", [2]), "needs tfrecords"),
    ],
)
def test_bad_sweeps_are_refused_before_anything_runs(bench, arguments, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        bench.sweep(*arguments)


def test_usual_values_that_this_job_cannot_use_are_left_out(bench):
    with bench._session.working() as context:
        bench._session.refresh(context)
        entries = entries_for(bench._session.job, {}, "progressive", None, context)
    assert [entry.values["progressive"] for entry in entries] == [False, "sampling", "resizing"]
    assert "needs augment='full'" in entries[0].reference.notes[0]


def test_a_worker_that_dies_of_bad_alloc_ends_a_batch_sweep():
    def batches(batch_size=4):
        if batch_size >= 8:  # as the C++ runtime ends a process
            os.write(2, b"terminate called after throwing an instance of 'std::bad_alloc'\n")
            os.abort()
        return tf.data.Dataset.from_tensors((tf.ones((batch_size, 4)), tf.range(batch_size) % 2))

    def model():
        return keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])

    with wb.Workbench(dataset=batches, model=model) as bench:
        sweep = bench.sweep("batch_size", [4, 8, 16], seconds=0.1)
    assert [point.error_kind for point in sweep.points] == [None, "memory"]
    assert "4 is the largest batch that fits" in str(sweep)


def test_a_point_is_labelled_with_the_value_that_runs(bench):
    with bench._session.working() as context:
        bench._session.refresh(context)
        job, knobs = bench._session.job, {"multiple_of_8": True}
        entries = entries_for(job, knobs, "batch_size", [4, 8, 12], context)
    assert [entry.values["batch_size"] for entry in entries] == [8, 16]
    assert [entry.plan.outline.batch_size for entry in entries] == [8, 16]
    assert "batch_size=4 runs as batch_size=8" in entries[0].reference.notes[0]
