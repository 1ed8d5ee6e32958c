"""Folding, pruning, rounding and converting, on real Keras models in this process."""

import itertools
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from keras import layers
from scipy.stats import binomtest

from workbench.runtime.inference import converting, fine_tuning
from workbench.runtime.inference.folding import folded
from workbench.runtime.protocol import Failure
from workbench.studies.inference.metrics import wilson

IMAGES = np.random.default_rng(0).normal(size=(16, 8, 8, 3)).astype("float32")


def with_random_statistics(model):
    random = np.random.default_rng(0)
    for norm in norms_in(model):
        norm.set_weights([random.uniform(0.5, 2, each.shape) for each in norm.weights])
    return model


def norms_in(model):
    return [each for each in model._flatten_layers() if type(each) is layers.BatchNormalization]


def convolutional():
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(16, 3), layers.BatchNormalization(), layers.ReLU()]
    head = [layers.Conv2D(32, 3), layers.GlobalAveragePooling2D(), layers.Dense(4)]
    return keras.Sequential([keras.Input((8, 8, 3)), *stack, *head])


@pytest.fixture
def steps_of_10_ms(monkeypatch):
    """Fine-tuning runs by the clock, so its weights would differ with the machine's speed."""
    ticks = itertools.count(step=0.01)
    monkeypatch.setattr(fine_tuning, "time", SimpleNamespace(monotonic=ticks.__next__))


def test_folding_keeps_the_outputs_and_leaves_what_it_must():
    norm = layers.BatchNormalization
    inner = [layers.DepthwiseConv2D(3, depth_multiplier=2, use_bias=False), norm(scale=False)]
    images = keras.Input((8, 8, 3))
    x = keras.Sequential([keras.Input((8, 8, 3)), *inner])(images)
    x = norm(center=False)(layers.SeparableConv2D(4, 3)(x))
    x = norm()(layers.Conv2D(4, 1, activation="relu")(x))  # an activation lies between
    shared = layers.Conv2D(4, 1)(x)
    x = layers.Flatten()(norm()(shared) + shared)  # its output has another use
    model = with_random_statistics(keras.Model(images, norm()(layers.Dense(3)(x))))
    after = folded(model)
    assert (len(norms_in(model)), len(norms_in(after))) == (5, 2)
    np.testing.assert_allclose(after(IMAGES), model(IMAGES), rtol=1e-4, atol=1e-5)


def test_pruning_is_gradual_and_fine_tuning_recovers(steps_of_10_ms):
    teacher, model, at_once = convolutional(), convolutional(), convolutional()
    shares = []

    def batches():
        while True:
            shares.append(fine_tuning.share_of_zeros(model))
            yield tf.constant(IMAGES)

    fine_tuning.refresh_batch_norms(teacher, [IMAGES])
    fine_tuning.prune(model, teacher, batches(), 0.6, seconds=1)
    fine_tuning.prune(at_once, teacher, itertools.repeat(IMAGES), 0.6, seconds=1e-9)
    assert shares == sorted(shares) and len(set(shares)) > 5
    assert shares[-1] == pytest.approx(0.6, abs=0.002)
    assert error_of(model, teacher) < error_of(at_once, teacher) / 2


def error_of(model, teacher):
    return float(np.mean(np.square(model(IMAGES) - teacher(IMAGES))))


def test_training_with_rounding_changes_the_weights_and_leaves_a_plain_model(steps_of_10_ms):
    teacher, model = convolutional(), folded(convolutional())
    before = model.get_weights()
    fine_tuning.train_with_rounding(model, teacher, itertools.repeat(IMAGES), seconds=0.3)
    # Without the rounding it would equal its teacher, and have nothing to learn.
    assert 1e-5 < np.abs(model.get_weights()[2] - before[2]).max() < 0.05
    kernel = model.get_weights()[2]
    units = kernel / np.abs(kernel).max(axis=(0, 1, 2)) * 127
    assert np.abs(units - units.round()).mean() > 0.2  # 0 if left rounded, a quarter if not
    assert not any("call" in vars(layer) for layer in model.layers)


def test_int8_computes_in_bytes_throughout(tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    converting.to_litert(convolutional(), IMAGES, "int8", file := tmp_path / "m.tflite")
    tensors = Interpreter(str(file)).get_tensor_details()
    assert sum(tensor["dtype"] == np.float32 for tensor in tensors) == 2  # the two ends


def test_onnx_names_an_operation_that_it_lacks(tmp_path):
    model = keras.Sequential([keras.Input((8, 8, 3)), layers.Lambda(tf.math.digamma)])
    with pytest.raises(Failure, match="ONNX does not support: Digamma"):
        converting.to_onnx(model, IMAGES, tmp_path / "m.onnx")


def test_recurrent_layers_are_converted_without_cudnns_operation(monkeypatch):
    from keras.src.backend.tensorflow import rnn

    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)

    def operations(function):
        graph = function.get_concrete_function(tf.TensorSpec((None, 5, 3))).graph
        return {operation.type for operation in graph.get_operations()}

    model = keras.Sequential([keras.Input((5, 3)), layers.LSTM(4), layers.Dense(2)])
    assert "CudnnRNNV3" in operations(tf.function(lambda inputs: model(inputs)))
    assert "CudnnRNNV3" not in operations(converting._as_graph(model))


@given(st.integers(1, 3000), st.floats(0, 1))
def test_the_accuracys_interval_is_wilsons(count, share):
    expected = binomtest(right := int(share * count), count).proportion_ci(method="wilson")
    assert wilson(right, count) == pytest.approx(tuple(expected), abs=1e-6)
