"""Each data knob, judged by what the rendered pipeline does."""

import collections
import io
import os
import resource
import shutil
import subprocess
import time
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import workbench as wb
from tests.loading import load, running_stages, tiny_model

ASYNCHRONOUS = {"Prefetch", "ParallelMap", "MapAndBatch", "ParallelBatch"}


@pytest.fixture(scope="module")
def small(photos):
    with wb.Workbench(photos, image_size=16, batch_size=8) as bench:
        yield bench


def epochs(module, count=1):
    """For each epoch, its (pixels, label) in order."""
    rows = module.make_dataset().unbatch().take(count * module.TRAIN_EXAMPLES)
    rows = list(rows.as_numpy_iterator())
    return [rows[n : n + module.TRAIN_EXAMPLES] for n in range(0, len(rows), module.TRAIN_EXAMPLES)]


def identities(epoch):
    return [(min(image.tobytes(), image[:, ::-1].tobytes()), label) for image, label in epoch]


def test_off_is_really_off(small):
    stages = running_stages(load(small).make_dataset())
    assert "Map" in stages and not stages & (ASYNCHRONOUS | {"MemoryCache", "TFRecord"})


@pytest.mark.parametrize(
    ("knobs", "stage"),
    [
        ({"prefetch": True}, "Prefetch"),
        ({"prefetch": 1}, "Prefetch"),
        ({"num_parallel_calls": True}, "ParallelMap"),
        ({"num_parallel_calls": 2}, "ParallelMap"),
        ({"data_defaults": True}, "MapAndBatch"),
        ({"tfrecords": True}, "TFRecord"),
        ({"cache": True}, "MemoryCache"),
        ({"cache": "disk"}, "FileCache"),
        ({"tfrecords": True, "shard_mb": 0.005, "interleave": 3}, "ParallelInterleave"),
        ({"data_fusion": True}, "MapAndBatch"),
        ({"cold_storage": True}, "Unbatch"),
    ],
    ids=str,
)
def test_a_knob_adds_its_stage_and_keeps_the_epoch(small, knobs, stage):
    module = load(small, **knobs)
    stages = running_stages(module.make_dataset())
    assert stage in stages
    if "data_defaults" not in knobs:
        assert stages & ASYNCHRONOUS <= {stage}
    expected = collections.Counter(identities(epochs(load(small))[0]))
    assert len(expected) == 48
    for epoch in epochs(load(small, **knobs), 2):
        assert collections.Counter(identities(epoch)) == expected


@pytest.mark.parametrize("cache", [True, "disk"])
def test_a_cache_freezes_neither_order_nor_augmentation(small, cache):
    _, second, third = epochs(load(small, cache=cache), 3)
    assert identities(second) != identities(third)
    assert {image.tobytes() for image, _ in second} != {image.tobytes() for image, _ in third}


def test_a_filled_cache_reads_no_files(photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "photos")
    with wb.Workbench(folder, image_size=16, batch_size=48) as bench:
        batches = iter(load(bench, cache=True).make_dataset())
    next(batches), next(batches)
    shutil.rmtree(folder)
    assert len(next(batches)[1]) == 48


def test_labels_follow_their_images(small):
    for image, label in epochs(load(small, tfrecords=True))[0]:
        assert round(image.mean() * 255 / 60) == label


def test_the_presets(photos):
    def stages(preset):
        with wb.Workbench(photos, image_size=16, batch_size=8, preset=preset) as bench:
            return running_stages(load(bench).make_dataset())

    assert not stages("off") & ASYNCHRONOUS
    assert {"Prefetch", "ParallelMap"} <= stages("keras_defaults")
    assert stages("guide") - stages("keras_defaults") >= {"MemoryCache"}


@pytest.mark.parametrize(
    ("job", "low", "high"),
    [
        ({}, 0, 1),
        ({"model": "mobilenet_v2"}, -1, 1),
        ({"model": "EfficientNetB0"}, 0, 255),
        ({"preprocess": "0..255"}, 0, 255),
    ],
    ids=str,
)
def test_each_model_gets_its_pixel_range(photos, job, low, high):
    with wb.Workbench(photos, image_size=32, batch_size=48, **job) as bench:
        images, labels = next(iter(load(bench).make_dataset()))
    lightest = (np.mean(images[labels == 2]) - low) / (high - low)
    assert lightest == pytest.approx(127.5 / 255, abs=0.01)


def test_shard_mb_sizes_the_shards(small):
    counts = [len(load(small, tfrecords=True, shard_mb=mb).TRAIN_SHARDS) for mb in (100, 0.005)]
    assert counts[0] == 1 and counts[1] > 3


@pytest.mark.alone
def test_out_of_order_lets_an_example_overtake_a_slow_one():
    def uneven():
        import tensorflow as tf

        def read(index):
            tf.numpy_function(lambda n: time.sleep(0.5 * (n == 0)), [index], [])
            return tf.fill((8, 8, 3), tf.cast(index, tf.float32)), index % 2

        return tf.data.Dataset.range(8).map(read, num_parallel_calls=2).batch(8)

    with wb.Workbench(dataset=uneven, model=tiny_model, num_classes=2, data_threads=4) as bench:
        for deterministic in (True, False):
            module = load(bench, deterministic=deterministic, data_defaults=False)
            images, _ = next(iter(module.make_dataset()))
            assert (float(images[0, 0, 0, 0]) == 0) == deterministic


@pytest.mark.parametrize("tfrecords", [False, True])
def test_cold_storage_reads_from_the_disk(small, photos, tfrecords):
    if "tmpfs" in subprocess.check_output(["stat", "-fc", "%T", photos], text=True):
        pytest.skip("the temporary folder is in memory")
    modules = [load(small, tfrecords=tfrecords, cold_storage=cold) for cold in (False, True)]
    os.sync()  # a page that is not written yet cannot be dropped

    def bytes_read(module):
        epochs(module)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        epochs(module, 3)
        return 512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before)

    warm, cold = map(bytes_read, modules)
    assert cold > 2 * sum(os.path.getsize(path) for path, _ in load(small).TRAIN_FILES) > warm


@pytest.fixture(scope="module")
def sample():
    with wb.Workbench(image_size=32, batch_size=32, augment="none") as bench:
        yield bench


def mean_image_by_class(module):
    images, labels = map(np.array, zip(*epochs(module)[0], strict=True))
    return np.array([images[labels == n].mean(axis=0) for n in np.unique(labels)]), np.bincount(
        labels
    )


@pytest.mark.parametrize(
    "knobs",
    [
        {"presize": True},
        {"presize": True, "tfrecords": True},
        {"scaled_decode": True},
        {"reader": "python"},
        pytest.param({"reader": "dali"}, marks=pytest.mark.long),
    ],
    ids=str,
)
def test_other_decoders_give_the_same_examples_with_slightly_other_pixels(sample, knobs):
    usual, usual_counts = mean_image_by_class(load(sample))
    means, counts = mean_image_by_class(load(sample, **knobs))
    assert list(counts) == list(usual_counts)
    assert 0 < np.abs(means - usual).mean() < 0.01


@pytest.mark.long
def test_dali_builds_one_pipeline_for_all_passes(sample):
    script = load(sample, reader="dali")
    with mock.patch.object(script.dali, "Pipeline", wraps=script.dali.Pipeline) as built:
        steps = 3 * script.TRAIN_EXAMPLES // script.BATCH_SIZE
        assert sum(1 for _ in script.make_dataset().take(steps)) == steps
    assert built.call_count == 1


def test_scaled_decode_picks_the_smallest_scale_that_covers_the_input(sample):
    decode = load(sample, scaled_decode=True).decode_at_reduced_scale
    for form, size, shape in [
        ("JPEG", (400, 300), (38, 50)),
        ("JPEG", (99, 63), (63, 99)),
        ("PNG", (400, 300), (300, 400)),
    ]:
        Image.new("RGB", size).save(encoded := io.BytesIO(), form)
        assert (
            tuple(tf.function(decode)(tf.constant(encoded.getvalue()), (32, 32)).shape[:2]) == shape
        )


def test_presize_stores_small_images_also_for_records(sample, tmp_path):
    assert Image.open(load(sample, presize=True).TRAIN_FILES[0][0]).size == (32, 32)
    for shard in load(sample, tfrecords=True).TRAIN_SHARDS:
        shutil.copy(shard, tmp_path)
    with wb.Workbench(tmp_path, image_size=32, augment="none") as bench:
        plain, presized = load(bench), load(bench, presize=True)
    sizes = [sum(map(os.path.getsize, each.TRAIN_SHARDS)) for each in (plain, presized)]
    assert sizes[1] < sizes[0] / 10
    assert list(mean_image_by_class(plain)[1]) == list(mean_image_by_class(presized)[1])


def test_the_python_reader_reshuffles_each_epoch(small):
    first, second = map(identities, epochs(load(small, reader="python"), 2))
    assert first != second and collections.Counter(first) == collections.Counter(second)


def test_progressive_sampling_works_up_to_the_whole_set(small):
    module = load(small, progressive="sampling", cache="disk")
    rows = identities(module.make_dataset(ramp_epochs=2).unbatch().take(144).as_numpy_iterator())
    assert [len(set(rows[n : n + 48])) for n in (0, 48, 96)] == [13, 25, 48]


def test_progressive_resizing_works_up_to_the_whole_size(small):
    module = load(small, progressive="resizing")
    batches = list(module.make_dataset(ramp_epochs=2).take(14))
    assert list(dict.fromkeys(images.shape[1] for images, _ in batches)) == [8, 12, 16]
    assert next(iter(module.make_dataset()))[0].shape[1] == 16
    assert module.make_model()(batches[0][0]).shape == (8, 3)
