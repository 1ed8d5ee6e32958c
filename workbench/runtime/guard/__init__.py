"""Lets a user's script run many times, unattended, and change nothing outside its trial.

The script gets a copy-on-write view of the files: from the kernel where it allows that
(`overlay`), and otherwise from a tree of links (`shadow`) to which Python's and TensorFlow's file
calls are redirected (`redirect`), with anything else refused (`backstop`, `landlock`). What it
would send or start is held back (`network`, `commands`), also in compiled code (`supervisor`).
"""

import contextlib
import filecmp
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.runtime import guard_records, processes
from workbench.runtime.guard import (
    backstop,
    child_python,
    clients,
    gpu_devices,
    landlock,
    libraries,
    overlay,
    redirect,
    shared_memory,
    supervision,
    trackers,
    unattended,
)
from workbench.runtime.guard.command_rules import Effect
from workbench.runtime.guard.commands import Commands
from workbench.runtime.guard.download_caches import cuda_cache, lend_caches, own_files_written
from workbench.runtime.guard.downloads import Downloads
from workbench.runtime.guard.network import Network
from workbench.runtime.guard.refusal import raise_if_refused
from workbench.runtime.guard.remote_files import RemoteFiles
from workbench.runtime.guard.shadow import ShadowTree, Use
from workbench.runtime.guard.trial import TrialState
from workbench.runtime.guard_settings import GuardSettings

__all__ = [
    "files_written",
    "held_back_in",
    "install",
    "join",
    "keep_downloads",
    "mechanism",
    "raise_if_refused",
    "replace_files",
    "was_written",
]

CHOICES = ("overlay", "redirect", "partial")
NO_GUARD = (
    "No script is run here, since this system cannot keep compiled code from changing your files: "
    "it allows no overlay, no Landlock and no seccomp supervisor. The writes of Python, "
    "TensorFlow, h5py, SQLite and OpenCV can still be redirected. If your script writes in no "
    "other way, or you have a backup, set WORKBENCH_GUARD=partial."
)
_HUB_FOLDERS = ("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE")

_trial: TrialState | None = None
_downloads: Downloads | None = None
_layers: list[tuple[str, str]] = []
_tree: ShadowTree | None = None
_since_ns = 0  # by the file system's clock


def install(scratch: Path, settings: GuardSettings) -> None:
    """Guard this process for the rest of its life. Later calls do nothing.

    Call it in the script's working folder, and before TensorFlow's runtime starts its threads:
    overlays need a process with one thread.

    Args:
        scratch: A folder of this process's own, which will hold what the script writes.
        settings: What the script may reach, and where downloads are kept.
    """
    global _since_ns
    if _trial:
        return
    if (choice := os.environ.get("WORKBENCH_GUARD") or "overlay") not in CHOICES:
        raise WorkbenchError(f"WORKBENCH_GUARD is one of {', '.join(CHOICES)}. It is {choice!r}.")
    sys.dont_write_bytecode = True
    scratch.mkdir(parents=True, exist_ok=True)
    own, kept = os.path.realpath(scratch), os.path.realpath(settings.downloads)
    mirrors = [os.path.realpath(x) for x in (kept, settings.own_downloads) if os.path.isdir(x)]
    tempfile.tempdir = os.environ["TMPDIR"] = own
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gpu_devices.create_missing()
    lend_caches(kept)
    supervisor, channel = supervision.start()
    store = tempfile.mkdtemp(prefix="files-", dir=own)
    _since_ns = os.stat(store).st_ctime_ns
    real = tuple(sorted({own, cuda_cache(kept), *map(os.path.realpath, settings.writable)}))
    trial = TrialState(own, store, real, settings.allowed, os.getpid(), os.getppid(), supervisor)

    if layers := choice != "redirect" and overlay.enter(store, real, mirrors):
        trial, tree = replace(trial, mechanism="overlay"), None
        stops = ["seccomp"] if supervision.submit(trial, channel) else []
    else:
        trial, tree = replace(trial, mechanism="redirect"), ShadowTree(store, real)
        for mirror in mirrors:
            tree.add_missing(mirror)
        _show_hub_caches_in(tree)
        layers, stops = tree.layers, []
        if supervision.submit(trial, channel):
            stops.append("seccomp")
        if landlock.restrict_writes_to([*real, "/dev", "/proc"]):
            stops.append("Landlock")
        if not stops and choice != "partial":
            raise WorkbenchError(NO_GUARD)
    name = " + ".join([trial.mechanism, *stops]) if stops or not tree else "partial"
    guard_records.append(own, guard_records.IN_FORCE, name)
    os.environ.update(child_python.environment(trial, os.environ))
    _guard_python(trial, tree, layers)
    unattended.install()


def join() -> None:
    """Guard a Python that a guarded script has started. It is in the view already."""
    trial = child_python.decode(os.environ[child_python.TRIAL])
    tree = ShadowTree(trial.store, trial.real) if trial.mechanism == "redirect" else None
    supervision.stay_readable(trial)
    processes.report_stack_on_signal(trial.scratch)
    _guard_python(trial, tree, [])


def _guard_python(
    trial: TrialState, tree: ShadowTree | None, layers: list[tuple[str, str]]
) -> None:
    global _trial, _downloads, _layers, _tree
    _layers, _tree = layers, tree
    _trial, _downloads = trial, (downloads := Downloads(trial.scratch, layers, tree))
    downloads.install()
    remote = RemoteFiles(trial, downloads.note_read)
    libraries.install(tree, remote)
    if tree:
        shared_memory.record_names(trial.scratch)
        tree.enter(os.getcwd())
        redirect.install(tree)
        backstop.install(tree, trial.real)
    else:
        overlay.rename_across_mounts()

    def before_command(words: Sequence[str], effect: Effect) -> None:
        downloads.end_library_call(only_if_left=True)
        if effect is Effect.DOWNLOADS:
            downloads.note_read()
        if tree and effect is not Effect.REPORTS:
            tree.prepare_for_command(words)

    if not os.environ.get(child_python.OPENED):
        Network(trial, downloads.note_read).install()
        Commands(trial, before_command).install()
        clients.install(trial, remote)
        trackers.switch_off()


def _show_hub_caches_in(tree: ShadowTree) -> None:
    """Point Hugging Face's caches at the tree: compiled code reads them by absolute paths."""
    if importlib.util.find_spec("huggingface_hub"):
        general = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        os.environ.setdefault("HF_HOME", os.path.join(general, "huggingface"))
        for name in filter(os.environ.get, _HUB_FOLDERS):
            os.environ[name] = tree.locate(os.path.expanduser(os.environ[name]), Use.CREATE)


def replace_files(copies: Mapping[str, str]) -> None:
    """Show the script another version of some files, as if the user had those.

    Each path gets the file that it names, or is removed for "". Like every write, that stays in
    this trial's view.
    """
    global _since_ns
    assert _trial, "outside a trial this would change the user's files"
    for path, copy in sorted(copies.items(), key=lambda item: bool(item[1])):
        if os.path.isfile(path) and os.path.isfile(copy) and filecmp.cmp(path, copy, shallow=False):
            continue
        if os.path.islink(path) or os.path.isfile(path):
            os.unlink(path)
        elif copy and os.path.isdir(path):
            shutil.rmtree(path)
        if copy:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            shutil.copy(copy, path, follow_symlinks=False)
            _since_ns = max(_since_ns, os.lstat(path).st_ctime_ns)
    importlib.invalidate_caches()


def mechanism() -> str | None:
    """'overlay' or 'redirect', or None in a process that is not guarded."""
    return _trial.mechanism if _trial else None


def was_written(file: str) -> bool:
    """Whether the script wrote this file itself, so that the user has another version or none."""
    return bool(_trial) and os.path.exists(file) and os.stat(file).st_ctime_ns > _since_ns


def files_written() -> dict[str, int]:
    """Return the time of each file that the script has written, outside libraries' caches."""
    with _tree.unredirected() if _tree else contextlib.nullcontext():
        return dict(own_files_written(_layers))


def keep_downloads(training: bool) -> None:
    """Set aside what the script has downloaded. Call it as it begins to train, and as it ends."""
    if _downloads:
        (_downloads.begin_training if training else _downloads.end_library_call)()


def held_back_in(error: BaseException) -> bool:
    """Whether the error may come of something that was held back."""
    return bool(_trial and _trial.held_back_in(error))
