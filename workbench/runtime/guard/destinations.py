"""Decides where a trial may send: to its own sockets, and to those that the user has opened."""

import contextlib
import fnmatch
import ipaddress
import os
import re
import shutil
import socket
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from workbench.runtime.guard.paths import is_within
from workbench.runtime.guard.trial import TrialState
from workbench.runtime.processes import family

DNS_PORT = 53
# What the C library asks for names and users, and what CUDA talks to.
_SYSTEM_SOCKETS = re.compile(
    r".*(nvidia|cuda-uvmfd).*|(/var)?/(run|lib)/(nscd|sss|nslcd|avahi-daemon|samba/winbindd)/.*"
    r"|(/var)?/run/systemd/(userdb|resolve)/.*"
)


def host_is_open(trial: TrialState, host: str, port: int | None) -> bool:
    """Whether the user has opened this host. `host` is a name or an address."""
    host = host.lower().rstrip(".")
    by_address = host == "localhost" or _address(host)
    for name, only_port in _opened_hosts(trial.allowed):
        if only_port is not None and port not in (None, only_port):
            continue
        if fnmatch.fnmatchcase(host, name) or (by_address and _resolve(host) & _resolve(name)):
            return True
    return False


def address_is_open(trial: TrialState, address: str, port: int) -> bool:
    """Whether anything may be sent to this IP address."""
    if port == DNS_PORT or host_is_open(trial, address, port):
        return True
    return _is_local(address) and _is_own(trial, _internet_sockets(port))


def socket_is_open(trial: TrialState, path: str) -> bool:
    """Whether anything may be sent to this Unix socket. An abstract one starts with @."""
    if not path or _SYSTEM_SOCKETS.fullmatch(path) or path in trial.allowed:
        return True
    folders = [os.path.realpath(name) for name in trial.allowed if name.startswith("/")]
    if not path.startswith("@") and is_within(os.path.realpath(path), [*folders, *trial.real]):
        return True
    return _is_own(trial, [inode for inode, bound in unix_sockets() if bound == path])


def unix_sockets() -> Iterator[tuple[str, str]]:
    """Yield the inode and the name of each Unix socket on this machine that has a name."""
    return ((row[6], row[7]) for row in _table("unix", 7) if row[7:])


def host_and_port(host: str, port: int | None) -> str:
    """Return a destination's name as `allow_outside` takes it."""
    if port in (None, 80, 443):
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _opened_hosts(names: Iterable[str]) -> Iterator[tuple[str, int | None]]:
    for name in names:
        if _address(name):
            yield name.lower(), None
        elif not name.startswith(("/", "@")) and not shutil.which(name):
            with contextlib.suppress(ValueError):
                parts = urlsplit(name if "://" in name else f"//{name}")
                if parts.hostname:
                    yield parts.hostname.rstrip("."), parts.port


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _resolve(host: str) -> set[object]:
    if address := _address(host):
        return {address}
    try:
        found = [] if "*" in host else socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        return set()
    return {_address(str(entry[4][0])) for entry in found}


def _is_local(text: str) -> bool:
    if not (address := _address(text)):
        return False
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return False
    return True


def _internet_sockets(port: int) -> list[str]:
    rows = (row for kind in ("tcp", "tcp6", "udp", "udp6") for row in _table(kind))
    return [row[9] for row in rows if row[1].endswith(f":{port:04X}")]


def _table(name: str, splits: int = -1) -> list[list[str]]:
    try:
        with open(f"/proc/net/{name}", errors="surrogateescape") as file:
            return [line.rstrip("\n").split(None, splits) for line in file][1:]
    except OSError:
        return []


def _is_own(trial: TrialState, inodes: list[str]) -> bool:
    """Whether a process of the trial holds one of these sockets. A cluster has several workers."""
    wanted = {f"socket:[{inode}]" for inode in inodes}
    root = trial.server if "TF_CONFIG" in os.environ else trial.worker
    for pid in family(root) if wanted else ():
        with contextlib.suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if os.readlink(f"/proc/{pid}/fd/{name}") in wanted:
                        return True
    return False
