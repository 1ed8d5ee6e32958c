import functools
import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import workbench as wb
from tests.loading import tiny_model
from workbench.measure.context import RunContext
from workbench.runtime.protocol import Failure
from workbench.views.charts.chart import to_png


@pytest.fixture(scope="module")
def easy(photos):
    """Brightness alone gives the class."""
    options = {"image_size": 8, "batch_size": 8, "preprocess": (-4, 4)}
    with wb.Workbench(photos, tiny_model, **options) as bench:
        yield bench


def test_a_good_rate_wins_and_not_reached_is_an_answer(easy):
    rates = {"learning_rate": 1e-9}, {"learning_rate": 0.1}
    race = easy.race(*rates, accuracy=0.99, seeds=2, epochs=12, price_per_hour=3600)
    assert race.winner == "after" and race.after.reached == 2
    assert race.after.cost == pytest.approx(race.after.seconds)
    assert race.before.seconds is None and "not reached" in str(race)
    assert [len(curve.seconds) for curve in race.before.curves] == [12, 12]
    assert all(
        curve.accuracies[-1] >= 0.99 > max(curve.accuracies[:-1], default=0)
        for curve in race.after.curves
    )
    assert json.dumps(race.to_dict(), allow_nan=False) and to_png(race.plot())


def test_seeds_differ_and_both_sides_get_the_same_ones(easy):
    race = easy.race({}, {}, seeds=3, epochs=4)
    before, after = (
        [curve.accuracies for curve in each.curves] for each in (race.before, race.after)
    )
    assert before == after and len(set(before)) > 1


def test_one_at_a_time_each_side_learns_as_it_does_in_turns(easy, monkeypatch):
    sides = {"learning_rate": 1e-9}, {"learning_rate": 0.1}
    in_turns = easy.race(*sides, seeds=2, epochs=3)
    take = RunContext.take

    def take_one(context, scripts):
        if len(scripts) > 1:
            raise Failure("Out of memory.", "memory")
        return take(context, scripts)

    monkeypatch.setattr(RunContext, "take", take_one)
    alone = easy.race(*sides, seeds=2, epochs=3)
    expected, found = (
        [[(c.seed, c.accuracies) for c in side.curves] for side in (race.before, race.after)]
        for race in (in_turns, alone)
    )
    assert found == expected and found[0] != found[1]
    assert "one after the other" in str(alone) and "one after the other" not in str(in_turns)


def test_a_race_is_refused_where_accuracy_would_mislead(easy, photos):
    with pytest.raises(wb.WorkbenchError, match="a share"):
        easy.race({}, {}, accuracy=50)
    with (
        wb.Workbench(photos, tiny_model((8, 8, 3), 3)) as bench,
        pytest.raises(wb.WorkbenchError, match="class_names= and preprocess="),
    ):
        bench.race({}, {})


def test_validation_keeps_its_own_arguments_and_a_disk_cache_lasts():
    def load(split="train", scale=np.float64(2)):  # noqa: B008
        labels = tf.range(64) % 2
        inputs = tf.one_hot(labels if split == "train" else 1 - labels, 2) * float(scale)
        return tf.data.Dataset.from_tensor_slices((inputs, labels)).batch(8)

    def model():
        return keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])

    validation = functools.partial(load, split="reversed")
    with wb.Workbench(dataset=load, validation=validation, model=model, learning_rate=1) as bench:
        race = bench.race({}, {"cache": "disk"}, seeds=1, epochs=3)
    assert race.error is None and race.after.curves[0].accuracies[-1] == 0
