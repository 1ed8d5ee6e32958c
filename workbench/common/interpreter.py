"""The Python that workers run under, and what is installed for it. Imports none of that."""

import json
import os
import platform
import re
import shutil
import site
import subprocess
import sys
from dataclasses import dataclass
from importlib import machinery, metadata, util
from pathlib import Path

from workbench.common.backend import other_backend
from workbench.errors import WorkbenchError

OLDEST = {"python": (3, 10), "tensorflow": (2, 10), "keras": (2, 10)}
OLDEST_FOR_GENERATED = {"tensorflow": (2, 16), "keras": (3, 5)}
PROBE_SECONDS = 60
_MARK = "interpreter: "
# Any Python can run this, so that one which is too old can be told so.
_PROBE = f"""
import json, platform, sys
print({_MARK!r} + json.dumps([sys.executable, platform.python_version(), sys.prefix, sys.path]))
"""


@dataclass(frozen=True)
class Interpreter:
    """A Python that workers can run under. By default, the one that runs this process."""

    executable: str = sys.executable
    version: str = platform.python_version()
    prefix: str = sys.prefix
    import_path: tuple[str, ...] | None = None  # None for this process's, which may change

    @property
    def is_own(self) -> bool:
        return self.import_path is None

    @property
    def runs_our_bytecode(self) -> bool:
        return release(self.version) == sys.version_info[:2]

    @property
    def pip(self) -> str:
        """The pip command for this Python, for messages."""
        return "pip" if self.is_own else f"{self.executable} -m pip"

    def command(self, code: str) -> list[str]:
        """Return the command that runs `code` without the working folder on its path (as -P)."""
        return [self.executable, "-c", f"import sys; sys.path[:] = filter(None, sys.path)\n{code}"]

    def environment(self) -> dict[str, str]:
        """This process's variables, less those that would lead another Python to its packages."""
        if self.is_own:
            return dict(os.environ)
        variables = _without_our_packages()
        programs = [os.path.dirname(self.executable), variables.get("PATH", os.defpath)]
        variables["PATH"] = os.pathsep.join(programs)
        if Path(self.prefix, "conda-meta").is_dir():
            variables["CONDA_PREFIX"] = self.prefix
        elif Path(self.prefix, "pyvenv.cfg").is_file():
            variables["VIRTUAL_ENV"] = self.prefix
        return variables

    def has_module(self, name: str) -> bool:
        if self.import_path is None:
            try:
                return util.find_spec(name) is not None
            except ModuleNotFoundError:
                return False
        *packages, module = name.split(".")
        folders = [os.path.join(entry, *packages) for entry in self.import_path]
        return machinery.PathFinder.find_spec(module, folders) is not None

    def version_of(self, package: str) -> str | None:
        found = self._distribution(package)
        return found.version if found else None

    def requirements_of(self, package: str) -> list[str]:
        found = self._distribution(package)
        return list(found.requires or ()) if found else []

    def versions(self) -> dict[str, str]:
        """Return the versions of Python, TensorFlow, Keras and NumPy, under any package name."""
        found = {"python": self.version}
        for module in ("tensorflow", "keras", "numpy"):
            if version := self.version_of(module) or self._version_providing(module):
                found[module] = version
        if version := self.version_of("tf_keras"):
            found["tf_keras"] = version
        return found

    def check(self) -> None:
        """Refuse an environment that workers could not run in."""
        versions = self.versions()
        if not self.is_own and "tensorflow" not in versions and not self.has_module("tensorflow"):
            raise WorkbenchError(
                f"{self.executable} has no TensorFlow. Name the Python that runs your job, or "
                f"install it there: {self.pip} install tensorflow"
            )
        for package in ("tensorflow", "keras"):
            if package in versions and release(versions[package]) < OLDEST[package]:
                raise WorkbenchError(
                    f"{self.executable} has {package} {versions[package]}, and the workbench needs "
                    f"{oldest(package)} or later. Upgrade it, or name another Python with python= "
                    "or --python."
                )

    def check_for_generated_jobs(self) -> None:
        """Refuse an environment in which only the user's own scripts can run."""
        versions = self.versions()
        for package, least in OLDEST_FOR_GENERATED.items():
            if package in versions and release(versions[package]) < least:
                raise WorkbenchError(
                    f"{self.executable} has {package} {versions[package]}, and a job made from "
                    f"model= or data= needs {'.'.join(map(str, least))} or later. There, measure "
                    "your own script instead: script=FILE, or `workbench run FILE`."
                )
        if advice := other_backend():
            raise WorkbenchError(advice)

    def _search_path(self) -> list[str]:
        return list(sys.path if self.import_path is None else self.import_path)

    def _distribution(self, package: str) -> metadata.Distribution | None:
        return next(iter(metadata.distributions(name=package, path=self._search_path())), None)

    def _version_providing(self, module: str) -> str | None:
        for each in metadata.distributions(path=self._search_path()):
            if f"\n{module}/__init__.py," in f"\n{each.read_text('RECORD')}":
                return each.version
        return None


OWN = Interpreter()


def find_interpreter(python: str | os.PathLike[str] | None) -> Interpreter:
    """Find a Python by its path, its environment's folder, or a command on the PATH."""
    if python is None or python == OWN.executable:
        return OWN
    executable = _executable(python)
    try:
        command = Interpreter(executable).command(_PROBE)
        probe = run_captured(command, _without_our_packages(), PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", f"no answer within {PROBE_SECONDS} s")
        raise WorkbenchError(f"python: {executable} does not start: {cause}.") from None
    if not (answer := re.search(f"^{_MARK}(.*)", probe.stdout, re.MULTILINE)):
        said = probe.stderr.strip().partition("\n")[0]
        raise WorkbenchError(f"python: {executable} is not a working Python. {said}".strip())
    reached, version, prefix, path = json.loads(answer[1])  # a shim leads to the real one
    if release(version) < OLDEST["python"]:
        raise WorkbenchError(
            f"python: {executable} is Python {version}, and the workbench needs "
            f"{oldest('python')} or later. Make an environment with a later Python and the same "
            f"TensorFlow, if that is {oldest('tensorflow')} or later, and name that one."
        )
    if os.path.realpath(prefix) == os.path.realpath(sys.prefix) and version == OWN.version:
        return OWN
    return Interpreter(reached, version, prefix, tuple(path))


def run_captured(
    command: list[str], environment: dict[str, str], timeout: float | None = None
) -> subprocess.CompletedProcess[str]:
    """Run a command without input, and capture its output as text."""
    return subprocess.run(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def oldest(package: str) -> str:
    return ".".join(map(str, OLDEST[package]))


def _executable(python: object) -> str:
    if not isinstance(python, str | os.PathLike) or not os.fspath(python):
        raise WorkbenchError(f"python takes the path of a Python. Received: {python!r}.")
    path = os.path.expanduser(python)
    if os.path.isdir(path):
        path = os.path.join(path, "bin", "python")
    if not (found := shutil.which(path)):
        raise WorkbenchError(
            f"python: there is no program at {path}. Give the path that "
            '`python -c "import sys; print(sys.executable)"` prints in that environment.'
        )
    return os.path.abspath(found)  # a link stays one, or it would lead out of its environment


def _without_our_packages() -> dict[str, str]:
    variables = dict(os.environ)
    for name in ("PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX"):
        variables.pop(name, None)
    ours = {
        os.path.realpath(each) for each in (*site.getsitepackages(), os.path.dirname(os.__file__))
    }
    entries = filter(None, variables.pop("PYTHONPATH", "").split(os.pathsep))
    if kept := [entry for entry in entries if os.path.realpath(entry) not in ours]:
        variables["PYTHONPATH"] = os.pathsep.join(kept)
    return variables
