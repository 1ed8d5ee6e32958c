"""The workbench writes and prunes only in a folder that it made and marked."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import workbench as wb
from workbench.common.folders import MARKER, cache_folder, former_cache
from workbench.data import store
from workbench.diagnostics.hardware import find_hardware
from workbench.diagnostics.traces_folder import prune_traces
from workbench.studies.storage import journal
from workbench.workers import launcher

OWN = f"tuning-workbench-{os.getuid()}"
STUDY = Path(__file__).with_name("storage") / "study-1.json"


@pytest.fixture
def named(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "disk"))
    return tmp_path / "disk"


@pytest.fixture
def usual(tmp_path, monkeypatch):
    monkeypatch.delenv("WORKBENCH_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tuning-workbench"


def old_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    for each in (path, path.parent):
        os.utime(each, (0, 0))
    return path


def test_each_pruner_leaves_the_users_files_and_prunes_its_own(named, monkeypatch):
    names = ("traces/a/run.pb", "data/x-y/a.csv", "running/job/claim", "studies/notes.json")
    theirs = [old_file(named / name) for name in names]
    theirs.append(shutil.copy(STUDY, named / "studies/20250101-000000-abcdef.json"))
    os.utime(theirs[-1], (0, 0))
    ours = [old_file(cache_folder() / name) for name in names]

    prune_traces(limit=0)
    store.make_room(1)
    os.close(launcher._claimed_folder()[1])
    monkeypatch.setattr(journal, "KEPT_STUDIES", 1)
    (log := journal.Journal(find_hardware())).add(wb.load(STUDY).history[0])
    log.keep_current(log.study({}, {}, []))

    assert not any(file.exists() for file in ours)
    left = {x for x in named.rglob("*") if x.is_file() and not x.is_relative_to(named / OWN)}
    assert left == set(theirs)


def test_a_named_folder_is_the_cache_itself_only_if_it_is_marked(named, monkeypatch):
    assert cache_folder() == named / OWN and os.listdir(named) == [OWN]
    monkeypatch.setenv("WORKBENCH_CACHE", str(named / OWN))
    assert cache_folder() == named / OWN and former_cache() is None


def test_an_unmarked_cache_is_adopted(usual):
    study = old_file(usual / "studies/a.json")
    old_file(usual / "downloads/keras_home/a")
    assert cache_folder() == usual and (usual / MARKER).exists() and study.exists()


@pytest.mark.parametrize("linked", [False, True])
def test_a_usual_folder_with_other_things_in_it_is_passed_by(usual, tmp_path, linked):
    old_file((tmp_path if linked else usual) / "project/a.py")
    if linked:
        usual.mkdir()
        (usual / "data").symlink_to(tmp_path / "project")
    assert cache_folder() == tmp_path / OWN and former_cache() == usual
    assert len(os.listdir(usual)) == 1


def test_somebodys_folder_of_the_same_name_is_refused(named):
    old_file(named / OWN / "notes.txt")
    with pytest.raises(wb.WorkbenchError, match=r"holds notes\.txt.*WORKBENCH_CACHE"):
        cache_folder("data")
    assert os.listdir(named / OWN) == ["notes.txt"]


def test_many_may_start_at_once(tmp_path, monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        for turn in range(30):
            monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / str(turn)))
            folders = pool.map(cache_folder, "abcdefgh")
            assert {each.parent for each in folders} == {tmp_path / str(turn) / OWN}
