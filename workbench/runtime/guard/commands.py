"""Holds back the commands and signals that could have an effect outside a trial.

A command that is held back seems to succeed, and prints nothing.
"""

import contextlib
import functools
import inspect
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.runtime.guard import child_python
from workbench.runtime.guard.command_rules import Effect, programs_of
from workbench.runtime.guard.patching import replace_everywhere
from workbench.runtime.guard.trial import TrialState
from workbench.runtime.processes import family

SHELL = "/bin/sh"
DO_NOTHING, READ_ALL = [SHELL, "-c", "true"], [SHELL, "-c", "cat > /dev/null"]


class Commands:
    def __init__(
        self, trial: TrialState, before_start: Callable[[Sequence[str], Effect], None]
    ) -> None:
        self._trial, self._before_start = trial, before_start

    def install(self) -> None:
        self._guard_popen()
        new: dict[Any, Any] = {os.system: _system, os.kill: self._signalling(os.kill)}
        new[os.killpg] = self._signalling(os.killpg)
        for name in ("execve", "posix_spawn", "posix_spawnp"):
            new[getattr(os, name)] = self._starting(getattr(os, name))
        new[os.execv] = lambda path, argv: os.execve(path, argv, os.environ)
        replace_everywhere(new)

    def _environment_for(
        self, words: Sequence[Any], environment: Mapping[Any, Any] | None
    ) -> dict[str, str] | None:
        """Return the variables to start a command with, or None if it is held back."""
        trial = self._trial
        most = Effect.DOWNLOADS if trial.mechanism == "overlay" else Effect.REPORTS
        programs = programs_of(words := [os.fsdecode(word) for word in words])
        risky = [program for program, effect in programs if effect > most]
        opened = {os.path.basename(name) for name in trial.allowed}
        held = [name for name in map(os.path.basename, risky) if name not in opened]
        if held and os.path.basename(words[0]) not in opened:
            for name in held:
                trial.hold_back(f"runs {name}", name)
            return None
        self._before_start(words, max((effect for _, effect in programs), default=Effect.REPORTS))
        given = os.environ if environment is None else environment
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        return child_python.environment(trial, variables, opened=bool(risky))

    def _guard_popen(self) -> None:
        begin = subprocess.Popen.__init__
        signature = inspect.signature(begin)

        @functools.wraps(begin)
        def guarded(*args: Any, **kwargs: Any) -> None:
            call = signature.bind(*args, **kwargs)
            given = call.arguments
            command = given["args"]
            words = [command] if isinstance(command, str | bytes | os.PathLike) else list(command)
            if given.get("shell"):
                words = [SHELL, "-c", *words]
            words[:1] = [given["executable"]] if given.get("executable") else words[:1]
            # A missing program raises an error, by which libraries find out what is installed.
            if words and _exists(words[0], given.get("cwd"), given.get("env")):
                given["env"] = self._environment_for(words, given.get("env"))
                if given["env"] is None:
                    stand_in = READ_ALL if given.get("stdin") == subprocess.PIPE else DO_NOTHING
                    given.update(args=stand_in, shell=False, executable=None, cwd=None)
            begin(*call.args, **call.kwargs)

        subprocess.Popen.__init__ = guarded  # type: ignore[method-assign]

    def _starting(self, start: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(start)
        def guarded(path: Any, argv: Sequence[Any], env: Any, **options: Any) -> Any:
            if isinstance(path, int) or not _exists(path, None, env):
                return start(path, argv, env, **options)
            if (variables := self._environment_for([path, *argv[1:]], env)) is None:
                return start(SHELL, DO_NOTHING, {}, **options)
            return start(path, argv, variables, **options)

        return guarded

    def _signalling(self, kill: Callable[[int, int], None]) -> Callable[..., Any]:
        @functools.wraps(kill)
        def guarded(pid: int, number: int) -> None:
            known = number == 0 or abs(pid) in (0, os.getpid()) or sys.platform != "linux"
            if known or abs(pid) in family(self._trial.worker):
                return kill(pid, number)
            kill(pid, 0)  # raises as usual, if there is no such process
            self._trial.hold_back("sends a signal to a process that it did not start")

        return guarded


def _system(command: Any) -> int:
    status = subprocess.call(command, shell=True)
    return -status if status < 0 else status << 8


def _exists(program: Any, folder: Any, environment: Any) -> bool:
    name = os.fsdecode(program)
    if "/" in name:
        return os.path.exists(os.path.join(os.fsdecode(folder or ""), name))
    with contextlib.suppress(ValueError):
        return bool(shutil.which(name, path=os.pathsep.join(os.get_exec_path(environment))))
    return True
