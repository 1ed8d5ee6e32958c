"""Knobs that claim to leave the arithmetic alone, and those that set the optimizer."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import workbench as wb
from tests.loading import load, plan_of
from workbench.runtime import requests
from workbench.studies.losses import arms_for, learns_alike

RANDOM = np.random.default_rng(0)
BATCH = RANDOM.random((8, 16, 16, 3), dtype=np.float32), RANDOM.integers(3, size=8)


def own_model():
    """Sequential, compiled, with a nested branch, and a Flatten that depends on the layout."""
    layers = keras.layers
    inputs = keras.Input((8, 8, 4))
    branch = layers.BatchNormalization(scale=False)(
        layers.DepthwiseConv2D(3, padding="same")(inputs)
    )
    nested = keras.Model(inputs, layers.Concatenate()([layers.Add()([branch, inputs]), inputs]))
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)), layers.Conv2D(4, 3, padding="same", activation="tanh"),
            layers.MaxPooling2D(), nested, layers.Flatten(), layers.Dense(6),
            layers.BatchNormalization(), layers.Dense(3, "softmax"),
        ]
    )  # fmt: skip
    model.compile(
        keras.optimizers.SGD(0.02, 0.5), "sparse_categorical_crossentropy", jit_compile=False
    )
    return model


@pytest.fixture(scope="module")
def small(photos):
    with wb.Workbench(photos, image_size=16, batch_size=8) as bench:
        yield bench


@pytest.fixture(scope="module", params=["built in", "own"])
def job(request, small, photos):
    """A workbench, and what two plain steps make of its model."""
    if request.param == "built in":
        yield small, trained(small)
        return
    with wb.Workbench(photos, own_model, batch_size=8) as bench:
        yield bench, trained(bench)


def trained(bench, **knobs):
    model = load(bench, **knobs).make_model()
    initial = model.get_weights()
    batches = tf.data.Dataset.from_tensors(BATCH).repeat(2)
    loss = model.fit(batches, shuffle=False, verbose=0).history["loss"][0]
    updates = [after - before for before, after in zip(initial, model.get_weights(), strict=True)]
    return model, loss, updates


def operations(model):
    graph = tf.function(model.train_step).get_concrete_function(BATCH).graph.as_graph_def()
    return [*graph.node, *(node for each in graph.library.function for node in each.node_def)]


EFFECTS = {
    "fused_batch_norm": lambda model: any(n.op == "FusedBatchNormV3" for n in operations(model)),
    "fused_optimizer": lambda model: any(n.attr["_XlaMustCompile"].b for n in operations(model)),
    "data_format": lambda model: any(n.attr["data_format"].s == b"NCHW" for n in operations(model)),
    "steps_per_execution": lambda model: model.steps_per_execution > 1,
    "xla": lambda model: model.jit_compile,
}


@pytest.mark.parametrize(
    "knobs",
    [
        {"fused_batch_norm": True},
        {"fused_optimizer": True},
        {"xla": True},
        {"steps_per_execution": 2},
        {"data_format": "channels_first", "fused_batch_norm": True},
    ],
    ids=str,
)
def test_same_weights_and_batch_give_the_same_loss_and_update(job, knobs):
    bench, (plain, plain_loss, plain_updates) = job
    model, loss, updates = trained(bench, **knobs)
    assert loss == pytest.approx(plain_loss, rel=1e-4)
    for update, expected in zip(updates, plain_updates, strict=True):  # moving statistics too
        np.testing.assert_allclose(update, expected, atol=1e-6 + 2e-3 * np.abs(expected).max())
    assert EFFECTS[knob := next(iter(knobs))](model) and not EFFECTS[knob](plain)


def frozen_then_recurrent():
    layers = keras.layers
    frozen = [layers.Conv2D(4, 3, 4, trainable=False), layers.BatchNormalization(trainable=False)]
    rows = [layers.Reshape((4, 16)), layers.GRU(3)]
    return keras.Sequential([keras.Input((16, 16, 3)), *frozen, *rows, layers.Dense(3)])


def test_folding_and_unrolling_a_model_function_give_the_same_update(photos):
    with wb.Workbench(photos, frozen_then_recurrent, batch_size=8) as bench:
        plain, plain_loss, plain_updates = trained(bench)
        model, loss, updates = trained(bench, fold_frozen=True, unroll_rnn=True)
    assert loss == pytest.approx(plain_loss, rel=1e-4)
    for update, expected in zip(updates, plain_updates, strict=True):
        np.testing.assert_allclose(update, expected, atol=1e-6)
    for each, changed in ((plain, False), (model, True)):
        nodes = operations(each)
        assert any("batch_normalization" in node.name for node in nodes) != changed
        assert any("While" in node.op for node in nodes) != changed


def pointwise():
    convolve = keras.layers.Conv2D
    stack = [convolve(4, 1, activation="tanh"), convolve(4, 1, 2), convolve(6, 1, use_bias=False)]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]
    return keras.Sequential([keras.Input((None, None, 3)), *stack, *head])


def test_pointwise_convolutions_as_products_give_the_same_update(photos, tmp_path):
    with wb.Workbench(photos, pointwise, batch_size=8, image_size=16) as bench:
        plain, plain_loss, plain_updates = trained(bench)
        model, loss, updates = trained(bench, pointwise_matmul=True)
    assert loss == pytest.approx(plain_loss, rel=1e-4)
    for update, expected in zip(updates, plain_updates, strict=True):
        np.testing.assert_allclose(update, expected, atol=1e-6)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    counts = [sum(n.op == "Conv2D" for n in operations(each)) for each in (plain, model, loaded)]
    assert counts == [3, 1, 3]  # the one with a stride stays


def test_a_named_model_is_folded_only_when_frozen(photos):
    with wb.Workbench(photos, "mobilenet", image_size=32) as bench:
        script = plan_of(bench, fold_frozen=True, **{"model.frozen": True}).script
        assert "    fold_frozen_norms(model)\n" in script.text
        with pytest.raises(wb.WorkbenchError, match=r"needs model\.frozen=True"):
            plan_of(bench, fold_frozen=True)


def test_a_fused_model_saves_as_an_ordinary_one(small, tmp_path):
    knobs = {"fused_batch_norm": True, "fused_optimizer": True, "optimizer": "lars"}
    model, _, _ = trained(small, **knobs)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(BATCH[0]), model(BATCH[0]), atol=1e-5)


def test_a_subclass_says_why_it_cannot(photos):
    class Flat(keras.Model):
        def build(self, shape):
            self.pool, self.head = keras.layers.GlobalMaxPooling2D(), keras.layers.Dense(3)

        def call(self, images):
            return self.head(self.pool(images))

    with wb.Workbench(photos, lambda: Flat(), image_size=16) as bench:
        for knobs, reason in [
            ({"data_format": "channels_first"}, "not a subclass"),
            ({"fused_batch_norm": True}, "no batch norm"),
            (
                {
                    "progressive": "resizing",
                    "augment": "none",
                    "reader": "python",
                    "tfrecords": True,
                },
                "reader='tf.data'",
            ),
        ]:
            with pytest.raises(wb.WorkbenchError, match=reason):
                bench.toggle(knobs)


def test_onednn_changes_the_kernels_and_not_the_loss(small, tmp_path):
    plans = [plan_of(small, onednn=on, fused_batch_norm=on) for on in (False, True)]
    with small._session.working() as context:
        assert learns_alike(context, *plans)
        with context.device_lock():
            for side, on in zip(arms_for(context, *plans), (False, True), strict=True):
                side.call(requests.Start(side.plan.script))
                trace = side.call(requests.RecordTrace(str(tmp_path / str(on)), steps=1))
                assert (b"_MklNativeConv2D" in trace.read_bytes()) == on


def test_steps_per_execution_counts_every_example_and_reports_no_wait(small):
    result = small.compare({}, {"steps_per_execution": 3}, seconds=0.5)
    assert {block.examples / block.steps for block in result._blocks[1]} == {24}
    assert result.after.input_wait is None and result.before.input_wait > 0
    assert result.after.profile.diagnosis
    with small._session.working() as context:
        assert learns_alike(context, *result._plans)


def test_adam_and_lars_size_their_first_step_as_they_should(small):
    def first_step(optimizer):
        model = load(small, optimizer=optimizer, tf_function=False).make_model()
        before = model.weights[0].numpy()
        model.train_on_batch(*BATCH)
        return before, model.weights[0].numpy() - before

    assert np.median(np.abs(first_step("adam")[1])) == pytest.approx(0.01, rel=0.01)
    kernel, step = first_step("lars")
    assert np.linalg.norm(step) / np.linalg.norm(kernel) == pytest.approx(0.1 * 0.01, rel=0.01)


@pytest.mark.parametrize(("scaling", "target"), [("none", 0.01), ("linear", 0.04), ("sqrt", 0.02)])
def test_lr_scaling_warms_up_and_stays(bench, scaling, target):
    optimizer, rates = load(bench, batch_size=128, lr_scaling=scaling).make_model().optimizer, []
    for step in (0, 9, 18, 5000):
        optimizer._iterations.assign(step)
        rates.append(float(optimizer.learning_rate))
    assert rates == pytest.approx([0.01, (0.01 + target) / 2, target, target])
