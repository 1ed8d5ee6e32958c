import os
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

import workbench as wb
from tests.faults.leftovers import assert_it_carries_on, assert_tidy, eventually, is_gone
from tests.loading import tiny_model
from workbench.common.folders import cache_folder
from workbench.measure.context import RunContext
from workbench.workers.launcher import Launcher

pytestmark = pytest.mark.made_up_timings


def once_timing(bench, action):
    pending = [action]
    bench.watch(lambda progress: progress.phase == "timing" and pending and pending.pop()())


def test_a_killed_worker(job, private_cache):
    history = job.history
    once_timing(job, lambda: os.kill(job._session.pool.in_use[0].pid, signal.SIGKILL))
    assert "ended by SIGKILL" in job.toggle(prefetch=True).error
    assert_it_carries_on(job, history, private_cache)


def test_a_hung_worker(job, private_cache, monkeypatch):
    history, hung = job.history, []

    def hang():  # it stays suspended
        hung.append(psutil.Process((worker := job._session.pool.in_use[0]).pid))
        worker._signal = lambda number: None
        # Only from now on, since a busy machine may take that long over a healthy start.
        patch.setattr(RunContext, "time_limit", property(lambda _: 3, lambda *_: None), False)

    with monkeypatch.context() as patch:
        once_timing(job, hang)
        assert "no answer for 3 s" in job.toggle(prefetch=True).error
    assert is_gone(hung[0])
    assert_it_carries_on(job, history, private_cache)


def test_data_deleted_in_mid_run(job, private_cache):
    history, folder = job.history, job._session.job.data.folder
    away = folder.with_name("away")
    once_timing(job, lambda: folder.rename(away))
    error = job.toggle(data_threads=1).error
    assert "no longer there" in error and str(folder) in error
    with pytest.raises(wb.WorkbenchError, match="nothing is at"):
        job.toggle(prefetch=True)
    away.rename(folder)
    assert_it_carries_on(job, history, private_cache)


def test_a_disk_cache_left_half_written(tmp_path, private_cache):
    def batches(batch_size=16):
        import tensorflow as tf

        def die_once(number):
            written = any(Path(tempfile.gettempdir()).glob("*/examples*lockfile"))  # by this worker
            if number == 40 and written and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return number

        numbers = tf.data.Dataset.range(64).map(lambda n: tf.numpy_function(die_once, [n], n.dtype))
        examples = numbers.map(lambda n: (tf.ones((4, 4, 3)), tf.reshape(n % 2, [])))
        return examples.batch(batch_size)

    others = set(cache_folder("running").glob("*/worker-*/*/examples*"))  # of the shared workbench
    with wb.Workbench(dataset=batches, model=tiny_model) as bench:
        assert "SIGKILL" in bench.toggle(cache="disk").error
        assert set(cache_folder("running").glob("*/worker-*/*/examples*")) <= others
        assert bench.toggle(cache="disk").verdict == "faster"
        assert [result.verdict for result in bench.history] == ["failed", "faster"]
        assert_tidy(bench, private_cache)


def test_the_next_start_removes_what_a_crash_of_everything_left():
    crashed, running = Launcher("spawn"), Launcher("spawn")
    folder, server = crashed.folder, psutil.Process(crashed._process.pid)
    server.kill()
    assert eventually(lambda: is_gone(server))
    os.close(crashed._claim)  # as when the kernel has gone too
    (later := Launcher("spawn")).close()
    assert not folder.exists() and running.folder.exists() and not later.folder.exists()
    running.close()
