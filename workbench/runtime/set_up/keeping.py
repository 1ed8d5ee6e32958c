"""Keeps what a slow statement leaves in the script's variables, and recalls it in a later run.

Quick statements always run, so libraries are set up as the script says. A slow one is kept only
if nothing shows that it did more than to compute variables.
"""

import ast
import contextlib
import ctypes
import hashlib
import linecache
import math
import os
import pickle
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import tensorflow as tf
from tensorflow.python.eager.context import global_seed

from workbench.common import syntax
from workbench.common.stamps import FileStamps, file_stamp
from workbench.outline.user_script import UserScript
from workbench.outline.whole_run import Lines
from workbench.runtime import guard, guard_records
from workbench.runtime.adapter import keras
from workbench.runtime.guard.trial import main_threads_lines
from workbench.runtime.set_up import statements, variables
from workbench.runtime.set_up.statements import Statement

SLOW_SECONDS = 0.5
SAVING_SHARE = 0.3  # of a statement's time, that saving its results may take
SAMPLE_SECONDS = 0.05
_READS = ("open", "os.listdir", "os.scandir")
_NOT_DATA = (sys.prefix + os.sep, sys.base_prefix + "/lib/", "/proc/", "/sys/", "/dev/")


class _Kept(NamedTuple):
    context: str  # a digest of the code and the arguments behind it
    stamps: FileStamps  # of what the script had read by then
    seconds: dict[Lines, float]
    line: int
    pickled: bytes
    arrays: list[str]


class SetUp:
    """The hook on a script's statements. A request sets `keeps` and `recalls`."""

    def __init__(self, script: UserScript, files: Sequence[str], scratch: Path, kept: str) -> None:
        """`files` are the user's, as they are imported. Earlier runs' results are in `kept`."""
        self._script, self._files, self._scratch, self._folder = script, files, scratch, kept
        self.keeps = self.recalls = False
        self.on_recall: Callable[[dict[Lines, float]], None] = lambda _: None
        self.recalled_seconds = self.kept_seconds = 0.0
        self._statements: list[Statement] = []
        self._began, self._state = 0.0, object()
        self._samples, self._read = Counter[Lines](), set[str]()
        self._is_watching = False

    @property
    def recalled(self) -> bool:
        return self.recalled_seconds > 0

    def hook(self, tree: ast.Module) -> None:
        if self._folder and (self.keeps or self.recalls):
            self._statements = statements.hook_statements(tree)

    def end(self) -> None:
        """Call it as training begins."""
        self.keeps = self.recalls = False

    def recall(self, number: int) -> bool:
        """Give the script the statement's results, or else tell it to run the statement."""
        statement = self._statements[number]
        if self.recalls and (kept := self._found(statement)):
            with contextlib.suppress(Exception):  # whatever loading an object raises
                self._restore(kept, statement, sys._getframe(1))
                return True
        if self.keeps:
            self._watch()
            self._samples.clear()
            self._state, self._began = self._other_state(sys._getframe(1)), time.monotonic()
        return False

    def keep(self, number: int) -> None:
        seconds = time.monotonic() - self._began
        is_slow = self.keeps and seconds >= SLOW_SECONDS
        if is_slow and self._other_state(sys._getframe(1)) == self._state:
            with contextlib.suppress(variables.NotKept, OSError, pickle.PicklingError):
                self._save(self._statements[number], seconds, sys._getframe(1))
                self.kept_seconds += seconds

    def _other_state(self, frame: FrameType) -> object:
        """Return the state of the process, and the attributes of the user's classes."""
        classes = {x for each in self._scopes(frame) for x in each.values() if isinstance(x, type)}
        own = [
            x
            for x in classes
            if getattr(sys.modules.get(x.__module__), "__file__", "") in self._files
        ]
        attributes = {
            (each, name): (id(value), len(value) if isinstance(value, list | dict | set) else 0)
            for each in own
            for name, value in variables.data_in(vars(each)).items()
        }
        return _state(), attributes

    def _watch(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            sys.addaudithook(self._note_read)
            threading.Thread(target=self._sample, daemon=True).start()

    def _note_read(self, event: str, arguments: tuple) -> None:
        if event in _READS and self.keeps and isinstance(arguments[0], str | os.PathLike):
            self._read.add(os.path.abspath(arguments[0]))

    def _sample(self) -> None:
        while self.keeps:
            self._samples[main_threads_lines()] += 1
            threading.Event().wait(SAMPLE_SECONDS)

    def _save(self, statement: Statement, seconds: float, frame: FrameType) -> None:
        samples = dict(self._samples) or {((self._script.path, statement.line),): 1}
        deadline, read = time.monotonic() + SAVING_SHARE * seconds, set(self._read)
        trees = self._trees()
        touched = statements.reached_from(statement.mentions, statements.definitions_in(trees))
        saved, small = [], []
        for scope in self._scopes(frame):
            data = variables.data_in(scope)
            small.append({k: variables.fingerprint(v, deadline) for k, v in data.items()})
            saved.append({k: v for k, v in data.items() if small[-1][k] is not None})
            read.update(os.fspath(x) for x in data.values() if _is_a_file(x))
            if (data.keys() - saved[-1].keys()) & touched:
                raise variables.NotKept  # it may have changed what cannot be saved
        if (statement.stores & frame.f_locals.keys()) - saved[0].keys():
            raise variables.NotKept
        (folder := self._scratch / guard_records.SET_UP).mkdir(exist_ok=True)
        state = saved, small, random.getstate(), np.random.get_state()
        pickled, arrays = variables.save(state, folder, deadline)
        if os.fsencode(self._scratch) in pickled:  # a temporary file, which goes with the worker
            raise variables.NotKept
        shares = {lines: seconds * n / sum(samples.values()) for lines, n in samples.items()}
        # Compiled code opens files unheard, so any that the script names counts as read.
        texts = (getattr(x, "value", None) for tree in trees for x in ast.walk(tree))
        read.update(filter(_is_a_file, texts))
        context, stamps = self._context(statement, trees), self._stamps(read)
        kept = _Kept(context, stamps, shares, statement.line, pickled, arrays)
        (folder / f"{statement.key}.part").write_bytes(pickle.dumps(kept))
        os.rename(folder / f"{statement.key}.part", folder / f"{statement.key}.kept")

    def _found(self, statement: Statement) -> _Kept | None:
        file = Path(self._folder, f"{statement.key}.kept")
        if not file.exists():
            return None
        kept: _Kept = pickle.loads(file.read_bytes())
        is_current = all(file_stamp(path) == stamp for path, stamp in kept.stamps.items())
        is_same = is_current and kept.context == self._context(statement, self._trees())
        return kept if is_same else None

    def _restore(self, kept: _Kept, statement: Statement, frame: FrameType) -> None:
        saved, small, *draws = variables.load(kept.pickled, kept.arrays, Path(self._folder))
        for scope, values, prints in list(zip(self._scopes(frame), saved, small, strict=True)):
            # A value that is as it was stays, since a model or a callback may hold it too.
            same = {
                k
                for k in values
                if prints[k]
                and k in scope
                and prints[k] == variables.fingerprint(scope[k], math.inf)
            }
            scope.update({name: value for name, value in values.items() if name not in same})
        for each in _functions(frame) if sys.version_info < (3, 13) else ():
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(each), ctypes.c_int(0))
        random.setstate(draws[0])
        np.random.set_state(draws[1])
        guard_records.append(str(self._scratch), guard_records.RECALLED, statement.line)
        main, moved = self._script.path, statement.line - kept.line  # by the edits above it
        seconds = {
            tuple((file, line + moved * (file == main)) for file, line in lines): spent
            for lines, spent in kept.seconds.items()
        }
        self.recalled_seconds += sum(seconds.values())
        self.kept_seconds += sum(seconds.values())
        self.on_recall(seconds)

    def _scopes(self, frame: FrameType) -> list[Any]:
        """Return the variables of the running functions, and then of each of the user's modules."""
        modules = (getattr(each, "__dict__", {}) for each in list(sys.modules.values()))
        own = {x["__file__"]: x for x in modules if x.get("__file__") in self._files[1:]}
        functions = [each.f_locals for each in _functions(frame)]
        return [*functions, frame.f_globals, *(own[file] for file in sorted(own))]

    def _trees(self) -> list[ast.Module]:
        return [syntax.parse("".join(linecache.getlines(file))) for file in self._files]

    def _context(self, statement: Statement, trees: list[ast.Module]) -> str:
        script = self._script
        definitions = statements.definitions_in(trees)
        nodes = [x for tree in trees[1:] for x in tree.body if statements.bears_on_data(x)]
        names = statement.earlier_mentions.union(*map(statements.mentions_in, nodes))
        for name in sorted(statements.reached_from(names, definitions)):
            nodes += definitions.get(name, ())
        configs = {k: v for k, v in script.texts.items() if k != script.path and k[-3:] != ".py"}
        given = script.arguments, script.seed, script.folder, sorted(configs.items())
        return hashlib.sha256(repr((given, [*map(ast.dump, nodes)])).encode()).hexdigest()

    def _stamps(self, read: set[str]) -> FileStamps:
        """Leave out code, and what this run has made: the next makes that anew."""
        apart = (*_NOT_DATA, os.path.dirname(self._folder), str(self._scratch))
        files = (os.path.realpath(x) for x in read if not x.endswith((".py", ".pyc")))
        data = (x for x in files if not (x.startswith(apart) or guard.was_written(x)))
        return {file: file_stamp(file) for file in data}


def _is_a_file(value: Any) -> TypeGuard[str]:
    return isinstance(value, str | os.PathLike) and os.path.isfile(value)


def _functions(frame: FrameType | None) -> list[FrameType]:
    """Return the script's functions that are running, the innermost first."""
    found = []
    while frame and frame.f_code.co_name != "<module>":
        found.append(frame)
        frame = frame.f_back
    return found


def _state() -> object:
    """Return what a statement may change, besides variables."""
    threads = sum(not each.daemon for each in threading.enumerate())
    pools, policy = tf.config.threading, keras.mixed_precision.global_policy()
    return (
        (os.getcwd(), dict(os.environ), list(sys.path), threads, guard.files_written()),
        (global_seed(), policy.name, tf.config.functions_run_eagerly()),
        (pools.get_inter_op_parallelism_threads(), pools.get_intra_op_parallelism_threads()),
    )
