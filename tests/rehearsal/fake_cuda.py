"""A stand-in for CUDA in a worker, at the edge of `tf.config`. Each GPU is really a CPU device.

It keeps the habits that matter. The first listing of devices reads CUDA_VISIBLE_DEVICES for good.
The runtime opens every visible GPU, and takes all its memory unless growth is on. Autotuning
inflates the first peak. A cluster lists its other tasks' GPUs too. What each process holds is a
file in the machine's folder, where the stand-in for NVML reads it.
"""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

import psutil

SCRATCH_BYTES, IDLE_BYTES = 8_000_000_000, 1280
NO_ROOM = (
    "Failed copying input tensor from /job:localhost/replica:0/task:0/device:CPU:0 to "
    "/job:localhost/replica:0/task:0/device:GPU:0 in order to run _EagerConst: "
    "Dst tensor is not initialized."
)
TAKEN = "cudaSetDevice() on GPU:0 failed. Status: CUDA-capable device(s) is/are busy or unavailable"


def holders(folder, uuid):
    """The bytes that each living process holds on this GPU."""
    found = {}
    for file in Path(folder).glob(f"holds-{uuid}-*"):
        pid, size = map(int, file.name.split("-")[-2:])
        if psutil.pid_exists(pid):
            found[pid] = size
    return found


class Cuda:
    def __init__(self, folder):
        import tensorflow as tf

        self.tf, self.folder = tf, Path(folder)
        machine = json.loads((self.folder / "machine.json").read_text())
        self.cards, self.job_bytes = machine["cards"], machine["job_bytes"]
        self.listed = self.visible = None
        self.growth, self.opened, self.scratch = False, False, SCRATCH_BYTES

    def record(self, event, **facts):
        entry = {"event": event, "pid": os.getpid(), "time": time.monotonic(), **facts}
        with open(self.folder / "events.jsonl", "a") as log:
            log.write(json.dumps(entry) + "\n")

    def gpus(self):
        if self.listed is None:
            chosen, cards = os.environ.get("CUDA_VISIBLE_DEVICES"), self.cards
            if chosen is not None:
                named = {name: c for i, c in enumerate(cards) for name in (str(i), c["uuid"])}
                cards = [named[entry] for entry in chosen.split(",") if entry in named]
            device = self.tf.config.PhysicalDevice
            self.listed = {
                device(f"/physical_device:GPU:{i}", "GPU"): c for i, c in enumerate(cards)
            }
            self.visible = list(self.listed)
            environment = dict(os.environ)
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a real GPU stays out of it
            self.cpus = self.list_real_physical("CPU")
            del os.environ["CUDA_VISIBLE_DEVICES"]
            os.environ.update(environment)
        return list(self.listed)

    def hold(self, gpus, growth):
        growth = growth or os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true"
        for card in (self.listed[gpu] for gpu in gpus):
            others = holders(self.folder, card["uuid"])
            free = card["bytes"] - sum(others.values())
            if card["exclusive"] and others:
                raise self.tf.errors.InternalError(None, None, TAKEN)
            if free < self.job_bytes:
                raise self.tf.errors.InternalError(None, None, NO_ROOM)
            size = self.job_bytes if growth else free
            (self.folder / f"holds-{card['uuid']}-{os.getpid()}-{size}").touch()
            self.record("open", uuid=card["uuid"], bytes=size)

    def open(self):
        if not self.opened:
            self.gpus()
            self.hold(self.visible, self.growth)
            self.opened = True
            if len(self.visible) > 1:
                parts = [self.tf.config.LogicalDeviceConfiguration()] * len(self.visible)
                self.tf.config.set_logical_device_configuration(self.cpus[0], parts)

    def list_physical_devices(self, device_type=None):
        devices = self.gpus()
        return [each for each in self.cpus + devices if device_type in (None, each.device_type)]

    def get_visible_devices(self, device_type=None):
        listed = self.list_physical_devices(device_type)
        return [each for each in listed if each in self.cpus + self.visible]

    def set_visible_devices(self, devices, device_type=None):
        self.gpus()
        if self.opened:
            raise RuntimeError("Visible devices cannot be modified after being initialized")
        self.visible = list(devices)

    def list_logical_devices(self, device_type=None):
        cpus = self.list_real_logical("CPU")
        task = cpus[0].name.rpartition("/device:")[0]
        own = [each for each in cpus if each.name.startswith(f"{task}/device:")]
        remote = [each for each in cpus if each not in own and "worker" in each.name]
        gpus = [each._replace(device_type="GPU") for each in own[: len(self.visible)] + remote]
        return [each for each in cpus + gpus if device_type in (None, each.device_type)]

    def get_device_details(self, gpu):
        return {"device_name": self.listed[gpu]["name"]}

    def set_memory_growth(self, gpu, enable):
        self.growth = enable

    def get_memory_info(self, device):
        if (index := int(device.rpartition(":")[2])) >= len(self.visible):
            raise ValueError(f"No matching devices found for '{device}'")
        return {"peak": IDLE_BYTES if index else self.job_bytes + self.scratch}

    def reset_memory_stats(self, device):
        self.get_memory_info(device)
        self.scratch = 0
        self.record("stepped")

    def install(self):
        from tensorflow.python.eager import context

        tf, config = self.tf, self.tf.config
        self.list_real_physical = config.list_physical_devices
        self.list_real_logical = config.list_logical_devices
        for name in ("list_physical", "list_logical", "get_visible", "set_visible"):
            setattr(config, f"{name}_devices", getattr(self, f"{name}_devices"))
        for name in ("get_device_details", "set_memory_growth", "get_memory_info"):
            setattr(config.experimental, name, getattr(self, name))
        config.experimental.reset_memory_stats = self.reset_memory_stats
        initialize, server = context.Context.ensure_initialized, tf.distribute.Server
        stage = tf.data.experimental.prefetch_to_device

        def ensure_initialized(runtime):
            self.open()
            initialize(runtime)

        def serve(spec, job, index, protocol, config=None):
            gpus = self.gpus()
            if config is not None:
                places = config.gpu_options.visible_device_list
                gpus = [gpus[int(place)] for place in places.split(",")] if places else gpus
                gpus = gpus[: config.device_count.get("GPU", len(gpus))]
            self.hold(gpus, growth=False)
            return server(spec, job, index, protocol)

        def prefetch_to_device(device):
            self.record("staged")
            return stage("/cpu:0")

        context.Context.ensure_initialized = ensure_initialized
        tf.distribute.Server, tf.data.experimental.prefetch_to_device = serve, prefetch_to_device


def record_coverage(folder):
    """Saved at each new kind of answer, since a worker is killed without warning."""
    import coverage

    import workbench
    from workbench.runtime.kernel import Kernel

    include = [f"{Path(workbench.__file__).parent}/*"]
    measured = coverage.Coverage(f"{folder}/lines", data_suffix=True, include=include)
    reply, seen = Kernel.reply, set()

    def saving(kernel, value):
        if type(kernel.request) not in seen:
            seen.add(type(kernel.request))
            measured.save()
        reply(kernel, value)

    Kernel.reply = saving
    measured.start()


def write_through_the_guard(*folders):
    """A card is shared by all workers, as no file of theirs is."""
    from workbench.runtime import guard

    install = guard.install
    guard.install = lambda scratch, settings, *more: install(
        scratch, replace(settings, writable=(*settings.writable, *folders)), *more
    )


if __name__ == "in a worker":
    write_through_the_guard(globals()["MACHINE"], globals()["COVERAGE"])
    Cuda(globals()["MACHINE"]).install()
    record_coverage(globals()["COVERAGE"])
