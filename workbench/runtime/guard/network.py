"""Lets Python's sockets read from the network, and keeps them from sending anything else.

It works on sockets, below every HTTP library and above TLS. A connection is made as usual. At the
first bytes that are no HTTP read, it is swapped for one that leads nowhere, and an HTTP request
is answered with a success, so that the script goes on.
"""

import contextlib
import fcntl
import functools
import os
import socket
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbench.runtime.guard import destinations
from workbench.runtime.guard.http_requests import parse_request
from workbench.runtime.guard.patching import when_imported
from workbench.runtime.guard.trial import TrialState

WATCHED = os.O_APPEND  # means nothing on a socket, and tells the supervisor that it is watched here
_LONGEST_HEAD = 1 << 16
_TLS_HANDSHAKE = b"\x16\x03"


@dataclass
class _Connection:
    name: str  # that opens it
    is_open: bool
    port: int | None = None
    passing: bool = False  # the rest of a request that was let through
    muted: bool = False


class Network:
    def __init__(self, trial: TrialState, on_read: Callable[[], None]) -> None:
        self._trial, self._on_read = trial, on_read
        self._connections: weakref.WeakKeyDictionary[Any, _Connection] = weakref.WeakKeyDictionary()
        self._hosts: dict[str, str] = {}  # by address, as they were looked up

    def install(self) -> None:
        for name in ("connect", "connect_ex"):
            self._mark_before(name)
        for name in ("send", "sendall", "sendmsg", "sendto", "sendfile"):
            self._check_before(socket.socket, name)
        when_imported("ssl", self._watch_tls)
        when_imported("OpenSSL.SSL", self._watch_pyopenssl)
        getaddrinfo = socket.getaddrinfo

        @functools.wraps(getaddrinfo)
        def remembering(host: Any, *args: Any, **kwargs: Any) -> Any:
            found = getaddrinfo(host, *args, **kwargs)
            if host:
                self._hosts.update({str(entry[4][0]): os.fsdecode(host) for entry in found})
            return found

        socket.getaddrinfo = remembering

    def _mark_before(self, name: str) -> None:
        connect = getattr(socket.socket, name)

        @functools.wraps(connect)
        def marking(sock: socket.socket, address: Any) -> Any:
            fcntl.fcntl(sock, fcntl.F_SETFL, fcntl.fcntl(sock, fcntl.F_GETFL) | WATCHED)
            self._connections.pop(sock, None)
            return connect(sock, address)

        setattr(socket.socket, name, marking)

    def _check_before(self, kind: type, name: str) -> None:
        send = getattr(kind, name)

        @functools.wraps(send)
        def checked(sock: Any, *args: Any, **kwargs: Any) -> Any:
            if name == "sendmsg":
                args = ([b"".join(args[0])], *args[1:])
            data = {"sendmsg": lambda: args[0][0], "sendfile": bytes}.get(name, lambda: args[0])()
            addressed = name == "sendto" or (name == "sendmsg" and len(args) == 4)
            if self._may_send(sock, data, args[-1] if addressed else None):
                return send(sock, *args, **kwargs)
            return None if name == "sendall" else memoryview(data).nbytes

        setattr(kind, name, checked)

    def _watch_tls(self, ssl: Any) -> None:
        self._check_before(ssl.SSLSocket, "send")
        self._check_before(ssl.SSLSocket, "write")
        self._check_before(ssl.SSLObject, "write")

    def _watch_pyopenssl(self, ssl: Any) -> None:
        for name in ("send", "sendall", "write"):
            self._check_before(ssl.Connection, name)

    def _may_send(self, sock: Any, data: Any, address: Any) -> bool:
        connection = None if address else self._connections.get(sock)
        if not (connection := connection or self._look_at(sock, address)):
            return True  # it is not connected, and fails by itself
        if not address:
            self._connections[sock] = connection
        if connection.muted:
            return False
        head = memoryview(data).cast("B")[:_LONGEST_HEAD].tobytes() if len(data) else b""
        action, name = f"sends data to {connection.name}", connection.name
        if request := parse_request(head):
            port = request.port or connection.port
            connection.passing = request.only_reads or destinations.host_is_open(
                self._trial, request.host, port
            )
            if request.only_reads:
                self._on_read()
            if request.host and not name.startswith(("/", "@")):
                name = destinations.host_and_port(request.host, port)
            action = f"sends {request.method} to {name}"
        elif head.startswith(_TLS_HANDSHAKE):  # asyncio's, whose plain text passes an SSLObject
            connection.passing = True
        if connection.is_open or connection.passing:
            return True
        self._trial.hold_back(action, name)
        connection.muted = True
        _cut_off(sock, _success(request.method) if request else b"")
        return False

    def _look_at(self, sock: Any, address: Any) -> _Connection | None:
        trial, host = self._trial, getattr(sock, "server_hostname", None)
        sock = getattr(sock, "_socket", None) or sock  # under pyOpenSSL's connection
        if not isinstance(sock, socket.socket):
            serves = getattr(sock, "server_side", False)
            is_open = serves or destinations.host_is_open(trial, host or "", None)
            return _Connection(host or "a server", is_open)
        try:
            peer = address or sock.getpeername()
        except OSError:
            return None
        if sock.family == socket.AF_UNIX:
            path = os.fsdecode(peer).replace("\0", "@")
            return _Connection(path, destinations.socket_is_open(trial, path))
        if sock.family not in (socket.AF_INET, socket.AF_INET6):
            return _Connection("the kernel", is_open=True)
        number, port = peer[:2]
        host = host or self._hosts.get(number, number)
        is_open = destinations.host_is_open(trial, host, port) or destinations.address_is_open(
            trial, number, port
        )
        return _Connection(destinations.host_and_port(host, port), is_open, port)


def _success(method: str) -> bytes:
    """Return a fake HTTP 200: as chat clients expect, or for PUT and DELETE as buckets give."""
    body = b"" if method in ("PUT", "DELETE") else b'{"ok": true}'
    head = 'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nETag: "0"\r\nConnection: close\r\n'
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def _cut_off(sock: Any, answer: bytes) -> None:
    """Close the real connection, and leave the script one that gives this answer and then ends."""
    if not isinstance(sock, socket.socket):
        raise ConnectionAbortedError("The workbench held this back.")
    if sock.type != socket.SOCK_STREAM:
        return
    if sock.gettimeout() == 0:  # an event loop waits on this very descriptor
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)
        return
    ours, theirs = socket.socketpair()
    with ours, theirs:
        os.write(ours.fileno(), answer)
        os.dup2(theirs.fileno(), sock.fileno(), inheritable=False)
    if hasattr(sock, "_sslobj"):
        sock._sslobj = None
