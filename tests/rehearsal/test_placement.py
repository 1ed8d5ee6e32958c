"""Each knob's training step, held against the GPU kernels that TensorFlow's build registers."""

import keras
import pytest
import tensorflow as tf

import workbench as wb
from tests.generate.test_gpu_knobs import script_for_a_gpu
from tests.loading import as_module
from workbench.knobs.checklist import BUILT_IN
from workbench.knobs.scaling import GROUP as SCALING_OUT
from workbench.runtime import placement

ON_TOP = {
    "augment_on": {"augment": "full"},
    "uint8_transfer": {"augment": "full", "augment_on": "device"},
    "progressive": {"augment": "full"},
    "fused_batch_norm": {"amp": "float16"},
}
FOR_SCRIPTS = {
    "array_datasets", "validate_once", "trim_padding", "sparse_loss", "fast_warps",
    "predict_on_batch", "train_on_batch", "tensor_arguments", "eager_functions",
    "histogram_freq", "save_best_only", "early_stopping",
}  # fmt: skip


def convolutional(num_classes):
    layers = keras.layers
    stack = [layers.Conv2D(8, 3), layers.BatchNormalization(), layers.ReLU(), layers.MaxPool2D()]
    stack.append(layers.Conv2D(8, 1))
    head = [layers.DepthwiseConv2D(3), layers.GlobalAveragePooling2D(), layers.Dense(num_classes)]
    return keras.Sequential([keras.Input((None, None, 3)), *stack, *head])


def fallbacks_of(step, *specs):
    graph = tf.function(step).get_concrete_function(*specs)
    functions = {each.signature.name: each for each in graph.graph.as_graph_def().library.function}
    functions["step"] = graph.function_def
    assert any("gradient_tape/" in node.name for node in graph.function_def.node_def)
    return sorted({str(each) for each in placement.fallbacks_in_steps(functions)})


def settings():
    """Every value of every knob that has a list of them, but for replicas, which need devices."""
    for knob in (each for each in BUILT_IN if each.name not in FOR_SCRIPTS):
        for value in getattr(knob.values, "options", ()):
            if knob.group != SCALING_OUT and value != knob.default and value != "dali":
                yield {**ON_TOP.get(knob.name, {}), knob.name: value}


def test_every_knobs_step_has_gpu_kernels(photos):
    found, steps = {}, set()
    with wb.Workbench(photos, model=convolutional, batch_size=8, image_size=16) as bench:
        for knobs in [{}, *settings()]:
            if {"tfrecords", "presize", "prefetch_to_device", "nvtx", "interleave"} & knobs.keys():
                continue  # they feed the same step
            text = script_for_a_gpu(bench, **knobs)
            step = text.partition("# --- Model and step ---")[2].partition("# --- Training ---")[0]
            assert step
            if step not in steps:
                steps.add(step)
                script = as_module(text)
                model, batch = script.make_model(), script.make_dataset().element_spec
                found[str(knobs)] = fallbacks_of(model.train_step, batch)
    keras.mixed_precision.set_global_policy("float32")
    tf.config.experimental.enable_tensor_float_32_execution(True)
    assert len(found) > 10 and {knobs: each for knobs, each in found.items() if each} == {}


@pytest.mark.parametrize(
    ("dtype", "expected"), [("uint8", ["CropAndResize on uint8"]), ("float32", [])]
)
def test_a_kernel_must_take_the_type_too(dtype, expected):
    weight = tf.Variable(1.0)

    def step(images):
        with tf.GradientTape() as tape:
            loss = weight * tf.image.crop_and_resize(images, [[0, 0, 1, 1]], [0], (2, 2))
        return tape.gradient(loss, weight)

    assert fallbacks_of(step, tf.TensorSpec((1, 4, 4, 3), dtype)) == expected
