import contextlib
import json
import socket


def local_configs(jobs: list[str]) -> list[str]:
    """A TF_CONFIG for each task of a cluster on this machine."""
    cluster: dict[str, list[str]] = {job: [] for job in jobs}
    tasks = []
    with contextlib.ExitStack() as held:
        for job in jobs:
            free = held.enter_context(socket.create_server(("127.0.0.1", 0)))
            tasks.append({"type": job, "index": len(cluster[job])})
            cluster[job].append(f"127.0.0.1:{free.getsockname()[1]}")
    return [json.dumps({"cluster": cluster, "task": task}) for task in tasks]
