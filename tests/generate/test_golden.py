"""A change to the generated code shows as a diff here. UPDATE_GOLDEN=1 accepts it."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from tests.generate import made_up
from tests.generate.made_up import exported, function, on_images, on_pipeline, script_of

GOLDEN = Path(__file__).with_name("golden")
GUIDE = {"cache": True, "prefetch": True, "num_parallel_calls": True, "data_defaults": True}
JOBS = {
    "built_in": (on_images(), {}),
    "built_in_tuned": (
        on_images(),
        GUIDE | {"onednn": True, "fused_batch_norm": True, "augment_on": "batches"},
    ),
    "application": (
        on_images("mobilenet_v2"),
        {"model.width": 0.5, "model.frozen": True, "optimizer": "lars", "reader": "python"},
    ),
    "schedules": (
        on_images(),
        {"batch_size": 64, "lr_scaling": "linear", "progressive": "sampling", "cache": "disk"},
    ),
    "own_model": (
        on_images(made_up.OWN_MODEL),
        {"model.dropout": 0.3, "amp": "float16", "data_format": "channels_first"},
    ),
    "compiled_model": (
        on_images(made_up.SAVED_MODEL, made_up.COMPILED),
        {"learning_rate": 0.0003, "steps_per_execution": 8, "xla": True, "fused_optimizer": True},
    ),
    "own_pipeline": (
        on_pipeline(validation=function("held_out", batch_size=16, split="val")),
        {"cache": True, "prefetch": 2, "dataset.delay": 0.5, "data_threads": 4},
    ),
    "own_pipeline_of_unknown_length": (
        on_pipeline(function("batches"), pipeline=replace(made_up.PIPELINE, batches=None)),
        {"batch_size": 64, "data_service": 2},
    ),
    "records": (
        on_images(records=made_up.SHARDS),
        {"interleave": True, "cold_storage": True, "deterministic": False, "data_fusion": True},
    ),
    "gpu": (
        on_images("resnet50", hardware=made_up.GPU),
        {"amp": True, "multiple_of_8": True, "augment": "full", "augment_on": "device"}
        | {"prefetch_to_device": True, "tf32": False, "gpu_private_threads": True, "nvtx": True},
    ),
    "mirrored": (
        on_images(hardware=made_up.GPU),
        {"distribute": "mirrored", "all_reduce": "nccl", "half_gradients": True},
    ),
    "cluster": (on_images(), {"distribute": "multi_worker", "replicas": 4, "cache": True}),
    "container": (on_images(hardware=made_up.CONTAINER), {}),
    "export": (exported(on_images()), GUIDE | {"tfrecords": True, "presize": True}),
    "export_holding_out": (exported(on_images(), validation_folder=None), {}),
    "export_of_records": (exported(on_images(records=made_up.SHARDS)), {"scaled_decode": True}),
    "export_from_a_container": (exported(on_images(hardware=made_up.CONTAINER)), {}),
}


@pytest.mark.parametrize("name", JOBS)
def test_the_script_is_as_it_was(name):
    spec, knobs = JOBS[name]
    text, file = script_of(spec, **knobs).text, GOLDEN / f"{name}.py.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        file.write_text(text, encoding="utf-8")
    assert text == file.read_text(encoding="utf-8")


def test_an_export_warms_up_as_the_measured_part_does():
    for spec in (on_images(), exported(on_images())):
        assert "warmup_steps=229" in script_of(spec, batch_size=64, lr_scaling="linear").text
