import json
import os
import socket
import threading
import time
from collections.abc import Callable


def silent(peers: dict[str, str]) -> list[str]:
    """Those of these names whose host:port takes no connection."""
    found = []
    for name, address in peers.items():
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
        except OSError:
            found.append(f"{name} at {address}")
    return found


def give_up(cause: str) -> None:
    print(json.dumps({"error": cause}), flush=True)
    os._exit(1)  # TensorFlow would wait for its peers without end


def wait_for(peers: dict[str, str], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for name, address in peers.items():
        while silent({name: address}):
            if time.monotonic() > deadline:
                give_up(f"Cannot reach {name} at {address}. Check that it runs, and any firewall.")
            time.sleep(0.1)


def watch(peers: dict[str, str], when_lost: Callable[[str], None] = give_up) -> threading.Event:
    """Look at the peers each second, until the event that is returned is set."""

    def look() -> None:
        misses = 0
        while not finished.wait(1):
            lost = silent(peers)
            misses = misses + 1 if lost else 0
            if misses == 3:
                when_lost(f"Lost {' and '.join(lost)}.")

    finished = threading.Event()
    threading.Thread(target=look, daemon=True).start()
    return finished
