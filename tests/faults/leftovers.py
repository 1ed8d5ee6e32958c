"""What must not be there after a fault."""

import time

import psutil

from workbench.planning.hardware import find_hardware
from workbench.workers.turns import turn


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_unlocked():
    def refuse():
        raise AssertionError("the machine's lock is still held")

    with turn(find_hardware().devices, refuse):
        pass


def assert_tidy(bench, cache):
    """Each folder and process that is left belongs to a worker in a pool, and no lock is held."""
    bench._background.wait()
    assert_unlocked()
    assert not [*cache.rglob("*.draft")]
    for worker in bench._pool.workers:
        assert worker._folder.exists() == psutil.pid_exists(worker.pid) == (not worker.ended)


def assert_it_carries_on(bench, history, cache):
    assert bench.history[: len(history)] == history
    assert bench.toggle(batch_size=1).verdict == "slower"
    bench.undo()
    assert_tidy(bench, cache)
