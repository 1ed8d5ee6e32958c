"""Keras fetches a batch in Python or in the step's graph, by its version. Both are measured."""

import json
import subprocess

import pytest

from tests.warm_start.plugin import WARM_PYTHON

PAUSE = 0.05
PROBE = f"""
import json, time, keras, tensorflow as tf
from workbench.runtime.protocol import Failure
from workbench.runtime import fitting
from workbench.runtime.fetching import watched_step

def slow(batch):
    return tf.numpy_function(lambda each: time.sleep({PAUSE}) or each, [batch], tf.float32)

def steps(function):
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.autotune.enabled = False
    data = tf.data.Dataset.from_tensor_slices(tf.ones(5)).batch(3).map(slow).with_options(options)
    iterator = iter(data)
    return [vars(watched_step(function, iterator)[1]) for _ in range(2)]

found = dict(
    optional=steps(lambda batches: batches.get_next_as_optional().get_value()),
    eager=steps(next),
    next_in_graph=steps(tf.function(lambda batches: next(batches))),
    get_next_in_graph=steps(tf.function(lambda batches: batches.get_next())),
)
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.train_function = lambda batches: dict(loss=0.0)
try:
    data = tf.data.Dataset.from_tensors((tf.ones((1, 1)),) * 2)
    fitting.Fit(model, data, [], None).run(None)
except Failure as failure:
    found["unseen"] = str(failure)
tf.config.experimental.enable_op_determinism()
found["deterministic"] = steps(tf.function(lambda batches: next(batches)))
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found():
    return json.loads(subprocess.check_output([*WARM_PYTHON, "-c", PROBE]))


@pytest.mark.parametrize("way", ["optional", "eager", "next_in_graph", "get_next_in_graph"])
def test_a_fetch_is_counted_and_timed(found, way):
    assert [step["examples"] for step in found[way]] == [3, 2]
    assert all(step["seconds"] >= 0.9 * PAUSE for step in found[way])


def test_a_wait_that_cannot_be_timed_is_none(found):
    assert [(s["examples"], s["seconds"]) for s in found["deterministic"]] == [(3, None), (2, None)]


def test_a_fetch_that_is_not_seen_fails_clearly(found):
    assert "cannot work with Keras" in found["unseen"] and "fetch" in found["unseen"]
