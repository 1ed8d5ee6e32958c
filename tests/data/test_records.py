import random
from collections import Counter
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.makers import class_folders, examples, picture, shade_of, write, write_records
from workbench.data import survey
from workbench.data.check import check_data
from workbench.data.copies import as_presized, as_shards
from workbench.data.examples import image_example
from workbench.data.image_set import quiet
from workbench.data.opening import is_current, open_data
from workbench.data.sampling import is_held_out
from workbench.data.tfrecord import DamagedShard, Shard, identify, read_records, write_shards
from workbench.errors import WorkbenchError

COMPRESSIONS = ["", "GZIP", "ZLIB"]


def rows(count, seed=0, label=lambda shade: shade, keys=("image", "label")):
    shades = [number % 4 for number in range(count)]
    random.Random(seed).shuffle(shades)
    return [
        {keys[0]: picture(shade, seed=seed * 10_000 + number), keys[1]: label(shade)}
        for number, shade in enumerate(shades)
    ]


def assert_sound(images):
    """Counts are exact, labels match pictures, and nothing is on both sides."""
    train, validation = examples(images.train), examples(images.validation)
    assert (len(train), len(validation)) == (images.train.count, images.validation.count)
    assert all(shade_of(encoded) == label for encoded, label in train + validation)
    assert not set(train) & set(validation)


def in_place(split, folder):
    return all(Path(shard).is_relative_to(folder) for shard in split.records.shards)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_own_shards_are_read_in_place(tmp_path, compression):
    for seed, name in enumerate(["train-0", "train-1", "val-0"]):
        write_records(tmp_path / name, rows(20, seed), compression)
    write(tmp_path / "LICENSE", b"Not a shard")
    for source in (tmp_path, f"{tmp_path}/*"):
        images = open_data(source)
        assert (images.train.count, images.total_train, images.skipped) == (40, 40, ())
        assert images.train.records.compression == compression
        assert in_place(images.train, tmp_path) and in_place(images.validation, tmp_path)
    assert_sound(images)
    assert as_shards(images) == images.train
    assert is_current(images)
    write_records(tmp_path / "train-2", rows(20, 3), compression)
    assert not is_current(images)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_single_file_is_copied_to_hold_some_out(tmp_path, compression):
    images = open_data(write_records(tmp_path / "all", rows(40), compression))
    assert (images.train.count, images.total_train, images.validation.count) == (32, 32, 8)
    assert images.train.records.compression == compression
    assert_sound(images)


def test_a_subset_and_a_hold_out_are_whole_shards_where_there_are_many(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "READ_WHOLE_BYTES", 0)
    for seed in range(20):
        write_records(tmp_path / f"part-{seed}", rows(16, seed), "GZIP")
    images = open_data(tmp_path, limit=70)
    assert (images.train.count, images.validation.count) == (64, 16)
    assert in_place(images.train, tmp_path) and in_place(images.validation, tmp_path)
    assert images.total_train == pytest.approx(256, rel=0.1)
    assert_sound(images)


@pytest.mark.parametrize("shards", [1, 8])
def test_a_large_sorted_set_is_sampled_across_its_classes(tmp_path, monkeypatch, shards):
    monkeypatch.setattr(survey, "READ_WHOLE_BYTES", 0)
    ordered, size = sorted(rows(400), key=lambda row: row["label"]), 400 // shards
    for start in range(0, 400, size):
        write_records(tmp_path / f"part-{start}", ordered[start : start + size])
    images = open_data(tmp_path, limit=32)
    labels = [label for _, label in examples(images.train)]
    assert sorted(Counter(labels).values()) == pytest.approx([8, 8, 8, 8], abs=2)
    assert len(set(labels[:8])) > 1
    assert images.total_train == pytest.approx(320, rel=0.05)
    assert_sound(images)


@pytest.mark.parametrize(
    ("label", "names"),
    [
        (lambda shade: shade + 1, ("1", "2", "3", "4")),
        (float, ("0", "1", "2", "3")),
        (lambda shade: b"abcd"[shade : shade + 1], ("a", "b", "c", "d")),
    ],
    ids=["from one", "floats", "words"],
)
def test_labels_of_any_kind_count_from_zero(tmp_path, label, names):
    write_records(tmp_path / "train", rows(20, 0, label))
    write_records(tmp_path / "test", rows(8, 1, label))
    images = open_data(tmp_path)
    assert images.class_names == check_data(tmp_path).classes == names
    assert_sound(images)


def test_unusual_keys_are_asked_for(tmp_path):
    file = write_records(tmp_path / "all", rows(20, keys=("pixels", "species")))
    with pytest.raises(WorkbenchError, match=r"'pixels', 'species'.*label_key="):
        open_data(file)
    with pytest.raises(WorkbenchError, match="image_key='photo' is not in"):
        open_data(file, image_key="photo")
    assert_sound(open_data(file, label_key="species"))


def test_a_single_class_is_refused(tmp_path):
    with pytest.raises(WorkbenchError, match="Every record read has the label 7"):
        open_data(write_records(tmp_path / "all", rows(8, label=lambda shade: 7)))


def test_odd_records_are_converted_and_broken_ones_named(tmp_path):
    odd = [{"image": b"", "label": 0}, {"image": picture(2, "TIFF"), "label": 2}, {"label": 1}]
    file = write_records(tmp_path / "train", odd + rows(20))
    write_records(tmp_path / "val", rows(8, 1))
    images = open_data(tmp_path)
    assert images.train.count == images.total_train == 21
    assert [item.path for item in images.skipped] == [f"{file} (record 0)", f"{file} (record 2)"]
    assert_sound(images)
    report = check_data(tmp_path)
    assert (report.images, report.converted, report.skipped) == (29, 1, images.skipped)


def test_an_unlabelled_test_split_is_not_validated_on(tmp_path):
    write_records(tmp_path / "train", rows(20))
    write_records(tmp_path / "test", rows(8, 1, label=lambda shade: -1))
    images = open_data(tmp_path)
    assert (images.train.count, images.validation.count) == (16, 4)
    assert_sound(images)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_damaged_shard_is_named_and_left_out(tmp_path, compression):
    write_records(tmp_path / "train-0.tfrecord", rows(20), compression)
    cut = write_records(tmp_path / "train-1.tfrecord", rows(20, 1), compression)
    cut.write_bytes(cut.read_bytes()[:-50])
    empty = write(tmp_path / "train-2.tfrecord", b"")
    images = open_data(tmp_path)
    assert [item.path for item in images.skipped] == [str(empty), str(cut)]
    assert images.train.count + images.validation.count == 20
    with pytest.raises(WorkbenchError, match=r"train-1\.tfrecord: damaged shard"):
        open_data(cut)


def test_real_shards(outside_data):
    folder = outside_data / "tfrecords"
    imagenet = open_data(folder / "imagenet-style")
    assert (len(examples(imagenet.train)), len(examples(imagenet.validation))) == (128, 64)
    assert imagenet.train.records.image_key == "image/encoded"
    cifar = open_data(folder / "tfds-style")
    assert len(examples(cifar.train)) + len(examples(cifar.validation)) == 128
    with pytest.raises(WorkbenchError, match=r"no encoded picture.*'image_name'.*'label'"):
        open_data(folder / "gzip-base64")


def test_a_lone_record_that_is_held_out_is_refused(tmp_path):
    name = next(name for name in map(str, range(100)) if is_held_out(name, 0))
    with pytest.raises(WorkbenchError, match="too few records"):
        open_data(write_records(tmp_path / name, rows(1)), class_names=["ant", "bee"])


def test_a_copy_names_the_file_that_has_gone(tmp_path):
    files = open_data(class_folders(tmp_path / "photos", ant=5, bee=5))
    for seed, name in enumerate(["train-0", "val-0"]):
        write_records(tmp_path / "records" / name, rows(24, seed))
    records = open_data(tmp_path / "records")
    for file in [*tmp_path.glob("photos/ant/*"), tmp_path / "records" / "train-0"]:
        file.unlink()
    with pytest.raises(WorkbenchError, match=r"ant/\d.jpg any more"):
        as_shards(files)
    with pytest.raises(WorkbenchError, match=r"ant/\d.jpg any more"):
        as_presized(files, 8, 8, quiet)
    with pytest.raises(WorkbenchError, match="train-0 any more"):
        as_presized(records, 8, 8, quiet)


def test_shards_hold_the_listing_in_order_and_are_built_once(tmp_path):
    images = open_data(class_folders(tmp_path, ant=20, bee=20))
    split = as_shards(images, shard_mb=0.005)
    assert examples(split) == examples(images.train)
    assert len(split.records.shards) > 3
    assert all(Path(shard).stat().st_size <= 5000 for shard in split.records.shards)
    assert as_shards(images, 0.005, progress=lambda *_: pytest.fail("built again")) == split


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.binary(max_size=300), st.integers(0, 2**40))
def test_examples_are_what_tensorflow_parses(encoded, label):
    features = tf.train.Example.FromString(image_example(encoded, label)).features.feature
    assert features["image_raw"].bytes_list.value == [encoded]
    assert features["label"].int64_list.value == [label]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.binary(max_size=40), min_size=1, max_size=4),
    st.sampled_from(COMPRESSIONS),
    st.floats(0, 0.999),
)
def test_a_flipped_bit_never_gives_other_records(tmp_path_factory, records, compression, where):
    folder = tmp_path_factory.getbasetemp()
    file = folder / write_shards(records, folder, "fuzz", 1e6, compression)[0]
    shard = Shard(str(file), compression)
    assert identify(str(file)) == shard
    assert [record for _, record in read_records(shard)] == records
    content = bytearray(file.read_bytes())
    content[int(where * len(content))] ^= 1
    file.write_bytes(content)
    try:
        found = [record for _, record in read_records(shard)]
    except DamagedShard:
        return
    assert compression and found == records  # some bits of a compressed file mean nothing
