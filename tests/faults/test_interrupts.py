"""Ctrl-C at the worst moments, and at random ones."""

import contextlib
import os
import random
import signal
import threading
import time

import pytest

import workbench as wb
from tests.faults.leftovers import assert_it_carries_on, assert_tidy
from tests.loading import tiny_model
from workbench.common.interrupts import uninterrupted
from workbench.workers.launcher import Launcher, shared_launcher

pytestmark = pytest.mark.made_up_timings


@pytest.fixture(autouse=True)
def interruptible():
    """A test run that was started in the background ignores SIGINT."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_an_interrupt_waits_for_the_end_of_the_outermost_block():
    reached, handler = [], signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
        reached.append("the end")
    assert reached and signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("moment", ["start", "end"])
def test_an_interrupt_as_a_worker_starts_or_ends(job, moment, monkeypatch, private_cache):
    history, launcher, receive = job.history, shared_launcher(), Launcher._receive

    def interrupted(self):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)  # the server has been asked, and has not answered
        return receive(self)

    with pytest.raises(KeyboardInterrupt), job._session.working() as context:
        context.pool.start(None, lambda: None)
        monkeypatch.setattr(Launcher, "_receive", interrupted)
        context.pool.start(None, lambda: None) if moment == "start" else context.pool.release_all()
    assert shared_launcher() is launcher and job._session.folder.is_dir()
    assert_it_carries_on(job, history, private_cache)


def test_a_fork_server_that_fails_leaves_the_workbenches_files():
    launcher = Launcher("spawn")  # which does not load TensorFlow
    launcher.wait_until_ready(lambda: None)
    assert launcher.end_worker(os.getpid()) is None  # not its worker, so it raises
    assert not launcher.alive and launcher.folder.is_dir()


@contextlib.contextmanager
def interrupt_within(seconds):
    """The signal comes inside this block or not at all."""
    timer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        yield
    finally:
        with uninterrupted():
            timer.cancel()
            timer.join()
            time.sleep(0.001)


@pytest.mark.parametrize("calls", [20, pytest.param(200, marks=pytest.mark.long)])
def test_a_soak_of_random_interrupts_loses_nothing(job, photos, tmp_path, private_cache, calls):
    dice, history, launcher = random.Random(0), job.history, shared_launcher()
    bench = wb.Workbench(photos, tiny_model, image_size=8, batch_size=4)
    saved, interrupts = bench.save(tmp_path / "study.json"), 0
    actions = [
        lambda: bench.toggle(batch_size=dice.choice([2, 8, 16, 24])),
        lambda: bench.toggle(cache=dice.random() < 0.5),
        lambda: bench.compare({}, {"intra_op_threads": dice.choice([1, 2])}, seconds=0.3),
        lambda: bench.compare({}, {"prefetch": True}, seconds=0.3),
        lambda: bench.sweep("batch_size", [2, 4], seconds=0.1),
        lambda: bench.find_lr(20),
        lambda: bench.export(tmp_path / "train.py"),
        bench.undo,
    ]
    with bench:
        for _ in range(calls):
            results, result = bench.study.results, None
            try:
                # From 1 ms to 5 s, evenly by scale: workers start and end in the first moments.
                with interrupt_within(0.001 * 5000 ** dice.random()):
                    result = dice.choice(actions)()
            except KeyboardInterrupt:
                interrupts += 1
            assert getattr(result, "error_kind", None) in (None, "error"), result
            assert not isinstance(result, wb.Comparison) or not result.error, result
            assert bench.study.results[: len(results)] == results
            assert len(wb.load(saved).results) >= len(results)
            if bench.history:
                assert bench.config == bench.history[-1].after.config
        assert interrupts > calls / 4 and shared_launcher() is launcher
        assert bench.compare({"batch_size": 1}, {"batch_size": 16}).verdict == "faster"
        print(f"{interrupts} of {calls} calls interrupted, {len(bench.study.results)} results kept")
        assert_tidy(bench, private_cache)
    assert_it_carries_on(job, history, private_cache)
