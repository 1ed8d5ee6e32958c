import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.data.makers import class_folders, listed, picture, write
from workbench.common.folders import cache_folder
from workbench.data import store
from workbench.data.copies import as_shards
from workbench.data.image_set import quiet
from workbench.data.opening import is_current, open_data
from workbench.errors import WorkbenchError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    return cache_folder("data")


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos", ant=10, bee=10)


def filled(name, size, unused_for=0):
    entry = store.entry_path("test", name)
    store.build_once(entry, lambda draft: (draft / "a").write_bytes(bytes(size)), quiet, size)
    used = (entry / store.MANIFEST).stat().st_mtime - unused_for
    os.utime(entry / store.MANIFEST, (used, used))
    return entry


def test_the_longest_unused_entries_give_way_but_not_those_in_use(monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE_GB", "0.000003")
    entries = [filled("old", 1000, 5000), filled("oldest", 1000, 9000), filled("in use", 1000)]
    filled("new", 1000)
    assert [entry.exists() for entry in entries] == [True, False, True]
    filled("large", 3000)
    assert [entry.exists() for entry in entries] == [False, False, True]


def test_what_the_cap_or_the_disk_cannot_take_is_refused(photos, monkeypatch, cache):
    images = open_data(photos)
    with monkeypatch.context() as patch:
        patch.setenv("WORKBENCH_CACHE_GB", "0.000005")
        with pytest.raises(WorkbenchError, match=r"capped at 5\.0 kB.*WORKBENCH_CACHE_GB"):
            as_shards(images)
    with pytest.raises(WorkbenchError, match="Free some space"):
        monkeypatch.setenv("WORKBENCH_CACHE_GB", "1e9")
        store.make_room(2 * shutil.disk_usage(cache).total)
    assert not list(cache.glob("shards-*"))


def test_an_interrupted_build_leaves_nothing(photos, cache):
    def interrupt(message, share):
        raise KeyboardInterrupt

    images = open_data(photos)
    with pytest.raises(KeyboardInterrupt):
        as_shards(images, progress=interrupt)
    assert not list(cache.glob("shards-*"))
    assert as_shards(images).count == 16


def test_what_a_killed_builder_left_is_cleared(photos, cache):
    leftover = write(cache / "shards-0123.draft/train-00000.tfrecord", b"half")
    open_data(photos)
    assert not leftover.parent.exists()


def test_a_cleared_cache_is_noticed_and_rebuilt(photos, cache):
    write(photos / "ant/odd.bmp", picture(format="BMP"))
    images = open_data(photos)
    paths = [Path(path) for path, _ in listed(images.train) + listed(images.validation)]
    [converted] = [path for path in paths if path.is_relative_to(cache)]
    for clear in (converted.unlink, lambda: shutil.rmtree(cache)):
        assert is_current(images)
        clear()
        assert not is_current(images)
        images = open_data(photos)
        assert converted.exists()


def test_processes_that_prepare_the_same_data_build_it_once(tmp_path):
    program = """
import sys, time
from workbench.data import store

def build(draft):
    with open(sys.argv[1], "a") as log:
        log.write("built")
    time.sleep(0.5)
    return "done"

assert store.build_once(store.entry_path("test"), build, print) == "done"
"""
    log = tmp_path / "log"
    processes = [subprocess.Popen([sys.executable, "-c", program, log]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert log.read_text() == "built"
