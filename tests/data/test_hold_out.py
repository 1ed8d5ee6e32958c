"""A subset, the whole set and an exported script agree on which images are held out."""

import runpy
import shutil

import keras
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.data.makers import class_folders, examples, listed, write, write_records
from tests.data.test_records import rows
from tests.jobs.test_exporting import run
from tests.loading import tiny_model
from workbench.data import survey
from workbench.data.hold_out import hold_out
from workbench.data.opening import open_data


def assert_same_sides(part, whole):
    assert part.held_out and whole.held_out
    assert 0 < part.validation.count < whole.validation.count
    assert set(examples(part.train)) <= set(examples(whole.train))
    assert set(examples(part.validation)) <= set(examples(whole.validation))


@given(st.lists(st.integers(1, 30), min_size=2, max_size=5), st.randoms())
def test_neither_order_nor_place_nor_numbering_changes_the_split(counts, dice):
    files = [(f"/a/{c}/{n}.jpg", c) for c, count in enumerate(counts) for n in range(count)]
    moved = [("/b" + path, 9 - label) for path, label in dice.sample(files, len(files))]
    train, validation = hold_out(files)
    assert [path[2:] for path, _ in hold_out(moved)[1]] == [path for path, _ in validation]
    assert sorted(train + validation) == sorted(files) and len(validation) == len(files) // 5
    assert len({label for _, label in train}) == len(counts) or len(train) < len(counts)


def test_a_subset_of_files(tmp_path):
    write(class_folders(tmp_path, ant=70, bee=30) / "ant/broken.jpg", b"")
    assert_same_sides(open_data(tmp_path, limit=20), open_data(tmp_path, limit=None))


@pytest.mark.parametrize("in_order", [False, True], ids=["shuffled", "sorted"])
@pytest.mark.parametrize("shards", [1, 3, 10])
def test_a_subset_of_records(tmp_path, monkeypatch, shards, in_order):
    monkeypatch.setattr(survey, "READ_WHOLE_BYTES", 0)
    records, size = rows(300), 300 // shards
    if in_order:
        records.sort(key=lambda row: row["label"])
    for start in range(0, 300, size):
        write_records(tmp_path / f"part-{start}", records[start : start + size])
    whole = open_data(tmp_path, limit=None)
    assert (whole.train.count, whole.validation.count) == (240, 60)
    for limit in (20, 130):
        assert_same_sides(open_data(tmp_path, limit=limit), whole)


@pytest.mark.parametrize("broken", [0, 3], ids=["listed by the script", "listed beside it"])
def test_an_exported_script(tmp_path, broken):
    folder = class_folders(tmp_path / "photos", ant=20, bee=20)
    for number in range(broken):
        write(folder / f"ant/broken{number}.heic", b"")
    with wb.Workbench(folder, tiny_model, image_size=8) as bench:
        script = runpy.run_path(str(bench.export(tmp_path / "train.py")))
    assert set(map(tuple, script["VALIDATION_FILES"])) == set(listed(open_data(folder).validation))


def memoriser(input_shape, num_classes):
    layers = keras.layers
    stack = [layers.Flatten(), layers.LayerNormalization(), layers.Dense(256, "relu")]
    return keras.Sequential([keras.Input(input_shape), *stack, layers.Dense(num_classes)])


def test_inference_gives_the_accuracy_that_the_exported_script_validated(tmp_path):
    """The labels mean nothing, so only a photo that was trained on can be got right."""
    pile = class_folders(tmp_path / "pile", all=200) / "all"
    for number, name in enumerate("abcd" * 50):
        write(tmp_path / "photos" / name / f"{number}.jpg", (pile / f"{number}.jpg").read_bytes())
    shutil.rmtree(pile)
    job = {"class_names": list("abcd"), "preprocess": "0..1", "augment": "none"}
    with wb.Workbench(tmp_path / "photos", memoriser, image_size=16, cache=True, **job) as bench:
        printed = run(bench.export(tmp_path / "train.py"), "--epochs", "25")
    with wb.Workbench(tmp_path / "photos", tmp_path / "trained.keras", **job) as bench:
        result = bench.inference([], batch_size=4, seconds=0.05)
    accuracy = result.variants[0].accuracy
    assert accuracy < 0.5 and f"Validation accuracy: {accuracy:.1%}" in printed
    assert "may be flattered" in str(result)
