"""A real kernel, which is interrupted, restarted, killed and clicked at."""

from pathlib import Path

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

import workbench as wb
from tests.faults.leftovers import assert_unlocked, eventually, is_gone

START = """
import workbench as wb
from tests import timing
from tests.loading import tiny_model
timing.shorten_windows(), timing.make_up_timings()
def make(): return wb.Workbench({photos!r}, tiny_model, image_size=8, batch_size=2)
bench = make()
print(bench.toggle(batch_size=16).verdict)
"""
ENDLESS = """
bench.watch(lambda progress: progress.phase == "timing" and print("timing", flush=True))
bench.measure_longer(seconds=300)
"""
CLICKS = """
import random, time
from tests.faults.leftovers import eventually
panel, dice = bench._panel, random.Random(0)
knobs = ("tfrecords", "prefetch", "num_parallel_calls", "cache", "data_defaults", "interleave")
boxes = {name: panel._checklist._rows[name]._control.parts[0] for name in knobs}
for _ in range(50):
    target = dice.choice([*boxes.values(), *boxes.values(), panel._stop, panel._longer])
    target.click() if hasattr(target, "click") else setattr(target, "value", not target.value)
    time.sleep(dice.choice([0, 0.02, 0.3]))
while panel._tasks.busy:
    bench.stop()
    time.sleep(0.5)
print(eventually(lambda: all(x.value == bool(bench.config[name]) for name, x in boxes.items())))
print("workbench failed" in panel._verdict.value, any(each.error for each in bench.history))
"""


class Kernel:
    def __init__(self, photos):
        self.manager, self.client = start_new_kernel(cwd=Path(__file__).parents[2])
        self._photos = photos

    def begin(self):
        assert self.run(START.format(photos=str(self._photos))) == "faster"

    def run(self, code):
        """What the cell prints, or the name of its error."""
        printed = []

        def keep(message):
            printed.append(message["content"].get("text") or message["content"].get("ename", ""))

        reply = self.client.execute_interactive(code, output_hook=keep, timeout=150)
        assert reply["content"]["status"] != "aborted"
        return "".join(printed).strip()

    def in_mid_comparison(self):
        # Otherwise the kernel drops a cell that arrives just after the interrupt.
        self.client.execute(ENDLESS, stop_on_error=False)
        while "timing" not in self.client.get_iopub_msg(timeout=60)["content"].get("text", ""):
            pass
        return self.family()

    def family(self):
        return psutil.Process(self.manager.provisioner.pid).children(recursive=True)


@pytest.fixture(scope="module")
def kernel(photos, cold_start):
    started = Kernel(photos)
    started.begin()
    yield started
    started.client.stop_channels()
    started.manager.shutdown_kernel(now=True)


def assert_it_carries_on(kernel):
    code = "print(bench.history[0].verdict, bench.toggle(batch_size=1).verdict); bench.undo()"
    assert kernel.run(code) == "faster slower"


def test_an_interrupt(kernel):
    _, *workers = kernel.in_mid_comparison()
    kernel.manager.interrupt_kernel()
    assert kernel.client.get_shell_msg(timeout=30)["content"]["ename"] == "KeyboardInterrupt"
    assert len(workers) >= 2 and sum(map(is_gone, workers)) == 2
    kernel.run("bench._session.listeners.clear(); bench._session.background.wait()")
    assert_unlocked()
    assert_it_carries_on(kernel)


@pytest.mark.parametrize("times", [4, pytest.param(20, marks=pytest.mark.long)])
def test_the_panels_cell_run_again_and_again(kernel, times):
    kernel.run("first = bench; bench")
    for _ in range(times):
        assert kernel.run("other = make()\nother") == ""
    kernel.run("other._session.background.wait()")
    assert eventually(lambda: len(kernel.family()) == 3)  # the fork server and the last one's two
    kernel.run("bench")
    assert_it_carries_on(kernel)


def test_a_workbench_that_is_replaced_at_work_does_not_stay_warm(kernel):
    kernel.run("bench")
    kernel.run("with bench._session.working(): display(other)")
    assert (
        kernel.run("bench._session.background.wait(); print(len(bench._session.pool.workers))")
        == "0"
    )
    assert_it_carries_on(kernel)


def test_50_rapid_random_clicks(kernel):
    kernel.run("bench")
    assert kernel.run(CLICKS) == "True\nFalse False"
    assert_it_carries_on(kernel)
    kernel.run("bench._session.background.wait()")
    assert_unlocked()
    assert len(kernel.family()) <= 5


@pytest.mark.parametrize("how", ["restart", "kill"])
def test_a_kernel_that_ends_takes_everything_with_it(kernel, how):
    family = kernel.in_mid_comparison()
    scratch = Path(family[0].cmdline()[-2])
    if how == "kill":
        psutil.Process(kernel.manager.provisioner.pid).kill()
    kernel.manager.restart_kernel(now=how == "kill")
    assert eventually(lambda: all(map(is_gone, family))) and not scratch.exists()
    assert_unlocked()
    assert wb.load().history[0].changes == {"batch_size": (2, 16)}
    kernel.client.wait_for_ready(60)
    kernel.begin()
