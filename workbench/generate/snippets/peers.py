import json
import os
import socket
import threading
import time
from collections.abc import Callable
from typing import NoReturn


def endpoint(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def silent(peers: dict[str, str]) -> dict[str, str]:
    """Those of these names and addresses that take no connection."""
    found = {}
    for name, address in peers.items():
        try:
            socket.create_connection(endpoint(address), timeout=2).close()
        except OSError:
            found[name] = address
    return found


def named(peers: dict[str, str]) -> str:
    return " and ".join(f"{name} at {address}" for name, address in peers.items())


def unreachable(peers: dict[str, str]) -> str:
    return f"Cannot reach {named(peers)}. Check that it runs, its own output, and any firewall."


def give_up(cause: str) -> NoReturn:
    print(json.dumps({"error": cause}), flush=True)
    os._exit(1)  # TensorFlow would wait for its peers without end


def wait_for(peers: dict[str, str], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while peers := silent(peers):
        if time.monotonic() > deadline:
            give_up(unreachable(peers))
        time.sleep(0.1)


def watch(peers: dict[str, str], when_lost: Callable = give_up) -> threading.Event:
    """Look at the peers each second, until the event that is returned is set."""

    def look() -> None:
        misses = -20  # a peer may still be starting its server
        while not finished.wait(1):
            lost = silent(peers)
            misses = misses + 1 if lost else 0
            if misses == 3:
                when_lost(f"Lost {named(lost)}.")

    finished = threading.Event()
    threading.Thread(target=look, daemon=True).start()
    return finished
