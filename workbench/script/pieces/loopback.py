import contextlib
import os
import socket
import sys


def keep_to_loopback() -> None:
    """TensorFlow listens on every interface and has no setting for it, so tie its sockets to lo."""
    for name in os.listdir("/proc/self/fd") if sys.platform == "linux" else ():
        with contextlib.suppress(FileNotFoundError):
            if not os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                continue
            with socket.socket(fileno=os.dup(int(name))) as each:
                listens = each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                tied = each.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)
                if listens and each.family != socket.AF_UNIX and not tied:
                    each.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
