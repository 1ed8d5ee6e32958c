"""A Python that imports TensorFlow once and runs commands as forks, and its callers' side."""

import contextlib
import gc
import hashlib
import json
import os
import select
import signal
import socket
import struct
import sys
import types

# Commands share a warm Python only if they agree on these.
READ_AT_IMPORT = ("TF_", "KERAS_", "CUDA_", "XLA_", "OMP_", "MPL", "PYTHON", "LD_", "LC_", "LANG")
PASSED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
MOST_BYTES, MOST_FILES = 1 << 20, 64
# Under its own file name, this code would count as the user's in each worker's stack.
START = "import sys, pathlib; exec(pathlib.Path(sys.argv[1]).read_text())"


def stand_in():
    """Run this process's command in a fork, and exit as that does. Returns if none was made."""
    files = [number for number in range(1024) if _is_open(number)]
    code = sys.orig_argv[-len(sys.argv)] if sys.argv[0] == "-c" else None
    command = [sys.argv, code, dict(os.environ), os.getcwd(), files, [*os.sched_getaffinity(0)]]
    try:
        connection = _connect()
        socket.send_fds(connection, [json.dumps(command).encode()], files)
        pid = int(connection.recv(16))
    except (OSError, ValueError):
        return  # the import failed, and this process will say why
    for number in PASSED_SIGNALS:
        signal.signal(number, lambda number, _: os.kill(pid, number))
    for number in files:
        os.close(number)  # or the other end of a pipe would not see the fork close it
    status = int(connection.recv(16) or 1)
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def _connect():
    """Connect to the warm Python that suits this process. Whoever binds its name starts it."""
    names = {name for name in os.environ if name.startswith(READ_AT_IMPORT)} - {"TF_CONFIG"}
    variables = [(name, os.environ[name]) for name in sorted(names)]
    traits = (os.environ["WARM_START_OWNER"], sys.executable, os.getuid(), variables)
    name = f"\0warm-start-{hashlib.sha256(repr(traits).encode()).hexdigest()}"
    with _socket() as listener, contextlib.suppress(OSError):
        listener.bind(name)
        listener.listen()
        import subprocess

        command = [sys.executable, "-c", START, __file__, str(listener.fileno())]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(
            command, pass_fds=[listener.fileno()], cwd="/", start_new_session=True, **quiet
        )
    (connection := _socket()).connect(name)
    if not _is_same_user(connection):
        raise PermissionError(name)
    return connection


def _serve(listener):
    """Fork for each caller until pytest ends. Returns only in a fork, with its caller."""
    import tempfile

    owner = os.pidfd_open(int(os.environ["WARM_START_OWNER"]))
    home = tempfile.TemporaryDirectory(dir="/tmp")  # the first caller's may soon be gone
    os.environ["HOME"] = home.name
    gc.disable()
    import keras  # noqa: F401
    import tensorflow  # noqa: F401

    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while owner not in select.select([listener, owner], [], [])[0]:
        caller = listener.accept()[0]
        if _is_same_user(caller) and not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            home._finalizer.detach()
            tempfile.tempdir = None
            listener.close()
            os.close(owner)
            return caller
        caller.close()
    home.cleanup()
    os._exit(0)


def _watch(caller, pid):
    """Tell the caller how its fork ended, or kill the fork if the caller goes first."""
    with contextlib.suppress(OSError):
        caller.send(b"%d" % pid)
    if caller in select.select([caller, os.pidfd_open(pid)], [], [])[0]:
        os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(OSError):
        caller.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def _run(command, received):
    """Take on the caller's surroundings, and run its script or code as Python would."""
    import fcntl
    import runpy

    import numpy as np

    sys.argv, code, variables, folder, files, cores = command
    aside = [fcntl.fcntl(each, fcntl.F_DUPFD, max(files + received) + 1) for each in received]
    for each in received:
        os.close(each)
    for each, number in zip(aside, files, strict=True):
        os.dup2(each, number)
        os.close(each)
    os.setsid()
    os.chdir(folder)
    os.sched_setaffinity(0, cores)
    os.environ.clear()
    os.environ.update(variables)
    np.random.seed()
    if code is None:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        sys.path[0] = ""
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        exec(compile(code, "<string>", "exec"), vars(main))


def _socket():
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _is_same_user(connection):
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return struct.unpack("iII", peer)[1] == os.getuid()


def _is_open(number):
    try:
        return os.get_inheritable(number)
    except OSError:
        return False


def _main():
    if os.fork():
        return  # so that it is no test's child
    with _serve(socket.socket(fileno=int(sys.argv[2]))) as caller:
        message, received, *_ = socket.recv_fds(caller, MOST_BYTES, MOST_FILES)
        if pid := os.fork():
            for each in received:
                os.close(each)
            _watch(caller, pid)
    _run(json.loads(message), received)


if __name__ == "__main__":
    _main()
