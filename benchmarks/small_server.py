"""Peak memory of the server, the kernel and the workers together, pinned to one core."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tests.browser.lab import PanelPage, browser_page, jupyterlab
from workbench.workers.launcher import shared_launcher

LIMIT = 1.8e9
NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@contextlib.contextmanager
def on_one_core():
    """For the processes that start meanwhile."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def peak_of(*roots):
    """Yields a list whose one item is the largest sum of PSS so far, in these process trees."""
    peak, done = [0], threading.Event()

    def sample():
        while not done.wait(0.2):
            total = 0
            for root in roots:
                with contextlib.suppress(psutil.Error):
                    for process in (root, *root.children(recursive=True)):
                        with contextlib.suppress(psutil.Error):
                            total += process.memory_full_info().pss
            peak[0] = max(peak[0], total)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


@contextlib.contextmanager
def pinned_server():
    shared_launcher().close()  # an earlier table's TensorFlow would take on some of the PSS
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        with on_one_core():
            address = stack.enter_context(jupyterlab(folder))
        (server,) = (p for p in psutil.Process().children() if "jupyterlab" in p.cmdline())
        yield address, server


def row(name, peak, began, passed=True):
    found = f"{peak[0] / 1e9:.2f} GB, in {time.monotonic() - began:.0f} s"
    return name, "1.8 GB", found + ", but it failed" * (not passed), passed and peak[0] < LIMIT


def panel_on_one_core():
    with pinned_server() as (address, server), peak_of(server) as peak, browser_page() as page:
        panel, began = PanelPage(page, address), time.monotonic()
        knobs = ("prefetch", "num_parallel_calls", "tfrecords", "cache", "xla", "amp")
        for count, knob in enumerate(knobs, 1):
            panel.control(knob).click()
            panel.wait_for_history(count)
        yield row("The panel: six core toggles, ending with `xla` and `amp`", peak, began)
        began = time.monotonic()
        panel.root.get_by_text("Kernels and fusion").click()
        panel.control("onednn").select_option("on")  # loads a second TensorFlow
        panel.wait_for_history(len(knobs) + 1)
        yield row("Then `onednn` on top of them all", peak, began)


def tutorials_on_one_core():
    """Each runs under nbval, which stands beside an idle server and is counted too."""
    with pinned_server() as (_, server), tempfile.TemporaryDirectory() as folder:
        options = ["-q", "--nbval", f"--nbval-sanitize-with={NOTEBOOKS / 'sanitise.cfg'}"]
        for notebook in sorted(NOTEBOOKS.glob("0*.ipynb")):
            command = [sys.executable, "-m", "pytest", *options, shutil.copy(notebook, folder)]
            with on_one_core():
                began, test = time.monotonic(), subprocess.Popen(command, stdout=sys.stderr)
            with peak_of(server, psutil.Process(test.pid)) as peak:
                passed = test.wait() == 0
            yield row(f"Tutorial {notebook.stem[1]}", peak, began, passed)
