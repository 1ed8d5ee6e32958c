"""A machine with GPUs, made of the stand-ins for NVML in this process and CUDA in its workers."""

import dataclasses
import json
import operator
import os
import runpy

from tests import fake_nvml
from tests.rehearsal import fake_cuda
from workbench.common.interpreter import Interpreter
from workbench.diagnostics import hardware
from workbench.runtime.requests import Configure
from workbench.workers.worker import Worker

GB = 1_000_000_000


class Card(fake_nvml.FakeGpu):
    """NVML's view of what the workers hold."""

    folder = None

    def __getattribute__(self, name):
        if name == "processes":
            return fake_cuda.holders(self.folder, self.uuid)
        if name == "memory_used":
            return sum(self.processes.values())
        return super().__getattribute__(name)


class _Call:
    """Unpickles as the result of the call, which is how the stand-in gets into a worker."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


class Machine:
    def __init__(self, patch, folder, coverage, cards, job_bytes=GB, usable=True):
        self.folder, self.cards = folder, cards
        for card in cards:
            card.folder = folder
        fake_nvml.install(patch, *cards)
        patch.setattr(hardware, "has_cuda_extra", lambda python: True)
        patch.setattr(hardware, "unsupported_by_cudnn", lambda gpu, python: None)
        patch.setenv("WORKBENCH_LOCKS", str(folder / "locks"))
        patch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
        described = [
            {"uuid": c.uuid, "name": c.name, "bytes": c.memory_total, "exclusive": c.compute_mode}
            for c in sorted(cards, key=lambda card: card.capability, reverse=True)
        ]
        machine = {"cards": described if usable else [], "job_bytes": job_bytes}
        (folder / "machine.json").write_text(json.dumps(machine))
        (folder / "events.jsonl").touch()
        constants, post = {"MACHINE": str(folder), "COVERAGE": str(coverage)}, Worker._post

        def with_stand_in(worker, message):
            if isinstance(message.request, Configure):
                install = _Call(runpy.run_path, fake_cuda.__file__, constants, "in a worker")
                request = _Call(operator.getitem, (install, message.request), 1)
                message = dataclasses.replace(message, request=request)
            post(worker, message)

        patch.setattr(Worker, "_post", with_stand_in)
        installed = Interpreter.version_of
        patch.setattr(  # which then finds no CUDA, as often happens
            Interpreter,
            "version_of",
            lambda python, name: installed(python, name.removesuffix("-gpu")),
        )

    def hold(self, card, size):
        """As this process would, once it had built a model."""
        (file := self.folder / f"holds-{card.uuid}-{os.getpid()}-{size}").touch()
        return file

    def events(self, kind):
        lines = (self.folder / "events.jsonl").read_text().splitlines()
        return [entry for entry in map(json.loads, lines) if entry["event"] == kind]

    def locked(self):
        return {file.name for file in (self.folder / "locks").iterdir() if "gate" not in file.name}
