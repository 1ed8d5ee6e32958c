"""What a model does to its own input is found by running it."""

import keras
import pytest
import tensorflow as tf
from keras import applications, layers

import workbench as wb
from workbench.runtime.probing import flips_images, scales_pixels

SHAPE = (8, 8, 3)


def model_with(prepare):
    inputs = keras.Input(SHAPE)
    base = keras.Sequential([layers.Conv2D(2, 1), layers.GlobalAveragePooling2D()], trainable=False)
    return keras.Model(inputs, layers.Dense(3)(base(prepare(inputs))))


class Subclass(keras.Model):
    def __init__(self):
        super().__init__()
        self.conv = layers.Conv2D(2, 1)

    @tf.function
    def call(self, images, training=False):
        if training:
            images = tf.image.random_flip_left_right(images)
        return self.conv(images / 255)


SCALING = {
    "Rescaling": (layers.Rescaling(1 / 127.5, -1), True),
    "tf mode": (applications.mobilenet_v2.preprocess_input, True),
    "caffe mode": (applications.resnet50.preprocess_input, True),
    "torch mode": (applications.densenet.preprocess_input, True),
    "division": (lambda x: layers.Resizing(4, 4)(x) / 255, True),
    "Lambda": (layers.Lambda(lambda x: x / 255), True),
    "Normalization of bytes": (layers.Normalization(mean=120.0, variance=3600.0), True),
    "Normalization of shares": (layers.Normalization(mean=0.5, variance=0.05), False),
    "nothing": (lambda x: x, False),
    "0..1 to -1..1": (layers.Rescaling(2, -1), False),
    "clipping": (layers.ReLU(1.0), False),
    "after a kernel": (lambda x: layers.Conv2D(3, 1)(x) / 255, False),
}


@pytest.mark.parametrize("name", SCALING)
def test_scaling_of_any_kind_is_found(name):
    prepare, scales = SCALING[name]
    assert scales_pixels(model_with(prepare), SHAPE) is scales


@pytest.mark.parametrize(
    ("layer", "flips"),
    [
        (layers.RandomFlip("horizontal"), True),
        (layers.Lambda(tf.image.random_flip_left_right), True),
        (layers.RandomFlip("vertical"), False),
        (layers.RandomRotation(0.5), False),
        (layers.Identity(), False),
    ],
)
def test_only_a_mirror_counts_as_a_flip(layer, flips):
    assert flips_images(model_with(layer), SHAPE) is flips


def test_a_subclass_is_probed_and_left_as_it_was():
    model, images = Subclass(), tf.ones((1, *SHAPE))
    before = model(images)
    assert scales_pixels(model, SHAPE) and flips_images(model, SHAPE)
    assert (model(images) == before).numpy().all() and not tf.config.functions_run_eagerly()


def test_a_transfer_learning_model_is_neither_scaled_nor_flipped_twice(photos):
    scale = applications.mobilenet_v2.preprocess_input
    model = model_with(lambda x: scale(layers.RandomFlip("horizontal")(x)))
    model.compile("rmsprop", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    with wb.Workbench(photos, model, batch_size=8) as bench:
        config, script = bench.config, bench.script()
        assert (config["augment"], config["optimizer"]) == ("none", "rmsprop")
        assert "/ 255" not in script and "flip" not in script
        assert not bench.toggle(config).changes
        bench._repr_mimebundle_()  # the panel's menu has no such optimizer of its own
        many = {"distribute": "mirrored", "replicas": 500, "batch_size": 500}
        for knobs in ({"batch_size": 10**9}, many):
            with pytest.raises(wb.WorkbenchError, match="has a limit of"):
                bench.toggle(knobs)
        with pytest.raises(wb.WorkbenchError, match="has a limit of"):
            bench.scaling(500)


def test_a_cluster_too_large_for_one_machine_is_still_exported(photos, tmp_path):
    cluster = {"distribute": "parameter_server", "replicas": 128, "batch_size": 8}
    with wb.Workbench(photos, **cluster) as bench:
        assert '["worker"] * 128' in bench.export(tmp_path / "train.py").read_text()
