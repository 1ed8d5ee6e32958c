"""Runs the command line on a copy of a case, under a scratch home and cache."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.other_users import AS_USER, give_to_user
from workbench.workers.cleanup import remove_folder

CASES = Path(__file__).with_name("cases")
WAYS = ("overlay", "redirect", "overlay, not root", "redirect, not root")
collect_ignore = [CASES.name]  # or nbval would run the notebook among them


def pytest_generate_tests(metafunc):
    """Each case takes some seconds, so `make test` runs it one way and leaves three for later.

    The cases take the ways in turn, unless one is marked with the way that showed its fault.
    """
    if "machine" not in metafunc.fixturenames:
        return
    tests = [name for name in vars(metafunc.module) if name.startswith("test_")]
    marker = metafunc.definition.get_closest_marker("first")
    first = marker.args[0] if marker else WAYS[tests.index(metafunc.function.__name__) % len(WAYS)]
    ways = [pytest.param(way, marks=[] if way == first else [pytest.mark.long]) for way in WAYS]
    metafunc.parametrize("machine", ways, indirect=True)


class Machine:
    def __init__(self, root, mechanism, users_python):
        self.root, self.mechanism = root, mechanism
        self.home, self.cache, self.project = (root / n for n in ("home", "cache", "project"))
        for folder in (self.home, self.cache, self.project, root / "locks"):
            folder.mkdir()
        self._python, variables = users_python or (sys.executable, {})
        self._user = AS_USER if users_python else {}
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "KERAS_HOME"))}
        self.variables = kept | variables | {"HOME": str(self.home), "WORKBENCH_GUARD": mechanism}
        self.variables["WORKBENCH_LOCKS"] = str(root / "locks")

    def case(self, name, *swaps):
        """Copy a case into the project, with these texts replaced."""
        content = (CASES / name).read_bytes()
        for old, new in swaps:
            assert old.encode() in content
            content = content.replace(old.encode(), new.encode())
        (self.project / name).write_bytes(content)
        return self.project / name

    def start(self, *words):
        if self._user:
            give_to_user(self.root)
        return subprocess.Popen(
            [self._python, *map(str, words)],
            cwd=self.project,
            env=self.variables | {"WORKBENCH_CACHE": str(self.cache)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A test run that was started in the background ignores SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **self._user,
        )

    def python(self, *words, status=0):
        if words[0] == "-c":
            words = ("-c", f"import tests.timing as t; t.shorten_windows()\n{words[1]}", *words[2:])
        with self.start(*words) as process:
            output = process.communicate()[0]
        assert process.returncode == status, output
        return output

    def workbench(self, *words, status=0):
        return self.python("-m", "tests.timing", *words, status=status)

    def export(self, name, *more, knob="prefetch=True", status=0):
        """Ask for a case's patch, and return what was printed."""
        words = ("export", name, "--set", knob, "--patch", "p.patch", *more)
        output = self.workbench(*words, status=status)
        patch = self.project / "p.patch"
        assert (
            not patch.exists() if status else knob.partition("=")[0].encode() in patch.read_bytes()
        )
        return output


@pytest.fixture
def machine(request):
    mechanism, _, as_user = request.param.partition(", ")
    python = request.getfixturevalue("users_python") if as_user else None
    root = Path(tempfile.mkdtemp()).resolve()
    yield Machine(root, mechanism, python)
    remove_folder(root)
