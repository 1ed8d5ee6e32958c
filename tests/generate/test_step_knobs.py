"""Each knob of the step, judged by the model and the process that it gives."""

import keras
import numpy as np
import psutil
import pytest

import workbench as wb
from tests.loading import load, plan_of, tiny_model
from workbench.measure.arm import Arm


@pytest.fixture(scope="module")
def small(photos):
    with wb.Workbench(photos, image_size=16, batch_size=30) as bench:
        yield bench
    keras.mixed_precision.set_global_policy("float32")


def fit(module, model, steps=3):
    return model.fit(module.make_dataset(), steps_per_epoch=steps, shuffle=False, verbose=0)


@pytest.mark.parametrize("amp", [False, "float16", "bfloat16"])
def test_amp_sets_the_dtypes(small, amp):
    model = load(small, amp=amp).make_model()
    convolutions = [layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D)]
    assert {layer.compute_dtype for layer in convolutions} == {amp or "float32"}
    assert {weight.dtype for weight in model.trainable_weights} == {"float32"}
    assert model.output.dtype == "float32"
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == (amp == "float16")


@pytest.mark.parametrize(
    ("knobs", "batch", "width"), [({}, 30, 3), ({"multiple_of_8": True}, 32, 8)]
)
def test_multiple_of_8_pads_the_batch_and_the_head(small, knobs, batch, width):
    module = load(small, **knobs)
    model, (images, _) = module.make_model(), next(iter(module.make_dataset()))
    assert model.get_layer("head").units == width
    assert model(images).shape == (batch, 3)


@pytest.mark.parametrize(("tf_function", "python_runs"), [(True, (1, 2)), (False, (4,))])
def test_a_graph_runs_python_only_while_tracing(small, tf_function, python_runs):
    module = load(small, tf_function=tf_function)
    model, calls = module.make_model(), []
    step = model.train_step
    model.train_step = lambda data: calls.append(1) or step(data)
    fit(module, model, steps=4)
    assert len(calls) in python_runs


@pytest.mark.parametrize("xla", [False, True])
def test_xla_compiles_the_step(photos, xla, tmp_path):
    from workbench.runtime.tracing import StepTracer

    with wb.Workbench(photos, tiny_model, image_size=8, batch_size=8) as bench:
        module = load(bench, xla=xla)
    model, tracer = module.make_model(), StepTracer(tmp_path)
    tracer.start()
    fit(module, model)
    assert (b"CpuExecutable::Execute" in tracer.stop().read_bytes()) == xla


@pytest.mark.parametrize("knob", ["intra_op_threads", "inter_op_threads", "data_threads"])
def test_thread_counts_size_the_real_pools(small, knob):
    def threads(count):
        plan = plan_of(small, **{knob: count})
        with small._session.working() as context, context.device_lock():
            context.pool.release_all()
            side = Arm(plan, context.on_wait)
            context.warm_up([side])
            return psutil.Process(side.worker.pid).num_threads()

    assert threads(43) - threads(3) == pytest.approx(40, abs=3)


@pytest.mark.parametrize(
    ("job", "parameters"),
    [
        ({"model": "resnet18"}, 11.2e6),
        ({"model": "mobilenet", "model.width": 0.25}, 0.22e6),
    ],
    ids=str,
)
def test_built_in_models_have_their_published_sizes(photos, job, parameters):
    with wb.Workbench(photos, image_size=40, **job) as bench:
        model = load(bench).build_model()
    assert model.count_params() == pytest.approx(parameters, rel=0.02)
    assert model.input_shape == (None, 40, 40, 3)


def test_given_weights_and_a_frozen_base(photos, tmp_path):
    shape, file = (32, 32, 3), tmp_path / "base's.weights.h5"
    base = keras.applications.MobileNet(shape, 0.25, include_top=False, weights=None, pooling="avg")
    base.save_weights(file)
    knobs = {"model.width": 0.25, "model.weights": file, "model.frozen": True}
    with wb.Workbench(photos, "mobilenet", image_size=32, **knobs) as bench:
        model = load(bench).build_model()
    assert [weight.path for weight in model.trainable_weights] == ["head/kernel", "head/bias"]
    np.testing.assert_array_equal(model.weights[0], base.weights[0])
