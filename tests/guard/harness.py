"""Runs code under the guard as a worker would, and checks that the user's files stay the same."""

import dataclasses
import json
import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.other_users import AS_USER, give_to_user
from workbench.workers.cleanup import remove_folder
from workbench.workers.guard_link import GuardLink

# Like a worker: a fork of a process that has done its imports.
SERVER = """
import json, os, runpy, sys, traceback
from pathlib import Path
from workbench.workers import cleanup
from workbench.runtime import processes
from workbench.runtime.guard_settings import GuardSettings
from workbench.runtime import guard
exec(sys.argv[1])
processes.adopt_orphans()
for line in sys.stdin:
    request = json.loads(line)
    if not (child := os.fork()):
        try:
            log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            os.dup2(log, 1), os.dup2(log, 2)
            for name in [n for n in os.environ if n.startswith(("XDG_", "KERAS_HOME", "TFDS_"))]:
                del os.environ[name]
            os.environ.update(request["environment"])
            os.chdir(request["folder"])
            sys.path.insert(0, request["folder"])
            processes.adopt_orphans()
            processes.report_stack_on_signal(request["scratch"])
            exec(request["before"])
            if request["guarded"]:
                settings = GuardSettings(*request["settings"])
                guard.install(Path(request["scratch"]), settings, **request["options"])
                if guard.mechanism() == "redirect" and os.environ["WORKBENCH_GUARD"] == "overlay":
                    os._exit(77)
            runpy.run_path(os.path.abspath("train.py"), run_name="__main__")
            guard.keep_downloads(training=True)
            guard.raise_if_refused()
            sys.stdout.flush()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    status = os.waitpid(child, 0)[1]
    cleanup.end_orphans([])
    cleanup.remove_shared_memory(request["scratch"])
    print(os.waitstatus_to_exitcode(status), flush=True)
"""
LANDLOCK = (444, 445, 446)
SECCOMP, UNSHARE = ((317,), (272,)) if platform.machine() == "x86_64" else ((277,), (97,))


def without(*calls):
    """Return code that makes these system calls fail, as on a kernel that lacks them."""
    return f"""
import ctypes, struct
rules = [(0x20, 0, 0, 0)]
for number in {calls}:
    rules += [(0x15, 0, 1, number), (6, 0, 0, 0x50000 | 38)]
rules.append((6, 0, 0, 0x7FFF0000))
code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert libc.prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
"""


def snapshot(*folders):
    def state(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return status.st_mode, status.st_mtime_ns, status.st_nlink, content

    return {path: state(path) for folder in folders for path in [folder, *folder.rglob("*")]}


def serve(imports, users_python=None):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    python, variables = users_python or (sys.executable, {})
    if users_python:
        options |= {**AS_USER, "env": os.environ | variables | {"HOME": "/nonexistent"}}
    root = Path(__file__).parents[2]
    with subprocess.Popen([python, "-c", SERVER, imports], cwd=root, **options) as server:
        server.as_user = bool(users_python)
        yield server


class Project:
    def __init__(self, root, server, mechanism):
        self.root, self.server, self.mechanism, self.runs = root, server, mechanism, 0
        self.files, self.home = root / "user's files, all", root / "home"
        self.folder, self.cache = self.files / "project", root / "cache"
        for folder in (self.home / ".keras", root / "bin"):
            folder.mkdir(parents=True)
        self.write({"logs/run/old.txt": "old", "notes.txt": "mine", "../data/a.txt": "a"})
        self._hand_over()

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(content)

    def cache_in(self, folder, monkeypatch):
        self.cache = folder / "cache"
        monkeypatch.setenv("WORKBENCH_CACHE", str(self.cache))

    def program(self, name, body):
        """Put a harmless stand-in for a command on the PATH."""
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.root / "bin" / name).chmod(0o755)

    def run(self, code, fails=False, guarded=True, before="", allow=(), **options):
        """Return what it printed. `held_back` then has the notes for the user."""
        self.write({"train.py": textwrap.dedent(code).lstrip("\n")})
        self.runs += 1
        self.link, log, scratch = GuardLink(allow), self.root / f"log{self.runs}", self.root / "own"
        scratch.mkdir()
        self.link.begin_with(code)
        settings = self.link.settings()
        environment = {"HOME": str(self.home), "WORKBENCH_GUARD": self.mechanism}
        request = {
            "folder": str(self.folder),
            "scratch": str(scratch),
            "settings": dataclasses.astuple(dataclasses.replace(settings, writable=())),
            "log": str(log),
            "environment": environment | {"PATH": f"{self.root}/bin:{os.environ['PATH']}"},
            "before": before,
            "guarded": guarded,
            "options": options,
        }
        self._hand_over()
        files = self._users_files()
        print(json.dumps(request), file=self.server.stdin, flush=True)
        code = int(self.server.stdout.readline())
        self.link.collect(scratch)
        self.held_back = self.link.notes(str)
        self.stored = [f"{top}/{name}" for top, _, names in os.walk(scratch) for name in names]
        remove_folder(scratch)
        if code == 77:
            pytest.skip("this system allows no overlays")
        assert not guarded or self._users_files() == files
        assert bool(code) == fails, log.read_text()
        return log.read_text()

    def _users_files(self):
        every = snapshot(self.files, self.home)
        return {path: state for path, state in every.items() if self.cache not in path.parents}

    def _hand_over(self):
        """This process plays the kernel, so the top of the cache stays its own."""
        if self.server.as_user:
            give_to_user(self.root)
            for path in self.cache.glob("*"):
                os.chown(path.parent, 0, 0), os.chown(path, 0, 0)
                path.parent.chmod(0o755), path.chmod(0o755)
