"""Folders and lists in the layouts that people have: each is read rightly, or refused."""

import contextlib
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.data.makers import listed, picture, write
from workbench.cli import main
from workbench.data import table
from workbench.data.check import check_data
from workbench.data.opening import open_data
from workbench.errors import WorkbenchError

PICTURE = picture()


def photos(root, *folders, count=5):
    for folder in folders:
        for number in range(count):
            write(root / folder / f"{number}.jpg", PICTURE)
    return root


def pets(*parents):
    return [f"{parent}/{name}" for parent in parents for name in ("cats", "dogs")]


def folders_of(split, root):
    return {os.path.relpath(Path(path).parent, root) for path, _ in listed(split)}


@pytest.mark.parametrize(
    ("train", "validation", "others"),
    [
        ("training_set", "test_set", ["single_prediction"]),
        ("TrainData", "ValData", pets("TestData")),
        ("1-trainset", "2-holdout", []),
        ("seg_train/seg_train", "seg_test/seg_test", ["seg_pred/seg_pred"]),
        ("pets/pets/train", "pets/pets/val", []),
        ("xray/train", "xray/val", pets("xray/xray/train", "xray/xray/val")),
        ("lernen", "pruefen", []),
        ("A", "B", pets("C")),
        ("fold0", "fold1", pets("fold2", "fold3", "fold4")),
        ("photos", "test", []),
    ],
)
def test_folders_with_the_same_subfolders_are_splits(tmp_path, train, validation, others):
    images = open_data(photos(tmp_path, *pets(train, validation), *others))
    assert images.class_names == ("cats", "dogs") and not images.held_out
    assert folders_of(images.train, tmp_path) == set(pets(train))
    assert folders_of(images.validation, tmp_path) == set(pets(validation))


def test_the_larger_of_two_unnamed_splits_trains_and_the_guess_can_be_overruled(tmp_path):
    photos(photos(tmp_path, *pets("a"), count=2), *pets("b"))
    images = open_data(tmp_path)
    assert (images.train.count, images.validation.count) == (10, 4)
    assert "class_names=" in images.notes[0]
    assert open_data(tmp_path, class_names=["b", "a"]).train.count == 12


@pytest.mark.parametrize(
    ("folders", "counts"),
    [
        (["cats/2023", "cats/2024", "dogs/2023", "dogs/2024"], (16, 4)),
        (["cats/tabby", "cats/siamese", "dogs/pug", "dogs/husky"], (16, 4)),
        (["cats/cats", "dogs/dogs"], (8, 2)),
        (["cats/images", "dogs/images"], (8, 2)),
        (["cats/train", "cats/test", "dogs/train", "dogs/test"], (10, 10)),
        (["cats", "dogs", *pets("test")], (10, 10)),
        (["cats", "dogs", *pets("pets")], (8, 2)),
        (["train/cats", "train/dogs", "val/Cats", "val/Dogs"], (10, 10)),
        (["training_set/cats", "training_set/dogs", "test_set"], (8, 2)),
        (["cats/images", "cats/masks", "dogs/images", "dogs/masks"], (8, 2)),
    ],
    ids=lambda value: " ".join(map(str, value)),
)
def test_other_ways_to_keep_two_classes(tmp_path, folders, counts):
    images = open_data(photos(tmp_path, *folders))
    assert images.class_names == ("cats", "dogs")
    assert (images.train.count, images.validation.count) == counts


@pytest.mark.parametrize(
    "names", [("mask", "no_mask"), ("with_mask", "without_mask"), ("invalid", "valid")]
)
def test_classes_may_have_misleading_names(tmp_path, names):
    images = open_data(photos(tmp_path, *names))
    assert (images.class_names, images.train.count, images.notes) == (names, 8, ())


def test_many_classes_with_the_same_few_subfolders_stay_classes(tmp_path):
    photos(tmp_path, *(f"{name}/{side}" for name in "abcde" for side in ("front", "back")))
    images = open_data(tmp_path)
    assert images.class_names == tuple("abcde") and "'front'" in images.notes[0]


@pytest.mark.parametrize(
    "folders",
    [
        ["images", "masks"],
        ["JPEGImages", "SegmentationClass", "SegmentationObject"],
        ["train/img", "train/gt", "val/img", "val/gt"],
        ["images/train", "images/val", "annotations/train", "annotations/val"],
        ["train_images", "train_masks", "test_images"],
        pets("images", "masks"),
    ],
    ids=" ".join,
)
def test_masks_are_not_a_class(tmp_path, folders):
    with pytest.raises(WorkbenchError, match=r"looks like segmentation.*script="):
        open_data(photos(tmp_path, *folders))


def test_masks_are_known_by_their_looks_too(tmp_path):
    (tmp_path / "umrisse").mkdir()
    for number in range(5):
        write(tmp_path / f"scans/{number}.jpg", PICTURE)
        Image.new("L", (24, 16), number).save(tmp_path / f"umrisse/{number}.png")
    with pytest.raises(WorkbenchError, match="'umrisse' holds masks"):
        open_data(tmp_path)
    assert check_data(tmp_path, class_names=["scans", "umrisse"]).images == 10


def test_masks_beside_their_pictures_are_left_out(tmp_path):
    for folder in ("benign", "malignant"):
        write(photos(tmp_path, folder) / folder / "0_mask.png", picture(format="PNG"))
    report = check_data(tmp_path)
    assert report.images == 10 and "masks are left out" in report.notes[0]


@pytest.mark.parametrize(
    ("folders", "files"),
    [
        (["images"], [f"labels/{n}.txt" for n in range(5)]),
        (["train/images", "valid/images"], [f"train/labels/{n}.txt" for n in range(5)]),
        (["."], [f"{n}.xml" for n in range(5)]),
        (["train2017", "val2017"], ["annotations/instances_train2017.json"]),
    ],
    ids=["yolo", "yolo splits", "voc", "coco"],
)
def test_boxes_in_annotation_files(tmp_path, folders, files):
    for name in files:
        write(tmp_path / name, b"0 0.5 0.5 0.1 0.1")
    with pytest.raises(WorkbenchError, match=r"boxes.*script="):
        open_data(photos(tmp_path, *folders))


def test_splits_without_classes_point_to_the_list_beside_them(tmp_path):
    write(tmp_path / "train.csv", b"")
    with pytest.raises(WorkbenchError, match=r"no labels.*train\.csv"):
        open_data(photos(tmp_path, "train_images", "test_images"))


@pytest.fixture(scope="module")
def listing(tmp_path_factory):
    """Writes a list in which row N is about N.jpg."""
    root = photos(tmp_path_factory.mktemp("listing"), "images", count=24)

    def listing(header, cells):
        rows = [f"{number}.jpg,{cells(number)}" for number in range(24)]
        return write(root / "train.csv", "\n".join([header, *rows]).encode())

    return listing


def csv_of(root, *rows, name="train.csv"):
    return write(root / name, "\n".join(["image_id,label,split", *rows]).encode())


@pytest.mark.parametrize(
    ("right", "others"),
    [
        (["train_images"], ["test_images"]),
        (["train/train"], ["test/test"]),
        (["jpeg/train"], ["jpeg/test", "thumbnails"]),
        (["Bilder"], []),
    ],
)
def test_the_images_are_found_near_the_list(tmp_path, right, others):
    file = csv_of(photos(tmp_path, *right, *others), *(f"{n},{n % 2}" for n in range(5)))
    assert folders_of(open_data(file).train, tmp_path) == set(right)


def test_images_in_parts_or_in_folders_by_label_or_by_split(tmp_path):
    for number in range(4):
        write(tmp_path / f"parts/part_{number % 2}/{number}.jpg", PICTURE)
    assert check_data(csv_of(tmp_path / "parts", "0,a", "1,a", "2,b", "3,b")).images == 4
    file = csv_of(photos(tmp_path / "labels", *pets("all")), "0.jpg,cats", "0.jpg,dogs")
    assert folders_of(open_data(file).train, file.parent) == set(pets("all"))
    photos(root := tmp_path / "splits", "train", "valid")
    images = open_data(csv_of(root, "0,a,training_set", "1,b,training_set", "0,b,valid_set"))
    assert folders_of(images.validation, root) == {"valid"}


def test_the_folder_is_asked_for_where_two_fit(tmp_path, capsys):
    file = csv_of(photos(tmp_path, "large", "small"), "0.jpg,a", "1.jpg,b")
    with pytest.raises(WorkbenchError, match=r"large or in .*small.*image_folder="):
        open_data(file)
    assert folders_of(open_data(file, image_folder="small").train, tmp_path) == {"small"}
    assert main(["check", str(file), "--image-folder", str(tmp_path / "large")]) == 0
    assert "2 images in 2 classes" in capsys.readouterr().out
    with pytest.raises(WorkbenchError, match="no such folder"):
        open_data(file, image_folder="medium")


@pytest.mark.parametrize(
    "labels",
    [
        ("ASIA", "EU", "NA"),
        ("None", "nan", "null"),
        ("+", "-"),
        ("1", "1,000", "2,000"),
        ("1", "1.000"),
        ("007", "7"),
        ("1.0", "1.1", "1.10"),
        ("1E5", "2F3"),
    ],
    ids=" ".join,
)
def test_labels_stay_as_typed(listing, labels):
    report = check_data(listing("file,label", lambda n: f'"{labels[n % len(labels)]}"'))
    assert (report.classes, report.images) == (labels, 24)


def test_a_gap_in_a_column_of_numbers_is_no_class(listing):
    report = check_data(listing("file,label", lambda n: ("0.0", "1.0", "NaN")[n % 3]))
    assert (report.classes, len(report.skipped)) == (("0", "1"), 8)


@pytest.mark.parametrize(
    ("header", "cells", "kind"),
    [
        ("filename,angle", lambda n: f"{n / 17 - 0.7:.3f}", "measurements"),
        ("filename,target", lambda n: f'"{n},5"', "measurements"),
        ("filename,label", lambda n: f"{n / 3:.1f} kg", "measurements"),
        ("filename,label", lambda n: 150_000 + 317 * n, "measurements"),
        ("filename,Age", lambda n: 20 + n % 15, "measurements"),
        ("filename,x,y", lambda n: f"{n % 3},{n % 4}", "measurements"),
        ("filename,xmin,ymin,xmax,ymax", lambda n: "1,2,3,4", "boxes"),
        ("", lambda n: "1,2,3,4,cat", "boxes"),
        ("image,mask", lambda n: f"masks/{n}.png", "segmentation"),
        ("image,EncodedPixels", lambda n: f"{n} 3 " * 20, "segmentation"),
        ("image,haze,road,farm", lambda n: f"{n % 2},{n // 2 % 2},1", "several tags"),
    ],
)
def test_lists_for_other_jobs_are_refused(listing, header, cells, kind):
    with pytest.raises(WorkbenchError, match=f"{kind}.*script="):
        open_data(listing(header, cells))


def test_several_boxes_a_picture_are_refused_and_one_is_noted(listing):
    header = "filename,class,xmin,ymin,xmax,ymax"
    assert "boxes" in check_data(listing(header, lambda n: f"{n % 2},1,2,3,4")).notes[0]
    with pytest.raises(WorkbenchError, match="boxes: 48 for 24 pictures"):
        open_data(listing(header, lambda n: f"a,1,2,3,4\n{n}.jpg,b,5,6,7,8"))


def test_stated_classes_are_not_taken_for_measurements(listing):
    names = [f"{n}.5" for n in range(24)]
    assert (
        len(check_data(listing("file,label", names.__getitem__), class_names=names).classes) == 24
    )


@pytest.mark.parametrize("join", [" ".join, "|".join, lambda tags: f'"{", ".join(tags)}"', None])
def test_several_tags_are_pointed_out(listing, join):
    def cells(number):
        tags = ["haze", "road", "water", "farm"][number % 4 :][: 1 + number % 3]
        return join(tags) if join else f"\n{number}.jpg,".join(tags)

    images = open_data(listing("filename,tags", cells))
    assert "several tags" in images.notes[0] and "script=" in images.notes[0]
    assert not dict(listed(images.train)).keys() & dict(listed(images.validation))


@pytest.mark.parametrize(
    "labels",
    [
        ("golden retriever", "labrador retriever", "pug"),
        ("red apple", "green apple", "red pepper", "green pepper"),
        ("apple", "apple pie", "T-shirt/top"),
    ],
)
def test_names_of_several_words_are_not_tags(listing, labels):
    assert check_data(listing("file,label", lambda n: labels[n % len(labels)])).notes == ()


@pytest.mark.parametrize(
    "marks", [("0", "1"), ("0.0E+00", "1.0e+00"), ("False", "True"), ("", "1")]
)
def test_one_hot_columns_are_read(listing, marks):
    def cells(number):
        return ",".join([str(30 + number), *(marks[number % 3 == at] for at in range(3))])

    images = open_data(listing("image_id,age,X,Y,Z", cells))
    assert images.class_names == ("X", "Y", "Z") and images.train.count == 20
    assert all(int(Path(path).stem) % 3 == label for path, label in listed(images.train))


def test_a_list_beyond_the_limits_is_refused(tmp_path):
    with pytest.raises(WorkbenchError, match="a line of over 1,000,000"):
        open_data(write(tmp_path / "list.csv", b"," * 2_100_000))
    os.truncate(tmp_path / "list.csv", table.LARGEST_LIST + 1)
    with pytest.raises(WorkbenchError, match=r"limit of 1\.0 GB"):
        open_data(tmp_path / "list.csv")


CELLS = st.sampled_from(
    [
        *("path", "label", "split", "x", "y", "id", "xmin", "mask", "train", "val", "a b", "b"),
        *("0.jpg", "1.jpg", "2", "/0.jpg", "0", "1", "1.0", "1e999", "²", "NA", "", '"', "\0"),
    ]
)


@settings(max_examples=200)
@given(st.lists(st.lists(CELLS, max_size=4), max_size=6), st.sampled_from(",;\t"))
def test_nonsense_is_read_or_refused(listing, rows, delimiter):
    file = listing("", str)
    file.write_text("\n".join(map(delimiter.join, rows)))
    with contextlib.suppress(WorkbenchError):
        report = check_data(file)
        assert len(report.classes) > 1 and 0 < report.images <= len(rows)


@pytest.mark.parametrize(
    ("header", "rows", "refusal"),
    [
        ("path,label", ["1,000", "2,000", "cat"], "more cells than its header"),
        ("image,breed,valid,flipped", ["a,1,0", "b,0,1", "c,0,0", "a,0,0"], "flags or tags"),
        ("image,pneumonia,effusion", ["1,0", "0,1", "0,0"], "flags or tags"),
    ],
)
def test_cells_that_are_not_one_label_are_refused(tmp_path, header, rows, refusal):
    lines = [header, *(f"{n}.jpg,{row}" for n, row in enumerate(5 * rows))]
    (file := tmp_path / "list.csv").write_text("\n".join(lines))
    with pytest.raises(WorkbenchError, match=refusal):
        table.read_table(str(file), None, None)


def test_splits_without_one_for_training_are_not_classes(tmp_path):
    found = check_data(photos(tmp_path, *pets("val", "test")))
    assert "cats" in str(found) and "No folder is named for training" in str(found)
