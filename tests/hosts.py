"""Two hosts on one machine: network namespaces joined by a veth pair."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import uuid

ADDRESSES = ("10.77.0.1", "10.77.0.2")


class Hosts:
    def __init__(self, names):
        self.names, self.processes = names, []

    def start(self, script, *arguments, count=2):
        """The script on the first `count` hosts, each pinned to a core of its own."""
        cores = sorted(os.sched_getaffinity(0))
        cluster = {"worker": [f"{address}:2222" for address in ADDRESSES[:count]]}
        started = []
        for index, name in enumerate(self.names[:count]):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            pinned = ["ip", "netns", "exec", name, "taskset", "-c", str(cores[index % len(cores)])]
            variables = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
            started.append(
                subprocess.Popen(
                    [*pinned, sys.executable, script, *arguments],
                    env=variables | {"TF_CONFIG": config, "TF_CPP_MIN_LOG_LEVEL": "2"},
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
        self.processes += started
        return started

    def bytes_sent(self):
        """By the first host, as its interface counts them."""
        listing = subprocess.check_output(
            ["ip", "-n", self.names[0], "-s", "-j", "link", "show", "wire"]
        )
        return json.loads(listing)[0]["stats64"]["tx"]["bytes"]


def ip(*arguments):
    return subprocess.run(["ip", *arguments], capture_output=True).returncode == 0


@contextlib.contextmanager
def two_hosts():
    """Yields None without iproute2, or without the rights."""
    hosts = Hosts([f"workbench-{uuid.uuid4().hex[:8]}" for _ in ADDRESSES])
    first, second = hosts.names
    if not (shutil.which("ip") and ip("netns", "add", first)):
        yield None
        return
    try:
        assert ip("netns", "add", second)
        assert ip(
            "-n", first, "link", "add", "wire", "type", "veth", "peer", "wire", "netns", second
        )
        for name, address in zip(hosts.names, ADDRESSES, strict=True):
            assert ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
            assert ip("-n", name, "link", "set", "wire", "up")
            assert ip("-n", name, "link", "set", "lo", "up")
        yield hosts
    finally:
        for process in hosts.processes:
            process.kill()
            process.wait()
        for name in hosts.names:
            ip("netns", "delete", name)
