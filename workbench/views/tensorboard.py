"""Open a trace in TensorBoard's Profile tab, in the way that the notebook's host offers."""

import os
import secrets
import select
import shutil
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from workbench.common.folders import cache_folder
from workbench.common.interpreter import OWN
from workbench.diagnostics.traces_folder import new_trace_folder, prune_traces
from workbench.errors import WorkbenchError
from workbench.views.hosts import reach_port

START_SECONDS = 60
# Standard input is a pipe from the kernel, so it ends however the kernel does.
_SERVER = """
import os, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
port_pipe = os.dup(1)
os.dup2(2, 1)
sys.modules["tensorflow"] = None  # TensorBoard then runs on its stubs, and starts far sooner
# Up to 2.20 it finds its plugins through pkg_resources, which setuptools no longer has.
from importlib.metadata import entry_points
from types import SimpleNamespace
sys.modules["pkg_resources"] = SimpleNamespace(
    iter_entry_points=lambda group: [
        SimpleNamespace(load=each.load, resolve=each.load) for each in entry_points(group=group)
    ]
)
from tensorboard import program
board = program.TensorBoard()
where = {"host": "127.0.0.1", "port": 0, "path_prefix": "/" + os.environ["SECRET"]}
board.configure(logdir=sys.argv[1], load_fast="false", **where)
os.write(port_pipe, board.launch().rpartition(":")[2].partition("/")[0].encode())
threading.Event().wait()
"""


@dataclass(frozen=True)
class _Server:
    process: subprocess.Popen[bytes]
    logdir: Path
    port: int
    secret: str  # its path, since every user of the machine can reach its port


_server: _Server | None = None
_lock = threading.RLock()


def open_tensorboard(trace_file: str | os.PathLike[str]) -> str:
    """Start TensorBoard on loopback, or reuse it, and return the URL of this trace's run."""
    global _server
    logdir = cache_folder("traces").resolve()
    run = _run_name(Path(trace_file).resolve(), logdir)
    with _lock:
        if not _server or _server.process.poll() is not None or _server.logdir != logdir:
            stop_tensorboard()
            _server = _start(logdir)
        query = urlencode({"run": run, "tag": "overview_page"})
        return reach_port(_server.port, f"{_server.secret}/?{query}#profile")


def stop_tensorboard() -> None:
    global _server
    with _lock:
        if _server:
            _end(_server.process)
        _server = None


def _run_name(trace: Path, logdir: Path) -> str:
    if not trace.is_file():
        raise WorkbenchError(
            f"There is no trace at {trace}. Old traces are pruned; run the job again for a new one."
        )
    if not (trace.is_relative_to(logdir) and trace.match("plugins/profile/*/*.xplane.pb")):
        # The Profile tab writes its caches beside a trace, so it gets a copy of anyone else's.
        host = trace.name.partition(".")[0] or "host"
        session = new_trace_folder(host).resolve() / "plugins" / "profile" / "copy"
        session.mkdir(parents=True)
        trace = Path(shutil.copyfile(trace, session / f"{host}.xplane.pb"))
        prune_traces()
    return f"{trace.parents[3].relative_to(logdir)}/{trace.parent.name}"


def _start(logdir: Path) -> _Server:
    secret = secrets.token_urlsafe()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [*OWN.command(_SERVER), str(logdir)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | {"SECRET": secret},
            start_new_session=True,  # interrupting the kernel should not stop it
        )
        assert process.stdout
        answered, _, _ = select.select([process.stdout], [], [], START_SECONDS)
        port = os.read(process.stdout.fileno(), 16) if answered else b""
        if port.isdigit():
            return _Server(process, logdir, int(port), secret)
        _end(process)
        log.seek(0)
        cause = log.read().decode(errors="replace").strip().rpartition("\n")[2] or "no answer"
    raise WorkbenchError(
        f"TensorBoard did not start ({cause}). Check that tensorboard and "
        "tensorboard-plugin-profile are installed."
    )


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.communicate()
