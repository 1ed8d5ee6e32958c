import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.data.makers import class_folders, examples, listed, picture, shade_of, write
from workbench.common import machine
from workbench.data.check import check_data
from workbench.data.opening import is_current, open_data
from workbench.data.sources import check_source
from workbench.errors import WorkbenchError


def relative(split, root):
    return [(os.path.relpath(path, root), label) for path, label in listed(split)]


def test_a_fifth_of_every_class_is_held_out(tmp_path):
    images = open_data(class_folders(tmp_path, ant=10, bee=40))
    train, validation = listed(images.train), listed(images.validation)
    assert images.class_names == ("ant", "bee")
    assert Counter(label for _, label in train) == {0: 8, 1: 32}
    assert Counter(label for _, label in validation) == {0: 2, 1: 8}
    assert not set(train) & set(validation)
    assert (images.train.count, images.total_train, images.notes) == (40, 40, ())
    assert train != sorted(train, key=lambda item: item[1])
    assert all(shade_of(encoded) == label for encoded, label in examples(images.train))


def test_a_messy_folder_gives_what_a_clean_one_does(tmp_path):
    clean = class_folders(tmp_path / "clean", ant=9, bee=9)
    messy = shutil.copytree(clean, tmp_path / "messy [1] 'é'")
    for name in (".DS_Store", "ant/._0.jpg", "ant/Thumbs.db", "ant/notes.txt", "docs/README"):
        write(messy / name, b"clutter")
    for name in ("ant/.ipynb_checkpoints/0.jpg", "__MACOSX/ant/0.jpg"):
        write(messy / name, picture())
    (messy / "ant/loop").symlink_to(messy)
    (messy / "ant/above").symlink_to(tmp_path)
    (messy / "ant/neighbour").symlink_to(messy / "bee")
    (messy / "ant/itself").symlink_to("itself")
    write(messy / "ant/empty.jpg", b"")
    write(messy / "bee/cut.jpg", picture(size=(200, 200))[:-300])
    write(messy / "bee/page.jpg", b"<html>Not found</html>")
    (messy / "bee/gone.jpg").symlink_to("nowhere")
    os.mkfifo(messy / "bee/pipe.jpg")

    expected, found = open_data(clean), open_data(messy)
    assert found.class_names == expected.class_names
    assert {*relative(found.train, messy), *relative(found.validation, messy)} == {
        *relative(expected.train, clean),
        *relative(expected.validation, clean),
    }
    assert {Path(item.path).name: item.reason.split(" (")[0] for item in found.skipped} == {
        "empty.jpg": "empty file",
        "cut.jpg": "truncated or damaged",
        "page.jpg": "not a picture, or its header is damaged",
        "gone.jpg": "broken link",
        "pipe.jpg": "not a regular file",
    }
    assert "empty.jpg: empty file, and 4 more" in found.notes[0]

    report = check_data(messy)
    assert report.to_dict()["images"] == 18
    assert report.to_dict()["classes"] == ["ant", "bee"]
    assert report.to_dict()["skipped"] == [vars(item) for item in found.skipped]
    assert f"{messy}/ant/empty.jpg: empty file" in str(report)


def test_odd_names_nesting_and_links_reach_tensorflow(tmp_path):
    root = tmp_path / "photos"
    names = ["A.JPG", 'it\'s "x" [1] *.jpeg', "猫.png", "no extension", "deep/er/1.jpg"]
    for name in names:
        write(root / "ant" / name, picture(0))
    (root / "bee").symlink_to(write(tmp_path / "elsewhere/1.jpg", picture(1, "WEBP")).parent)
    (root / "bee/2.jpg").symlink_to(write(tmp_path / "2.jpg", picture(1)))
    if sys.platform == "linux":
        write(root / "bee" / os.fsdecode(b"caf\xe9.jpg"), picture(1))
    before = sorted(tmp_path.rglob("*"))

    images = open_data(root)
    found = examples(images.train) + examples(images.validation)
    assert len(found) == 7 + (sys.platform == "linux")
    assert all(shade_of(encoded) == label for encoded, label in found)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["val", "Valid", "validation", "test"])
def test_the_sources_own_split_is_used(tmp_path, name):
    class_folders(tmp_path / "unpacked/train", ant=5, bee=5)
    class_folders(tmp_path / "unpacked" / name, bee=3)
    images = open_data(tmp_path)
    assert images.train.count == 10
    assert [label for _, label in listed(images.validation)] == [1, 1, 1]


def test_an_unlabelled_test_folder_is_no_validation_split(tmp_path):
    class_folders(tmp_path / "train", ant=5, bee=5)
    class_folders(tmp_path / "test", unknown=3)
    images = open_data(tmp_path)
    assert (images.class_names, images.validation.count) == (("ant", "bee"), 2)


def test_a_class_that_only_validation_has_is_pointed_out(tmp_path):
    class_folders(tmp_path / "train", ant=2, bee=2)
    class_folders(tmp_path / "val", ant=1, bees=1)
    assert open_data(tmp_path).notes == ("The validation split has 'bees', which training lacks.",)


def test_train_can_be_a_class(tmp_path):
    assert open_data(class_folders(tmp_path, car=2, train=2)).class_names == ("car", "train")


def test_class_names_set_the_order(tmp_path):
    class_folders(tmp_path, ant=2, bee=2)
    images = open_data(tmp_path, class_names=["bee", "wasp", "ant"])
    labels = {(Path(path).parent.name, label) for path, label in listed(images.train)}
    assert labels == {("bee", 0), ("ant", 2)}
    assert not images.class_names_guessed
    assert open_data(tmp_path).class_names_guessed
    with pytest.raises(WorkbenchError, match="class_names lacks 'ant'"):
        open_data(tmp_path, class_names=["bee", "wasp"])


def test_a_large_set_is_measured_on_a_subset_across_classes(tmp_path, monkeypatch):
    class_folders(tmp_path, ant=200, bee=99, rare=1)
    size = sum(path.stat().st_size for path in tmp_path.rglob("*.jpg"))
    images = open_data(tmp_path, limit=24)
    assert Counter(label for _, label in listed(images.train)) == {0: 15, 1: 8, 2: 1}
    assert (images.validation.count, images.total_train) == (6, 240)
    assert images.total_bytes == pytest.approx(size, rel=0.05)
    assert images.notes == ("Measured on a seeded subset of 24 of 240 training images.",)
    assert open_data(tmp_path, limit=None).train.count == 240

    monkeypatch.setattr(machine, "memory_limit", lambda: size // 2)
    assert "file cache" in open_data(tmp_path, limit=24).notes[1]


@pytest.mark.parametrize(
    "change",
    [
        lambda root: write(root / "ant/0.jpg", picture(3)),
        lambda root: (root / "ant/0.jpg").unlink(),
        lambda root: write(root / "ant/new.jpg", picture()),
        lambda root: write(root / "wasp/0.jpg", picture()),
    ],
    ids=["edited", "removed", "added", "new class"],
)
def test_a_changed_source_is_noticed_and_prepared_again(tmp_path, change):
    images = open_data(class_folders(tmp_path, ant=5, bee=5))
    steps = []
    assert open_data(tmp_path, progress=lambda step, _: steps.append(step)) == images
    assert "Checking images" not in steps
    assert is_current(images)
    change(tmp_path)
    assert not is_current(images)
    assert open_data(tmp_path).train.listing != images.train.listing


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "holds no images"),
        (["1.jpg", "2.jpg"], "2 images with no labels.*folder of its own"),
        (["ant/1.jpg"], "only one class, 'ant'"),
        (["ant/1.jpg", "bee/1.jpg"], "None of the 2 .*empty file"),
    ],
)
def test_a_folder_that_cannot_train_says_why(tmp_path, files, message):
    for name in files:
        write(tmp_path / name, b"")
    for function in (open_data, check_data):
        with pytest.raises(WorkbenchError, match=message):
            function(tmp_path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("no/such/folder", "nothing is at /.*no/such/folder"),
        ("no-such-*.tfrecord", "nothing is at"),
        ("", "names nothing"),
        ("tfds:", "Name a data set"),
        ("gs://bucket/photos", "not on this computer"),
        ([1, 2], "got list.*dataset="),
    ],
)
def test_a_bad_source_is_refused_at_once(source, message):
    with pytest.raises(WorkbenchError, match=message):
        check_source(source)


def test_heavy_libraries_stay_out_of_the_process(tmp_path):
    program = """
import sys
from workbench.data.check import check_data
from workbench.data.copies import as_shards
from workbench.data.opening import open_data
assert not {"PIL", "numpy", "google.protobuf"} & set(sys.modules)
shards = as_shards(open_data(sys.argv[1])).records.shards
assert check_data(shards[0]).images == 8 > open_data(shards[0]).train.count
assert not {"tensorflow", "keras"} & set(sys.modules)
"""
    class_folders(tmp_path, ant=5, bee=5)
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
