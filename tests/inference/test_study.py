import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import workbench as wb
from tests.loading import load
from workbench.cli import main
from workbench.studies.inference.result import Inference, Variant, with_best_marked

QUICK = {"batch_size": 4, "fine_tune_seconds": 0.3, "seconds": 0.05}
ALONE = """
import json, sys, numpy
sys.modules.update(dict.fromkeys(["workbench", "tensorflow", "keras"]))
from chosen_predict import predict
print(json.dumps(predict(numpy.load(sys.argv[1])).argmax(1).tolist()))
"""


def small_model(input_shape, num_classes):
    layers = keras.layers
    stack = [
        layers.RandomRotation(0.5),
        layers.Conv2D(64, 3),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.Conv2D(64, 3),
    ]
    head = [layers.GlobalAveragePooling2D(), layers.Dense(num_classes)]
    return keras.Sequential([keras.Input(input_shape), *stack, *head])


@pytest.fixture(scope="module")
def result(photos):
    """It trains by the clock, so the tests that use it run alone."""
    variants = [
        {"runtime": "xla", "fold_batch_norm": True},
        {"runtime": "onnx_cuda"},
        {"quantize": "int8", "threads": 1},
        {"quantize": "qat", "prune": 0.5},
    ]
    with wb.Workbench(photos, small_model, image_size=8, batch_size=8) as bench:
        return bench.inference(variants, train_seconds=1, **QUICK)


@pytest.mark.alone
def test_each_variant_has_its_figures(result):
    original, xla, onnx, int8, pruned = result.variants
    assert result.measured == list(result.variants) and result.examples == 12
    for each in result.variants:
        assert 0 < each.latency_ms <= each.latency_p95_ms and each.examples_per_second > 0
        assert each.accuracy_low < each.accuracy <= each.accuracy_high and each.accuracy > 0.8
        assert each.low < each.speedup < each.high and each.agreement > 0.8
    assert max(xla.largest_difference, onnx.largest_difference) < 1e-3 < int8.largest_difference
    assert int8.bytes < original.bytes / 3 and "num_threads=1" in int8.code
    assert pruned.zeros >= 0.5 and pruned.gzipped_bytes < 0.8 * int8.gzipped_bytes
    assert "Zeros shrink only the gzipped file" in str(result)
    assert "fell back to CPUExecutionProvider" in onnx.warning
    assert wb.load().results[-1].to_dict() == result.to_dict()
    assert "<svg" in wb.load().report(result._artifacts.folder / "report.html").read_text()


@pytest.mark.alone
@pytest.mark.parametrize("index", [2, 3])
def test_the_saved_file_predicts_the_same_with_only_its_runtime(result, tmp_path, index):
    variant, folder = result.variants[index], result._artifacts.folder
    file = result.save(tmp_path / "chosen", variant)
    assert file.stat().st_size == variant.bytes
    command = [sys.executable, "-c", ALONE, folder / "examples.npy"]
    predicted = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert np.mean(predicted == np.load(folder / "classes.npz")["classes"]) == variant.accuracy


@pytest.mark.alone
def test_calibration_sees_no_validation_image(result):
    calibration, validation = (
        np.load(result._artifacts.folder / f"{name}.npy") for name in ("calibration", "examples")
    )
    either_way = {image.tobytes() for image in (*calibration, *calibration[:, :, ::-1])}
    assert len(either_way) > 48 and not either_way & {image.tobytes() for image in validation}


def test_a_mixed_channels_first_file_runs_in_plain_float32(photos, tmp_path, capsys):
    knobs = {"amp": "float16", "data_format": "channels_first", "fused_batch_norm": True}
    with wb.Workbench(photos, image_size=8, batch_size=8, **{"model.width": 0.25}) as bench:
        model = load(bench, **knobs).make_model()
    keras.mixed_precision.set_global_policy("float32")
    model.save(file := tmp_path / "trained.keras")
    job = ["--data", photos, "--model", file, "--variant", "runtime=litert", "--batch-size", 2]
    assert main(["infer", *map(str, job), "--save", str(tmp_path / "best.onnx"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    original, litert = found["variants"]
    assert litert["largest_difference"] < 1e-4 and litert["latency_ms"] > 0
    assert original["accuracy"] is None and "class_names=" in found["notes"][1]
    assert found["file"] in (str(tmp_path / "best.tflite"), str(tmp_path / "best.keras"))


def test_an_unsupported_operation_is_named_and_one_class_is_flagged():
    class Odd(keras.layers.Layer):
        def call(self, x):
            return tf.math.digamma(1 + tf.abs(x)) + tf.constant([100.0, 0.0])

    def model():
        return keras.Sequential([keras.Input((4,)), keras.layers.Dense(2), Odd()])

    def batches():
        examples = (tf.random.stateless_normal((32, 4), (0, 0)), tf.range(32) % 2)
        return tf.data.Dataset.from_tensor_slices(examples).batch(8)

    with wb.Workbench(dataset=batches, validation=batches, model=model) as bench:
        variants = [{"runtime": "litert"}, {"runtime": "keras", "threads": 1}]
        result = bench.inference(variants, train_seconds=0, **QUICK)
    _, litert, eager = result.variants
    assert "LiteRT does not support: Digamma" in litert.error
    assert eager.accuracy == 0.5 and eager.one_class and "one class for everything" in str(result)


def test_other_architectures_have_no_accuracy(bench):
    options = {"runtime": "litert", "model": "mobilenet_v3_small"}
    result = bench.inference(options, train_seconds=0, **QUICK)
    ours, other = result.variants
    assert ours.accuracy is not None and other.accuracy is other.agreement is None
    assert (
        other.bytes > 3_000_000
        and result.plot().axes[0].get_title("left") == "Latency against size"
    )


def test_the_choice_and_the_best_trade_offs():
    def variant(name, latency, size, accuracy, **more):
        return Variant(name, {"model": None}, size, latency_ms=latency, accuracy=accuracy, **more)

    variants = with_best_marked(
        [
            variant("original", 9, 100, 0.8),
            variant("close", 2, 100, 0.79),
            variant("beaten", 3, 100, 0.79),
            variant("poor", 1, 25, 0.7),
            variant("broken", 0.5, 25, 0.8, one_class=True),
            Variant("failed", {"model": None}, error="<b>"),
        ]
    )
    result = Inference(variants)
    assert [each.name for each in variants if each.best] == ["original", "close", "poor"]
    assert [result.fastest(share).name for share in (0, 0.01, 0.5)] == ["original", "close", "poor"]
    with pytest.raises(wb.WorkbenchError, match="holds no model files"):
        result.save("model")


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"quantize": "int8", "runtime": "xla"}, "needs runtime='litert'"),
        ({"prune": 50}, "a share"),
        ({"quantise": "int8"}, "Did you mean 'quantize'"),
        ({"model": "resnet18"}, "keras.applications name"),
        ("int8", "a list of variants"),
    ],
)
def test_refusals(bench, variant, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        bench.inference(variant)
