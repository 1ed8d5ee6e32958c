import os
import socket
import sys
import warnings


def keep_to_loopback(*ports: int) -> None:
    """TensorFlow listens on every interface and has no setting for it, so tie its sockets to lo."""
    tied = set()
    for name in os.listdir("/proc/self/fd") if sys.platform == "linux" else ():
        try:
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(name))) as each:
                    listens = each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                    if listens and each.family != socket.AF_UNIX and each.getsockname()[1] in ports:
                        each.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                        tied.add(each.getsockname()[1])
        except OSError:
            continue  # closed meanwhile, or Linux is older than 5.7
    if left := set(ports) - tied:
        warnings.warn(f"Other machines can reach the ports {sorted(left)}.", stacklevel=2)
