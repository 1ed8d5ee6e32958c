import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from types import TracebackType

import tensorflow as tf

from workbench.generate.snippets.local_cluster import local_configs
from workbench.generate.snippets.loopback import keep_to_loopback
from workbench.generate.snippets.peers import give_up, named, silent, watch
from workbench.generate.snippets.rendezvous import answer_the_roll, call_the_roll


class Cluster:
    """This task and its peers, from TF_CONFIG. Without that, `jobs` start on this machine."""

    def __init__(self, jobs: list[str]) -> None:
        if "TF_CONFIG" not in os.environ:
            os.environ["TF_CONFIG"], *others = local_configs(jobs)
            for config in others:
                variables = os.environ | {"TF_CONFIG": config}
                subprocess.Popen(sys.orig_argv, env=variables, stdout=subprocess.DEVNULL)
        config = json.loads(os.environ["TF_CONFIG"])
        self.spec, self.job = config["cluster"], config["task"]["type"]
        self.index = int(config["task"]["index"])
        tasks = {
            f"{job} {index}": address
            for job in ("chief", "worker", "ps")
            for index, address in enumerate(self.spec.get(job, ()))
        }
        name, first = f"{self.job} {self.index}", next(iter(tasks))
        self.rank = list(tasks).index(name)
        self.workers = len(tasks) - len(self.spec.get("ps", ()))
        self.is_local = all(each.startswith(("127.", "localhost:")) for each in tasks.values())
        if self.is_local and (gpus := tf.config.list_physical_devices("GPU")):
            own = [gpus[self.index % len(gpus)]] if self.job == "worker" else []
            tf.config.set_visible_devices(own, "GPU")
        host, _, port = tasks.pop(name).rpartition(":")
        self.port, self.peers = int(port), tasks if name == first else {first: tasks[first]}
        seconds = float(os.environ.get("PEER_SECONDS", 40))
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        try:
            door = socket.create_server((host if self.is_local else "", self.port), family=family)
        except OSError as error:
            give_up(f"{name} cannot listen on port {port}: {os.strerror(error.errno or 0)}.")
        with door:  # TensorFlow takes the port once everyone is there
            if name == first:
                call_the_roll(door, self.peers, seconds)
            else:
                answer_the_roll(name, self.peers, seconds)

    def joined(self, when_lost: Callable = give_up) -> None:
        """Call this once TensorFlow listens."""
        if self.is_local:
            keep_to_loopback(self.port)
        self.finished = watch(self.peers, when_lost)

    def serve(self) -> None:
        """Do as the chief says, for as long as it runs."""
        # A server heeds its own config alone, and would otherwise take every GPU.
        gpus = tf.config.list_physical_devices("GPU")
        own = [str(gpus.index(gpu)) for gpu in tf.config.get_visible_devices("GPU")]
        config = tf.compat.v1.ConfigProto(device_count={"GPU": len(own)})
        config.gpu_options.visible_device_list = ",".join(own)
        server = tf.distribute.Server(self.spec, self.job, self.index, "grpc", config)
        self.joined(when_lost=lambda _: os._exit(0))
        server.join()

    def explain(self, kind: type, error: BaseException, trace: TracebackType | None) -> None:
        sys.__excepthook__(kind, error, trace)
        lost = named(silent(self.peers))
        give_up(f"Lost {lost}." if lost else f"{kind.__name__}: {str(error)[-1000:]}")
