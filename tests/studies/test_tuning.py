"""The search, on a job whose effects are planted large."""

import time

import keras
import pytest
import tensorflow as tf

import workbench as wb
from tests.loading import plan_of
from workbench.knobs.checklist import BUILT_IN
from workbench.measure.history import gains_since_start
from workbench.studies.losses import learns_alike, loss_curve
from workbench.views.charts.chart import to_png


def batches(needless_work=2, real_inputs=2, overwrite=False, delete=0):
    """Less of either makes it faster, but only the first leaves the loss alone."""
    assert not (overwrite or delete), "a switch was flipped unasked"

    def work():
        until = time.thread_time() + 0.005 * (min(needless_work, 3) ** 2 + min(real_inputs, 3) ** 2)
        while time.thread_time() < until:
            pass

    def load(index):
        tf.numpy_function(work, [], [])
        return tf.random.stateless_normal((8, 4), [0, index]) * (3.0 * real_inputs), tf.range(8) % 2

    return tf.data.Dataset.counter().map(load)


def model():
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])


@pytest.mark.alone
def test_it_keeps_what_is_faster_and_learns_alike_and_measures_the_total_afresh(tmp_path):
    with wb.Workbench(dataset=batches, model=model) as bench:
        tuning = bench.tune(600, pin=[knob.name for knob in BUILT_IN])
        assert tuning.changes == {"dataset.needless_work": (2, 1)}
        assert not any("unasked" in trial.reason for trial in tuning.trials)
        assert bench.config == tuning.config and bench.history == [tuning.against_start]
        assert 1 < tuning.low < tuning.speedup < tuning.high
        assert tuning.speedup not in [trial.speedup for trial in tuning.trials]
        assert [(list(t.changes), t.kept) for t in tuning.worth] == [
            (["dataset.needless_work"], True)
        ]
        assert "dataset.real_inputs=1" in str(tuning) and "changes the loss" in str(tuning)
        assert tuning.against_keras_defaults.pairs and tuning.ceiling_share < 0.7
        assert to_png(tuning.plot())
        assert str(wb.load(bench.save(tmp_path / "study.json")).results[-1]) == str(tuning)
        bench.undo()
        assert bench.config["dataset.needless_work"] == 2


@pytest.mark.alone
def test_with_no_time_it_changes_nothing_and_says_so(bench):
    before, tuning = bench.config, bench.tune(0.1)
    assert bench.config == before and not tuning.changes and "larger seconds=" in str(tuning)
    assert str(tuning).startswith("No change was tried")


@pytest.mark.alone
def test_an_interrupt_gives_the_best_so_far_and_each_trial_is_saved(bench):
    def comparisons():
        return sum(isinstance(each, wb.Comparison) for each in bench.study.results)

    def interrupt_after_the_first_trial(progress):
        first = comparisons() > earlier
        if first and progress.message == "Tuning: diagnosing":
            assert wb.load().results[-1].changes == {"cache": (False, True)}
            raise KeyboardInterrupt

    earlier = comparisons()
    bench.watch(interrupt_after_the_first_trial)
    tuning = bench.tune(600, pin=[knob.name for knob in BUILT_IN if knob.name != "cache"])
    assert bench.config["cache"] is True and tuning.speedup is None
    assert "best so far" in str(tuning) and ".cache()" in bench.history[0].diff
    assert tuning.trials[0].speedup > 1 and not gains_since_start(bench.history)[-1].known


def test_rounding_that_grows_is_not_taken_for_a_change_of_learning():
    def chaotic(detour=False, other_start=False):
        """Its loss is so rugged that one update carries a rounding error anywhere."""
        inputs = keras.Input((4,))
        scores = keras.layers.Dense(2)(inputs * 1.5 if other_start else inputs)
        scores = scores * (1 + 1e-6) if detour else scores
        return keras.Model(inputs, 3 * keras.ops.sin(40 * scores))

    with wb.Workbench(dataset=batches, model=chaotic, learning_rate=0.1) as bench:
        plain, detour, other = (
            plan_of(bench, **knobs)
            for knobs in ({}, {"model.detour": True}, {"model.other_start": True})
        )
        with bench._session.working() as context:
            assert loss_curve(context, plain, 8) != pytest.approx(
                loss_curve(context, detour, 8), rel=0.02
            )
            assert learns_alike(context, plain, detour) is True
            assert learns_alike(context, plain, other) is False
