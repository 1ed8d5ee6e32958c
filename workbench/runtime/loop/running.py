"""Runs the user's script as `__main__`, and tells the request that steers it of each loop."""

import ast
import asyncio
import builtins
import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import io
import linecache
import os
import random
import sys
import threading
import time
import types
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from workbench.outline.code import Site
from workbench.outline.user_script import UserScript
from workbench.outline.whole_run import Lines
from workbench.runtime import clock, guard, guard_records
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.guard.patching import replace_everywhere
from workbench.runtime.guard.trial import running_lines
from workbench.runtime.guard_records import is_own_file
from workbench.runtime.guard_settings import GuardSettings
from workbench.runtime.loop import shell
from workbench.runtime.loop.config_files import serve_edited
from workbench.runtime.loop.fit_loop import FitLoop
from workbench.runtime.loop.hand_loop import LoopHooks
from workbench.runtime.loop.instrumenting import HOOK, compile_with_hooks
from workbench.runtime.loop.loop import Fetches, Loop, LoopEvent, training_here
from workbench.runtime.set_up.keeping import SetUp
from workbench.runtime.set_up.statements import HOOK as SET_UP_HOOK

THREAD_SECONDS = 10


class ScriptRun:
    """One run of the script. A request yields it to start, and is then sent each `LoopEvent`."""

    def __init__(self, script: UserScript, scratch: Path, settings: GuardSettings) -> None:
        self.script, self._scratch = script, scratch
        self._settings = replace(settings, writable=())  # a script needs none of our folders
        self.fetches = Fetches()
        self.hooks = LoopHooks(self._notify, self.fetches, self._found)
        self.loop: Loop | None = None  # the latest
        self.sites: list[Site] = []  # of each loop so far
        self.files = [script.path]  # the user's, as they are imported
        self.set_up = SetUp(script, self.files, scratch, settings.set_up)
        self.error: BaseException | None = None  # that ended the script
        self.unseen_fit: Site | None = None  # in a thread, while another loop was running
        self.exits_at_once = False  # by `os._exit`
        self.began = 0.0
        # A request may set these.
        self.before_start: Callable[[], None] = lambda: None
        self.joins_threads = False  # at the end, as Python does
        self._training = threading.RLock()
        self._package: str | None = None
        self._last_fit: tuple[Site, Any] | None = None

    def run(self, program: Generator[Any, LoopEvent, Any]) -> Any:
        self._program = program
        self._take_the_scripts_place()
        self._hook_imports()
        self._keep_texts()
        serve_edited(self.script.texts)
        self._hook_fit()
        self._hook_exit()
        self.fetches.install()
        self.hooks.install()
        setattr(builtins, HOOK, self.hooks)
        setattr(builtins, SET_UP_HOOK, self.set_up)
        module = types.ModuleType("__main__")
        setattr(module, HOOK, self.hooks)  # so that it goes along with a function that is pickled
        module.__file__ = self.script.path
        module.__package__ = self._package
        self._own_main, sys.modules["__main__"] = sys.modules["__main__"], module
        self.before_start()
        self.began = clock.now()
        try:
            if self.script.module:
                module.__spec__ = importlib.util.find_spec(self.script.module)  # after its package
            # Code that awaits outside a function gives a coroutine.
            if awaiting := eval(self._compiled(self.script.path), vars(module)):
                asyncio.new_event_loop().run_until_complete(awaiting)
        except SystemExit as error:
            self.error = error if error.code else None
        except BaseException as error:
            self.error = error
        self._wait_for_threads()
        self._end()

    def _end(self) -> NoReturn:
        self._training.acquire()  # a fit in a thread has the request until it ends
        guard.keep_downloads(training=False)
        if self.error and not self.sites:
            guard_records.append(str(self._scratch), guard_records.FAILED_EARLY, True)
        if self.error and self.script.written.items() <= self.script.all_texts.items():
            guard_records.append(str(self._scratch), guard_records.FAILED_UNEDITED, True)
        while True:
            self._program.send(LoopEvent.ENDED)

    def _wait_for_threads(self) -> None:
        """Wait for the script's threads, as Python would: one may be about to train."""
        deadline = time.monotonic() + THREAD_SECONDS
        while not (self.sites or self.error) and time.monotonic() < deadline:
            if all(
                each.daemon or each is threading.main_thread() for each in threading.enumerate()
            ):
                return
            time.sleep(0.05)
        if self.joins_threads:
            threading._shutdown()  # type: ignore[attr-defined]

    def _hook_exit(self) -> None:
        """Make `os._exit` end the script, with no clean-up, and leave the worker alive."""
        worker, exit_now = os.getpid(), os._exit

        def hooked(status: int) -> NoReturn:
            if os.getpid() != worker:
                exit_now(status)
            self.error, self.exits_at_once = SystemExit(status) if status else None, True
            self._end()

        os._exit = hooked

    def shift_seeds(self, by: int) -> None:
        """Add to each seed that the script sets, so that this run differs from the last."""

        def shifted(seed_with: Callable[[Any], None]) -> Callable[..., None]:
            return lambda seed=None: seed_with(seed + by if type(seed) is int else seed)

        for module, name in ((random, "seed"), (np.random, "seed"), (tf.random, "set_seed")):
            setattr(module, name, shifted(getattr(module, name)))
        for_all = keras.utils.set_random_seed  # which may keep a generator of its own
        replace_everywhere({for_all: shifted(for_all)})

    def _notify(self, event: LoopEvent) -> bool:
        return bool(self._program.send(event))

    def _found(self, loop: Loop) -> None:
        # `fit` for one epoch at a time, on one model, is one loop.
        again = self._last_fit and self._last_fit[0] == loop.site
        if not (again and self._last_fit and self._last_fit[1] is loop.model):
            self.sites.append(loop.site)
        self._last_fit = (loop.site, loop.model) if loop.model is not None else None
        self.loop, self.hooks.has_trained = loop, True
        self.set_up.end()
        guard.keep_downloads(training=True)
        self._notify(LoopEvent.FOUND)

    def _take_the_scripts_place(self) -> None:
        script = self.script
        os.chdir(script.folder)
        sys.argv = [script.path, *script.arguments]
        if script.module:
            self._package = script.module.rpartition(".")[0]
            sys.path.insert(0, script.folder)
        else:
            root, self._package = _package_of(Path(script.path).resolve(), script.text)
            sys.path.insert(0, str(root))
            sys.path.append(script.folder)  # for a package there, as an IDE would
        guard.install(self._scratch, self._settings)
        guard.replace_files(script.other_files)
        if script.notebook:
            shell.install()
        # A script that sets no seed must still give both sides the same job.
        adapter.prepare(script.seed)
        seeds, default_rng = np.random.SeedSequence(script.seed), np.random.default_rng
        np.random.default_rng = lambda seed=None: default_rng(  # type: ignore[misc]
            seeds.spawn(1)[0] if seed is None else seed
        )

    def _compiled(self, path: str) -> types.CodeType:
        text = self.script.texts.get(path)
        if text is None:
            text = importlib.machinery.SourceFileLoader("", path).get_source("") or ""
        _remember(path, text)
        if path != self.script.path:
            return compile_with_hooks(text, path)
        return compile_with_hooks(text, path, self.script.notebook, self.set_up.hook)

    def _keep_texts(self) -> None:
        """Keep the edited texts in `linecache`, or AutoGraph would run the lines on disk."""
        update = linecache.updatecache

        def kept(path: str, *args: Any, **kwargs: Any) -> list[str]:
            if (text := self.script.texts.get(path)) is None:
                return update(path, *args, **kwargs)
            return _remember(path, text)

        linecache.updatecache = kept  # type: ignore[assignment]

    def _hook_imports(self) -> None:
        loader = importlib.machinery.SourceFileLoader
        get_code = loader.get_code

        def hooked(instance: Any, name: str) -> types.CodeType | None:
            path = os.path.abspath(instance.path)
            if not is_own_file(path):
                return get_code(instance, name)
            if path not in self.files and not guard.was_written(path):
                self.files.append(path)
            return self._compiled(path)

        loader.get_code = hooked  # type: ignore[method-assign, assignment]

    def _hook_fit(self) -> None:
        fit = keras.Model.fit
        signature = inspect.signature(fit)

        @functools.wraps(fit)
        def hooked(model: Any, *args: Any, **kwargs: Any) -> Any:
            in_thread = threading.current_thread() is not threading.main_thread()
            try:
                _, *given = signature.bind(model, *args, **kwargs).arguments.items()
            except TypeError:
                return fit(model, *args, **kwargs)  # which says what is wrong
            with contextlib.ExitStack() as held:
                if is_free := self._training.acquire(blocking=False):
                    held.callback(self._training.release)
                is_nested = self.hooks.paused or self.hooks.in_loop or not tf.executing_eagerly()
                if is_free and not is_nested:
                    self.joins_threads |= in_thread
                    return self._steered_fit(fit, model, dict(given))
            if in_thread or not is_free:
                self.unseen_fit = self.unseen_fit or Site(*self._callers()[0])
            return fit(model, *args, **kwargs)

        keras.Model.fit = hooked

    def _callers(self) -> Lines:
        """Return the user's own lines that have led here, the innermost first."""
        lines = tuple(x for x in running_lines() if x[1] not in self.script.helper_lines(x[0]))
        return lines or ((self.script.path, 1),)

    def _steered_fit(self, fit: Callable[..., Any], model: Any, arguments: dict[str, Any]) -> Any:
        lines = self._callers()
        loop = FitLoop(Site(*lines[0]), self._notify, self.fetches, fit, model, arguments)
        loop.lines = lines
        self.hooks.paused = True
        try:
            with training_here():
                self._found(loop)
                history = loop.run()
        finally:
            self.hooks.forget_updates()
            self.hooks.paused = False
        self._notify(LoopEvent.LEFT)
        return history


def _package_of(file: Path, text: str) -> tuple[Path, str | None]:
    """Return the folder to import from, and the package, if the script has relative imports."""
    levels = [x.level for x in ast.walk(ast.parse(text)) if isinstance(x, ast.ImportFrom)]
    root, names = file.parent, list[str]()
    while (
        any(levels) and root.name and (len(names) < max(levels) or (root / "__init__.py").exists())
    ):
        root, names = root.parent, [root.name, *names]
    return root, ".".join(names) or None


def _remember(path: str, text: str) -> list[str]:
    """Put a text in `linecache`, with no time stamp, so that the file is not read again."""
    lines = io.StringIO(text, newline=None).readlines()
    linecache.cache[path] = (len(text), None, lines, path)
    return lines
