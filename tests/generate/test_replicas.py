"""What the scripts for several replicas compute, read and send."""

import collections
import json
import os
import subprocess
import types
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.data.makers import write
from tests.loading import as_module, plan_of, tiny_model
from tests.warm_start.plugin import WARM_PYTHON
from workbench.generate.snippets.local_cluster import local_configs
from workbench.studies.losses import loss_curve

JOB = """
import keras
import numpy as np
import tensorflow as tf

def batches(batch_size=16):
    inputs = np.random.default_rng(0).normal(size=(64, 6)).astype("float32")
    labels = (inputs[:, 0] > 0).astype("int32")
    return tf.data.Dataset.from_tensor_slices((inputs, labels)).batch(batch_size)

def model():
    layers = [keras.layers.Dense(size, activation="tanh") for size in (40, 30)]
    return keras.Sequential([keras.Input((6,)), *layers, keras.layers.Dense(2)])
"""
# Trains each script's model, and prints its weights and the collectives in its step.
PROBE = """
import json, os, runpy, sys
import tensorflow as tf
script = runpy.run_path(sys.argv[1])
found = {}
for name, section in json.loads(sys.argv[2]).items():
    exec(section, module := dict(script))
    model = module["make_model"]()
    model.fit(module["make_dataset"]().repeat(), steps_per_epoch=8, shuffle=False, verbose=0)
    graph = tf.function(lambda batch: script["STRATEGY"].run(model.train_step, [batch]))
    step = graph.get_concrete_function(next(iter(module["make_dataset"]()))).graph
    sent = [op for op in step.get_operations() if op.type.startswith("CollectiveReduce")]
    found[name] = {
        "weights": [float(v) for weight in model.get_weights() for v in weight.flat],
        "sent": [(o.inputs[0].dtype.name, o.get_attr("communication_hint").decode()) for o in sent],
    }
print(json.dumps(found), flush=True)
input()
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    file = write(tmp_path_factory.mktemp("job") / "job.py", JOB.encode())
    with wb.Workbench(dataset=f"{file}:batches", model=f"{file}:model", learning_rate=0.1) as bench:
        yield bench


@pytest.fixture(scope="module")
def alone(own):
    module = as_module(own.script())
    model = module.make_model()
    start = np.concatenate([weight.ravel() for weight in model.get_weights()])
    model.fit(module.make_dataset().repeat(), steps_per_epoch=8, shuffle=False, verbose=0)
    weights = np.concatenate([weight.ravel() for weight in model.get_weights()])
    assert np.abs(weights - start).max() > 0.1
    return weights


def probe(bench, folder, knobs, variations):
    script = plan_of(bench, **knobs).script
    sections = {
        name: plan_of(bench, **knobs, **more).script.model for name, more in variations.items()
    }
    (file := folder / "train.py").write_text(script.text)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    configs = [{"TF_CONFIG": each} for each in local_configs(list(script.tasks))] or [{}]
    command = [*WARM_PYTHON, "-c", PROBE, file, json.dumps(sections)]
    tasks = [subprocess.Popen(command, env=os.environ | each, **pipes) for each in configs]
    try:
        found = [json.loads(task.stdout.readline()) for task in tasks]
    finally:
        for task in tasks:
            task.kill()
            task.communicate()
    assert all(each == found[0] for each in found)
    return found[0]


@pytest.mark.parametrize("strategy", ["mirrored", "multi_worker"])
def test_two_replicas_learn_as_one_however_the_gradients_travel(own, alone, tmp_path, strategy):
    variations = {
        "plain": {},
        "packed": {"gradient_pack_mb": 0.002},
        "half": {"half_gradients": True},
    }
    found = probe(own, tmp_path, {"distribute": strategy, "all_reduce": "ring"}, variations)
    for name in ("plain", "packed"):
        np.testing.assert_allclose(found[name]["weights"], alone, atol=1e-5)
    assert 1e-5 < np.abs(found["half"]["weights"] - alone).max() < 1e-2
    in_graph = 2 if strategy == "mirrored" else 1
    assert found["plain"]["sent"] == [["float32", "ring"]] * in_graph
    assert found["packed"]["sent"] == [["float32", "ring"]] * 2 * in_graph
    assert found["half"]["sent"] == [["float16", "ring"]] * in_graph


@pytest.mark.long
@pytest.mark.parametrize(("way", "in_ring"), [("auto", 8), ("hierarchical", 0)])
def test_the_all_reduce_choice_changes_how_the_sums_are_made(own, alone, tmp_path, way, in_ring):
    knobs = {"distribute": "mirrored", "replicas": 8, "all_reduce": way}
    found = probe(own, tmp_path, knobs, {"plain": {}})["plain"]
    np.testing.assert_allclose(found["weights"], alone, atol=1e-5)
    assert found["sent"] == [["float32", "ring"]] * in_ring


def test_the_loss_falls_under_a_parameter_server(own):
    with own._session.working() as context:
        own._session.refresh(context)
        plan = own._session.job.plan(
            own._session.knobs | {"distribute": "parameter_server"}, context
        )
        losses = loss_curve(context, plan, 60)
    assert np.mean(losses[-10:]) < 0.6 * losses[0]


def epoch_of(bench, examples, workers=3, **knobs):
    """What each worker's pipeline gives in one epoch, without starting a cluster."""
    script = plan_of(bench, distribute="multi_worker", replicas=workers, **knobs).script
    single, seen = plan_of(bench, **knobs).script, collections.Counter()
    for rank in range(workers):
        module = as_module(script.head + single.setup)
        module.CLUSTER = types.SimpleNamespace(rank=rank, workers=workers)
        module.STRATEGY = types.SimpleNamespace(num_replicas_in_sync=workers)
        module.keras.utils.set_random_seed(0)
        exec(script.data, vars(module))
        share = module.make_dataset().unbatch().take(examples // workers)
        seen.update(inputs.tobytes() for inputs, _ in share.as_numpy_iterator())
    return seen


@pytest.mark.parametrize(
    "knobs",
    [
        {},
        {"cache": True, "reader": "python"},
        {"tfrecords": True},  # one shard for three workers
        {"tfrecords": True, "shard_mb": 1, "interleave": 2, "cache": True},
    ],
)
def test_workers_see_each_example_once_in_an_epoch(bench, knobs):
    seen = epoch_of(bench, 480, augment="none", **knobs)
    assert list(seen.values()) == [1] * 480


def test_workers_divide_a_pipeline_of_the_users(own):
    assert len(epoch_of(own, 64, workers=2)) == 64


def test_the_data_service_gives_each_example_once_from_a_given_dispatcher_too(bench):
    local = as_module(plan_of(bench, data_service=1, augment="none").script.text)
    given = plan_of(bench, data_service=local.DISPATCHER, augment="none").script
    remote = as_module(replace(given, setup=given.setup.replace("\nwatch(", "\n(")).text)
    for module in (local, remote):
        epoch = module.make_dataset().unbatch().take(480).as_numpy_iterator()
        assert len({image.tobytes() for image, _ in epoch}) == 480


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"distribute": "mirrored", "replicas": 4}, "multiple of replicas"),
        ({"distribute": "multi_worker", "all_reduce": "nccl"}, "needs GPUs"),
        ({"distribute": "parameter_server", "half_gradients": True}, "sums no gradients"),
        ({"distribute": "parameter_server", "data_format": "channels_first"}, "channels_last"),
        ({"data_service": "nowhere"}, "host:port"),
        ({"data_service": 2, "cache": True}, "cache"),
    ],
)
def test_refusals(bench, knobs, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        bench.toggle(knobs)


def test_the_service_is_refused_where_it_would_mix_up_labels(photos):
    def from_folders():
        import keras

        return keras.utils.image_dataset_from_directory(photos, image_size=(8, 8))

    with (
        wb.Workbench(dataset=from_folders, model=tiny_model) as bench,
        pytest.raises(wb.WorkbenchError, match="wrong elements"),
    ):
        bench.toggle(data_service=2)
