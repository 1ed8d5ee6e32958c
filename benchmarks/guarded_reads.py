"""What the guard on users' files costs an input pipeline, and a start beside many files."""

import glob
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.common import flower_photos

ROUNDS, PHOTOS, BYSTANDERS = 15, 300, 200_000


def _install(mechanism: str, scratch: str) -> None:
    from workbench.runtime import guard
    from workbench.runtime.guard_settings import GuardSettings

    os.environ["WORKBENCH_GUARD"] = mechanism
    os.makedirs(kept := f"{scratch}/downloads/files", exist_ok=True)
    guard.install(Path(tempfile.mkdtemp(dir=scratch)), GuardSettings(kept))


def _reader(pipe, mechanism: str | None, scratch: str, files: list[str]) -> None:
    from workbench.runtime import guard

    if mechanism:
        _install(mechanism, scratch)
    from PIL import Image

    pipe.send(guard.mechanism())
    while pipe.recv():
        start = time.perf_counter()
        for file in files:
            with Image.open(file) as image:
                image.load()
        pipe.send(time.perf_counter() - start)


def guarded_input():
    files = sorted(glob.glob(os.path.abspath(flower_photos()) + "/*/*.jpg"))[:PHOTOS]
    context, pipes, processes = multiprocessing.get_context("fork"), {}, []
    with tempfile.TemporaryDirectory() as scratch:
        for wanted in (None, "overlay", "redirect"):
            ours, theirs = context.Pipe()
            arguments = (theirs, wanted, scratch, files)
            processes.append(context.Process(target=_reader, args=arguments, daemon=True))
            processes[-1].start()
            if ours.recv() == wanted:
                pipes[wanted] = ours
        seconds = {name: [] for name in pipes}
        for _ in range(ROUNDS):
            for name, pipe in pipes.items():
                pipe.send(True)
                seconds[name].append(pipe.recv())
        for process in processes:
            process.terminate()
            process.join()
    for name in filter(None, pipes):
        ratio = statistics.median(a / b for a, b in zip(seconds[name], seconds[None], strict=True))
        measure = f"Time to read and decode photos, {name} against no guard"
        yield measure, "at most 1.03x", f"{ratio:.3f}x", ratio <= 1.03


def _start_and_write(folder: str, scratch: str) -> None:
    os.chdir(folder)
    _install("redirect", scratch)
    Path("log.txt").write_text("x")


def guarded_start():
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as top:
        seconds = {name: [] for name in ("few", "many")}
        for name, count in zip(seconds, (10, BYSTANDERS), strict=True):
            os.mkdir(f"{top}/{name}")
            for number in range(count):
                Path(top, name, str(number)).touch()
        for _ in range(ROUNDS):
            for name, times in seconds.items():
                arguments = (f"{top}/{name}", f"{top}/scratch")
                process = context.Process(target=_start_and_write, args=arguments)
                start = time.perf_counter()
                process.start()
                process.join()
                times.append(time.perf_counter() - start)
                assert process.exitcode == 0
    ratio = statistics.median(a / b for a, b in zip(seconds["many"], seconds["few"], strict=True))
    measure = f"Time to start redirection and write, beside {BYSTANDERS:,} files against 10"
    figure = f"{ratio:.2f}x, of {statistics.median(seconds['few']):.2f} s"
    yield measure, "at most 1.2x", figure, ratio <= 1.2
