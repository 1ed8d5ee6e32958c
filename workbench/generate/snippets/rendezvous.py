import contextlib
import socket
import time

from workbench.generate.snippets.peers import endpoint, give_up, unreachable, wait_for


def call_the_roll(door: socket.socket, peers: dict[str, str], seconds: float) -> None:
    """Wait until each peer has given its name, and then let them all go on."""
    deadline, present = time.monotonic() + seconds, {}
    door.settimeout(0.2)
    while absent := {name: address for name, address in peers.items() if name not in present}:
        if time.monotonic() > deadline:
            give_up(unreachable(absent))
        with contextlib.suppress(OSError):
            caller = door.accept()[0]
            caller.settimeout(2)
            present[caller.recv(100).decode(errors="replace")] = caller
    wait_for(peers, 1)  # a firewall may let calls out and not in
    for name in peers:
        with present[name] as caller:
            caller.sendall(b"go")


def answer_the_roll(name: str, first: dict[str, str], seconds: float) -> None:
    wait_for(first, seconds)
    with contextlib.suppress(OSError), socket.create_connection(endpoint(*first.values())) as line:
        line.settimeout(seconds + 5)
        line.sendall(name.encode())
        if line.recv(2) == b"go":
            return
    give_up(unreachable(first))
