"""Real file systems that are full or read-only."""

import contextlib
import errno
import http.client
import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

import workbench as wb
from tests.faults.leftovers import assert_it_carries_on, eventually
from tests.loading import TINY_MODEL
from workbench.common.folders import cache_folder

pytestmark = pytest.mark.made_up_timings


@contextlib.contextmanager
def mounted(folder, options):
    folder.mkdir(exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("no rights to mount a file system")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with pytest.raises(OSError) as caught:
        (folder / "ballast").write_bytes(bytes(20_000_000))
    assert caught.value.errno == errno.ENOSPC


def test_a_disk_that_fills_while_shards_are_written(job, private_cache, monkeypatch):
    history, data = job.history, cache_folder("data")
    job._session.background.wait()
    with monkeypatch.context() as patch, mounted(data, "size=10m"):
        with pytest.raises(wb.WorkbenchError, match="has only"):
            job.toggle(tfrecords=True)
        job._session.background.wait()
        # As if something else took the space just after the check.
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**12))
        job.script()
        job._session.background.wait()
        fill(data)
        with pytest.raises(wb.WorkbenchError, match="filled up"):
            job.toggle(tfrecords=True)
        job._session.background.wait()
        assert not [*data.glob("*.draft"), *data.glob("shards*")]
    assert_it_carries_on(job, history, private_cache)


def test_a_full_disk_while_saving(job, private_cache, tmp_path):
    history = job.history
    with mounted(tmp_path / "small", "size=10m") as folder:
        saved = job.save(folder / "study.json").read_bytes()
        fill(folder)
        with pytest.warns(UserWarning, match="not saved.*No space left"):
            result = job.compare({}, {}, seconds=0.1)
        for write in (job.save, job.report):
            with pytest.raises(wb.WorkbenchError, match="No space left"):
                write(folder / "other")
        assert (folder / "study.json").read_bytes() == saved
        assert sorted(os.listdir(folder)) == ["ballast", "study.json"]
        assert wb.load().results[-1].speedup == result.speedup
        job.save(tmp_path / "study.json")
    assert_it_carries_on(job, history, private_cache)


def assert_lab_opens_its_notebook(home, variables, log):
    command = [sys.executable, "-m", "workbench", "lab", "--no-browser", "--port=0"]
    with open(log, "w") as output:
        server = subprocess.Popen(command, cwd=home, env=variables, stderr=output)
    try:
        pattern = re.compile(r"http://127.0.0.1:([1-9]\d*)/\S*(\?token=\w+)")
        found = eventually(lambda: pattern.search(log.read_text()), 60)
        assert found, log.read_text()
        sockets = psutil.Process(server.pid).net_connections  # it names the port, and then listens
        assert eventually(lambda: any(each.status == psutil.CONN_LISTEN for each in sockets()))
        connection = http.client.HTTPConnection("127.0.0.1", int(found[1]))
        connection.request("GET", f"/api/contents/notebooks/workbench.ipynb{found[2]}")
        assert json.load(connection.getresponse())["content"]["cells"]
        assert "the notebooks are in" in log.read_text()
    finally:
        server.terminate()
        server.wait()


def test_a_read_only_home_and_working_folder(photos, tmp_path, cold_start):
    (spare := tmp_path / "tmp").mkdir()
    with mounted(tmp_path / "home", "ro") as home:
        variables = os.environ | {"HOME": str(home), "TMPDIR": str(spare)}
        for name in ("WORKBENCH_CACHE", "XDG_CACHE_HOME"):
            variables.pop(name, None)

        def run(*arguments):
            command = [sys.executable, "-m", "workbench", *map(str, arguments)]
            return subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)

        job = ("--data", photos, "--model", TINY_MODEL, "--image-size", 8, "--set", "cache=disk")
        assert json.loads(run("compare", *job, "--seconds", 0.1, "--json").stdout)["pairs"] > 0
        refused = run("export", *job, "-o", "train.py")
        assert refused.returncode == 2 and "Read-only file system" in refused.stderr
        assert_lab_opens_its_notebook(home, variables, tmp_path / "lab.log")
    cache = spare / f"tuning-workbench-{os.getuid()}"
    assert any(cache.glob("studies/*.json")) and any(cache.glob("lab/notebooks/workbench.ipynb"))
    assert eventually(lambda: not any(cache.glob("running/*")))
