"""The user's own models and pipelines, in each form that they can be given."""

import sys
import textwrap

import keras
import numpy as np
import pytest
import tensorflow as tf

import workbench as wb
from tests.loading import load, plan_of, running_stages, tiny_model


@pytest.fixture(autouse=True)
def float32():
    yield
    keras.mixed_precision.set_global_policy("float32")


def brief(bench, **knobs):
    """A comparison that stops at its first pair."""
    bench._session.listeners[:] = [lambda progress: progress.phase == "timing" and bench.stop()]
    return bench.compare({}, knobs)


def classifier(activation=None, shape=(12, 10, 3), outputs=3, first=()):
    layers = [keras.layers.Conv2D(4, 3, name="stem"), keras.layers.GlobalAveragePooling2D()]
    return keras.Sequential(
        [keras.Input(shape), *first, *layers, keras.layers.Dense(outputs, activation)]
    )


def cell(source, **names):
    """Run code as a notebook does: its source is in no file."""
    from IPython.core.compilerop import CachingCompiler

    source, namespace = textwrap.dedent(source), {"__name__": "__main__", **names}
    exec(compile(source, CachingCompiler().cache(source), "exec"), namespace)
    return namespace


def test_a_cell_with_a_closure_a_custom_layer_and_a_tensor_if(photos):
    notebook = cell(
        """
        import keras, tensorflow as tf
        WIDTH = 5

        class Gate(keras.layers.Layer):
            @tf.function  # AutoGraph, which needs the cell's source
            def call(self, x):
                if tf.reduce_sum(x) > 0:
                    return x
                return -x

        def make(input_shape, num_classes, depth=1):
            hidden = [keras.layers.Dense(WIDTH, name=f"hidden{n}") for n in range(depth)]
            return keras.Sequential([keras.Input(input_shape), keras.layers.Flatten(), Gate(),
                                     *hidden, keras.layers.Dense(num_classes)])
        """
    )
    with wb.Workbench(photos, notebook["make"], image_size=8, multiple_of_8=True) as bench:
        result = brief(bench, **{"model.depth": 2})
        assert "hidden0 (5), hidden1 (5)" in str(result) and "depth=2" in result.diff
        assert "a guess" in str(result)
        notebook["WIDTH"] = 7
        assert "hidden0 (7)" in str(brief(bench))


def test_a_changed_file_import_or_variable_never_meets_a_stale_worker(
    photos, tmp_path, monkeypatch
):
    (tmp_path / "sizes_of_mine.py").write_text("WIDTH = 3")
    source = """
        import os, keras, sizes_of_mine
        def make(input_shape, num_classes):
            width = sizes_of_mine.WIDTH + int(os.environ.get("MY_EXTRA_WIDTH", 0)) + 0
            return keras.Sequential([keras.Input(input_shape), keras.layers.Flatten(),
                keras.layers.Dense(width, name="wide"), keras.layers.Dense(num_classes)])
    """
    file = tmp_path / "my model's.py"
    file.write_text(textwrap.dedent(source))
    with wb.Workbench(photos, f"{file}:make", image_size=4, multiple_of_8=True) as bench:
        assert "wide (3)" in str(brief(bench))
        (tmp_path / "sizes_of_mine.py").write_text("WIDTH = 10")
        assert "wide (10)" in str(brief(bench))
        monkeypatch.setenv("MY_EXTRA_WIDTH", "1")
        assert "wide (11)" in str(brief(bench))
        file.write_text(textwrap.dedent(source).replace("+ 0", "+ 1 / 0"))
        error = brief(bench).error
    assert f'File "{file}", line 4, in make' in error and "+ 1 / 0" in error
    assert sorted(path.name for path in tmp_path.iterdir()) == [file.name, "sizes_of_mine.py"]


def test_a_compiled_file_keeps_its_loss_and_optimizer_and_amp_changes_its_dtypes(photos, tmp_path):
    model = classifier("softmax", first=[keras.layers.Rescaling(1 / 255)])
    model.compile(keras.optimizers.Adam(0.002), "categorical_crossentropy")
    model.save(tmp_path / "mine.keras")
    with wb.Workbench(photos, tmp_path / "mine.keras") as bench:
        assert bench.config["learning_rate"] == 0.002
        module = load(bench, amp="float16")
        assert brief(bench, amp="float16").pairs == 1
    loaded, (images, labels) = module.make_model(), next(iter(module.make_dataset()))
    assert isinstance(loaded.optimizer.inner_optimizer, keras.optimizers.Adam)
    assert loaded.loss == "categorical_crossentropy" and labels.shape == (32, 3)
    assert images.shape == (32, 12, 10, 3) and np.max(images) > 100
    assert loaded.get_layer("stem")(images).dtype == tf.float16
    assert loaded(images).dtype == tf.float32


def test_a_file_is_loaded_in_safe_mode(photos, tmp_path):
    classifier(first=[keras.layers.Lambda(lambda x: x)]).save(tmp_path / "code.keras")
    with (
        wb.Workbench(photos, tmp_path / "code.keras") as bench,
        pytest.raises(wb.WorkbenchError, match="safe mode"),
    ):
        bench.run()


def test_a_live_model_is_copied_and_never_modified(photos):
    class Double(keras.layers.Layer):
        def call(self, x):
            return 2 * x

    model = classifier("softmax", first=[Double()])
    weights = model.get_weights()
    with wb.Workbench(photos, model) as bench:
        assert "from_logits=False" in bench.script()
        assert brief(bench, amp="bfloat16").after.loss > 0
    assert not model.compiled and model.get_layer("stem").compute_dtype == "float32"
    assert all(map(np.array_equal, weights, model.get_weights()))


def test_a_legacy_model_and_a_misfit_are_refused(photos):
    legacy = type("Sequential", (), {"__module__": "tf_keras.src.engine.sequential"})()
    with pytest.raises(wb.WorkbenchError, match="legacy tf_keras"):
        wb.Workbench(photos, legacy)
    with (
        wb.Workbench(photos, classifier(outputs=2)) as bench,
        pytest.raises(wb.WorkbenchError, match="2 outputs, and the data has 3 classes"),
    ):
        bench.run()


def houses(batch_size=16, noise=0.1):
    random = np.random.default_rng(0)
    features = {name: random.normal(size=(256, 1)).astype("float32") for name in ("rooms", "age")}
    prices = features["rooms"] - features["age"] + noise
    return tf.data.Dataset.from_tensor_slices((features, prices)).shuffle(256).batch(batch_size)


class Appraiser(keras.Model):
    def __init__(self):
        super().__init__()
        self.price = keras.layers.Dense(1)

    def call(self, inputs):
        return self.price(tf.concat([inputs["rooms"], inputs["age"]], axis=1))

    def train_step(self, data):
        inputs, prices = data
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((self(inputs) - prices) ** 2)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


@pytest.mark.alone
def test_a_regression_with_dict_inputs_and_a_custom_train_step():
    with wb.Workbench(dataset=houses, model=Appraiser) as bench:
        assert bench.config["batch_size"] == 16 and bench.config["dataset.noise"] == 0.1
        result = bench.toggle(batch_size=128)
        assert result.verdict == "faster" and result.after.unit == "examples"
        assert result.after.loss < 0.5
        for knob, reason in [("tfrecords", "runs as written"), ("cache", "Nothing is decoded")]:
            with pytest.raises(wb.WorkbenchError, match=reason):
                bench.toggle({knob: True})


def test_a_pipeline_starts_as_written_and_is_wrapped_from_outside():
    def fixed():
        examples = tf.data.Dataset.range(64).map(
            lambda n: (tf.ones((4, 4, 3)), tf.one_hot(n % 3, 3))
        )
        return examples.batch(8)

    with wb.Workbench(dataset=fixed, model=tiny_model) as bench:
        assert running_stages(load(bench).make_dataset()) == running_stages(fixed())
        assert ".CategoricalCrossentropy(from_logits=True)" in plan_of(bench).script.text
        wrapped = load(bench, batch_size=32, cache=True, prefetch=2).make_dataset()
    assert [len(labels) for _, labels in wrapped] == [32, 32]
    assert {"MemoryCache", "Prefetch"} <= running_stages(wrapped)


def test_a_loss_that_cannot_be_worked_out_is_asked_for():
    def linear():
        inputs = {name: keras.Input((1,), name=name) for name in ("rooms", "age")}
        return keras.Model(inputs, keras.layers.Dense(1)(inputs["rooms"] + inputs["age"]))

    with (
        wb.Workbench(dataset=houses, model=linear) as bench,
        pytest.raises(wb.WorkbenchError, match="Pass loss="),
    ):
        bench.run()
    with wb.Workbench(dataset=houses, model=linear, loss="mse") as bench:
        assert brief(bench).after.loss > 0


def test_a_variable_that_cannot_be_sent_is_named():
    notebook = cell("def make():\n    return stream", stream=sys._getframe())
    with pytest.raises(wb.WorkbenchError, match="variable 'stream'"):
        wb.Workbench(dataset=notebook["make"])


@pytest.mark.parametrize("folder", ["imagenet-style", "tfds-style"])
def test_existing_records_train(outside_data, folder):
    with wb.Workbench(outside_data / "tfrecords" / folder, image_size=16, batch_size=8) as bench:
        assert brief(bench, cache=True).after.loss > 0
        with pytest.raises(wb.WorkbenchError, match="in TFRecords already"):
            bench.toggle(tfrecords=True)
