"""Traces of real training, with a bottleneck planted in each."""

import dataclasses
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

from workbench.diagnostics.callback import ProfileCallback
from workbench.diagnostics.diagnosis import diagnose
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.report import open_recording
from workbench.diagnostics.trace import read_trace
from workbench.errors import WorkbenchError
from workbench.runtime.tracing import StepTracer, describe_model

pytestmark = [pytest.mark.alone, pytest.mark.filterwarnings("ignore:`shuffle=True`")]


def network(**compiling):
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            keras.layers.Conv2D(8, 3, name="stem"),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(2),
        ]
    )
    model.compile("sgd", "mse", **compiling)
    return model


def pipeline(prepare, batch=8):
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    examples = tf.data.Dataset.range(1000).map(lambda index: (prepare(index), tf.zeros(2)))
    return examples.batch(batch, drop_remainder=True).with_options(options)


def blank(index):
    return tf.zeros((16, 16, 3))


def sleeping(index):
    def read(_):
        time.sleep(0.01)
        return np.zeros((16, 16, 3), "float32")

    return tf.ensure_shape(tf.numpy_function(read, [index], tf.float32), (16, 16, 3))


def augmenting(index):
    image = tf.random.uniform((256, 256, 3))
    for _ in range(6):
        image = tf.image.random_saturation(image, 0.5, 1.5)
    return image[:16, :16]


def profiled(model, data):
    callback = ProfileCallback(steps=3, warm_up=1)
    model.fit(data, steps_per_epoch=4, epochs=2, callbacks=[callback], verbose=0)
    return callback.profile


@pytest.fixture(scope="module")
def model():
    return network()


@pytest.fixture(scope="module")
def decoding(model, tmp_path_factory):
    file = tmp_path_factory.mktemp("photo") / "noise.jpg"
    noise = np.random.default_rng(0).integers(0, 256, (900, 900, 3), "uint8")
    file.write_bytes(tf.io.encode_jpeg(noise).numpy())

    def load(index):
        path = tf.gather([str(file)], index % 1)  # a constant would be decoded once, and folded
        return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), (16, 16))

    return profiled(model, pipeline(load))


def test_one_map_is_split_into_its_stages(decoding):
    assert decoding.diagnosis.verdict == "input-bound"
    assert decoding.stages[0].name == "decode"
    assert {"read", "resize", "batch"} <= {stage.name for stage in decoding.stages}
    assert decoding.diagnosis.suggestions[0].knob == "cache"
    assert decoding.gpu_utilization is None
    assert len(decoding.timeline.steps) == 3
    assert ("stem", "Conv2D") in {(op.layer, op.layer_class) for op in decoding.operations}
    assert "DecodeJpeg" not in {op.kind for op in decoding.operations}


def test_augmentation_is_not_cured_by_a_cache(model, capsys):
    profile = profiled(model, pipeline(augmenting))
    assert profile.stages[0].name == "augment"
    assert "cache" not in {advice.knob for advice in profile.diagnosis.suggestions}
    assert profile.diagnosis.summary in capsys.readouterr().out


def test_python_that_sleeps_is_storage(model):
    trace = read_trace(profiled(model, pipeline(sleeping)).trace_file)
    busy = diagnose(trace, Evidence(pipeline_stalled=0.02))
    assert (busy.verdict, busy.stages[0].name) == ("input-bound", "python")
    stalled = diagnose(trace, Evidence(pipeline_stalled=0.9))
    assert (stalled.verdict, stalled.stages[0].name) == ("limited by storage", "read")


def test_eager_steps_are_overhead():
    profile = profiled(network(run_eagerly=True), pipeline(blank).prefetch(2))
    assert profile.diagnosis.verdict == "overhead-bound"
    assert profile.diagnosis.suggestions[0].knob == "tf_function"
    assert "Conv2D" in {operation.kind for operation in profile.operations}


def test_suggestions_are_available_off_and_bounded(decoding):
    trace = read_trace(decoding.trace_file)
    evidence = Evidence(
        examples_per_second=110, examples_per_second_low=100, input_wait=0.6, cores=4,
        ceiling=280, ceiling_high=300, pipeline_rate=200, config={"num_parallel_calls": "auto"},
        available=frozenset({"cache", "prefetch", "num_parallel_calls"}),
    )  # fmt: skip
    diagnosis = diagnose(trace, evidence)
    bounds = {advice.knob: advice.max_gain for advice in diagnosis.suggestions}
    assert bounds == pytest.approx({"cache": 300 / 110, "prefetch": 240 / 110})
    assert diagnosis.split.input_wait == 0.6
    assert sum(vars(diagnosis.split).values()) == pytest.approx(1)


def test_a_pipeline_that_takes_the_models_cores_is_the_limit():
    shared = Evidence(
        examples_per_second=100, input_wait=0.01, ceiling=150, pipeline_rate=200,
        pipeline_cores=2, cores=2,
    )  # fmt: skip
    assert diagnose(None, shared).verdict == "input-bound"
    # A gap that the pipeline's work cannot explain is noise.
    assert diagnose(None, dataclasses.replace(shared, pipeline_rate=9e3)).verdict == "compute-bound"


def test_steps_are_inferred_without_markers(tmp_path):
    batches, tracer = iter(pipeline(sleeping, batch=1)), StepTracer(tmp_path)
    tracer.start()
    for _ in range(3):
        tf.reduce_sum(next(batches)[0])
    profile = open_recording(tracer.stop())
    assert len(profile.timeline.steps) == 3
    assert "no step markers" in str(profile)


def test_flops_are_counted_or_unknown(model):
    assert describe_model(model)["forward_flops"] == 2 * (14 * 14 * 3 * 3 * 3 * 8 + 8 * 2)
    recurrent = keras.Sequential([keras.Input((4, 3)), keras.layers.LSTM(2), keras.layers.Dense(2)])
    assert describe_model(recurrent)["forward_flops"] is None


def test_the_callback_warns_and_lets_training_go_on(model, tmp_path):
    with pytest.raises(WorkbenchError, match="steps must be"):
        ProfileCallback(steps=0)
    with pytest.warns(UserWarning, match="ended after 2 steps"):
        model.fit(pipeline(blank), steps_per_epoch=2, callbacks=[ProfileCallback()], verbose=0)
    with (
        tf.profiler.experimental.Profile(str(tmp_path)),
        pytest.warns(UserWarning, match="Another TensorFlow profiler"),
    ):
        assert profiled(model, pipeline(blank)) is None


def test_an_interrupted_fit_does_not_block_the_next(model):
    def interrupt(batch, logs):
        if batch == 5:
            raise KeyboardInterrupt

    callbacks = [
        ProfileCallback(3, 1),
        keras.callbacks.LambdaCallback(on_train_batch_end=interrupt),
    ]
    with pytest.raises(KeyboardInterrupt):
        model.fit(pipeline(blank), steps_per_epoch=9, callbacks=callbacks, verbose=0)
    assert profiled(model, pipeline(blank)) is not None


def test_frozen_layers_need_no_gradients():
    dense = [keras.layers.Dense(units) for units in (100, 10, 1)]
    network = keras.Sequential([keras.Input((1000,)), *dense])
    first, second, third = 2 * 1000 * 100, 2 * 100 * 10, 2 * 10
    assert describe_model(network)["training_flops"] == 2 * first + 3 * second + 3 * third
    dense[0].trainable = False
    assert describe_model(network)["training_flops"] == first + 2 * second + 3 * third
