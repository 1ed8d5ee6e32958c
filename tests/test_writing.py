"""Nothing that this workbench did not write is lost or opened up, and the user is told."""

import os
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.storage.test_studies import SAVED
from workbench.common.writing import OwnFiles, keep_aside, replace_file
from workbench.outline.hardware import Hardware
from workbench.studies.storage.journal import Journal


def contents(folder):
    return {file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o755, 0o444])
def test_the_file_and_its_backup_keep_their_mode(tmp_path, capsys, mode):
    (file := tmp_path / "train.py").write_text("mine")
    file.chmod(mode)
    kept = replace_file(file, b"new")
    assert (kept.name, kept.read_text(), file.read_text()) == ("train.py.~1~", "mine", "new")
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {mode}
    assert str(kept) in capsys.readouterr().err


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_the_owner_stays(tmp_path):
    (file := tmp_path / "train.py").write_text("theirs")
    os.chown(file, 1234, 5678)
    replace_file(file, b"new")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.iterdir()} == {
        (1234, 5678)
    }


def test_links_stay_and_are_not_written_through_by_a_backup(tmp_path):
    (real := tmp_path / "real.py").write_text("mine")
    (link := tmp_path / "link.py").symlink_to(real)
    (tmp_path / "link.py.~1~").symlink_to(tmp_path / "nowhere")
    assert replace_file(link, b"new").name == "link.py.~2~"
    assert link.is_symlink() and real.read_text() == "new" and not (tmp_path / "nowhere").exists()


def test_there_is_no_backup_of_nothing(tmp_path):
    file = tmp_path / "file"
    assert keep_aside(file) is None
    file.touch()
    assert replace_file(file, b"same") is replace_file(file, b"same") is None
    assert os.listdir(tmp_path) == ["file"]


def test_writers_at_once_lose_nothing(tmp_path):
    texts = [str(number).encode() for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: replace_file(tmp_path / "file", text), texts))
    assert contents(tmp_path) == set(texts)


@given(st.lists(st.sampled_from(["one", "other", "user"]), max_size=8))
def test_every_writers_last_version_survives(tmp_path_factory, turns):
    file, last = tmp_path_factory.mktemp("turns") / "file", {}
    writers = {"one": OwnFiles(), "other": OwnFiles()}
    for number, who in enumerate(turns):
        if who == "user":
            keep_aside(file)
            file.write_bytes(last.setdefault(number, b"%d" % number))
        else:
            last[who] = b"%d" % number
            writers[who].replace(file, last[who])
    assert set(last.values()) <= contents(file.parent)


@pytest.mark.parametrize(
    "write", [lambda s, file: s.report(file), lambda s, file: s.history.to_csv(file)]
)
def test_a_report_or_a_table_does_not_destroy_a_study(tmp_path, capsys, write):
    (file := tmp_path / "s.json").write_bytes(SAVED.read_bytes())
    write(wb.load(file), file)
    assert wb.load(tmp_path / "s.json.~1~") and "s.json.~1~" in capsys.readouterr().err


def test_two_workbenches_that_save_to_one_path(tmp_path, capsys):
    file, results = tmp_path / "study.json", wb.load(SAVED).results
    file.write_bytes(SAVED.read_bytes())
    journals = {name: Journal(Hardware(cores=1)) for name in ("one", "other")}
    for name, journal in journals.items():
        journal.save_as(journal.study({"title": name}, {}, []), file)
    for result in results[:3]:
        for name, journal in journals.items():
            journal.add(result)
            journal.keep_current(journal.study({"title": name}, {}, []))
    found = [wb.load(tmp_path / name) for name in ("study.json", "study-2.json")]
    assert [(s.job["title"], len(s.results)) for s in found] == [("other", 3), ("one", 3)]
    assert (tmp_path / "study.json.~1~").read_bytes() == SAVED.read_bytes()
    assert len(os.listdir(tmp_path)) == 4
    said = capsys.readouterr().err
    assert "study.json.~1~" in said and said.count("study-2.json") == 1


def test_a_second_export_leaves_the_first_one_working(tmp_path, capsys):
    def export(value):
        inputs = np.full((64, 4), value, np.float32)

        def make_dataset():
            import tensorflow as tf

            return tf.data.Dataset.from_tensor_slices((inputs, inputs[:, :1])).batch(8)

        def make_model():
            import keras

            return keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])

        with wb.Workbench(dataset=make_dataset, model=make_model, loss="mse") as bench:
            bench.export(tmp_path / "train.py")
            bench.export(tmp_path / "train.py")

    def value_in(name):
        return float(next(iter(runpy.run_path(str(tmp_path / name))["make_dataset"]()))[0][0, 0])

    export(1)
    (mine := tmp_path / "train_files" / "notes.txt").write_text("mine")
    mine.parent.chmod(0o700)
    export(2)
    assert (value_in("train.py.~1~"), value_in("train.py"), mine.read_text()) == (1, 2, "mine")
    names = ["train.py", "train.py.~1~", "train_files", "train_files_2"]
    assert sorted(os.listdir(tmp_path)) == names
    assert (tmp_path / "train_files_2").stat().st_mode & 0o777 == 0o700
    said = capsys.readouterr().err
    assert "train.py.~1~" in said and "train_files_2" in said
