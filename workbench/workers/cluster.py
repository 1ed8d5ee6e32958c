"""Runs a distributed script with one worker for each task, and drives them as one."""

import time
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing import connection
from typing import Any

from workbench.common.interrupts import uninterrupted
from workbench.generate.snippets.local_cluster import local_configs
from workbench.outline.requests import Request
from workbench.outline.script import Script
from workbench.runtime import requests
from workbench.runtime.protocol import Block, Failure, Message
from workbench.workers.guard_link import GuardLink
from workbench.workers.launcher import POLL_SECONDS, Launcher
from workbench.workers.worker import OnWait, Worker

LAST_WORDS_SECONDS = 0.3
TRAINING = (requests.TimeBlock, requests.TimeStarvedBlock, requests.RaceOn)


class ClusterWorker(Worker):
    """The first task's worker, which passes each request and signal on to the others.

    None suspends itself: a peer may still be reading its last gradients.
    """

    def __init__(self, launcher: Launcher, guard: GuardLink, script: Script) -> None:
        jobs, self._others = script.tasks, list[Worker]()
        self._in_step = jobs[0] == "worker"  # or else the others only serve the first
        self._names = [f"{job} {jobs[:place].count(job)}" for place, job in enumerate(jobs)]
        self._step_seconds, self._served = 1.0, 0.0
        self._pause = self._trains = False
        first, *configs = local_configs(list(jobs))
        cores = script.cores or ((),) * len(jobs)
        super().__init__(launcher, guard, script.worker_key, cores[0], first)
        try:
            for config, own in zip(configs, cores[1:], strict=True):
                self._others.append(worker := Worker(launcher, guard, self.key, own, config))
                if not self._in_step:
                    worker.send(requests.Serve(script))
        except Failure:
            self.end()
            raise

    @property
    def pids(self) -> list[int]:
        return [self.pid, *(worker.pid for worker in self._others)]

    @property
    def busy(self) -> bool:
        return any(worker._unanswered for worker in self._answering)

    @property
    def usable(self) -> bool:
        return super().usable and all(worker.usable for worker in self._others)

    def send(self, request: Request[Any], then_suspend: bool = False) -> None:
        if isinstance(request, requests.RaceOn):
            request = replace(request, examples=request.examples / len(self._answering))
        # By the clock, one could stop a step before the others, and leave them waiting.
        pace = self._step_seconds if self._in_step and self._others else None
        for worker in self._answering:
            worker._post(Message(request, step_seconds=pace))
        self._pause = then_suspend
        self._trains = isinstance(request, TRAINING)

    def result(self, on_wait: OnWait, poll_seconds: float = POLL_SECONDS) -> Any:
        self.resume()
        began, values = time.monotonic(), {}
        workers: dict[Any, Worker] = {each._channel: each for each in (self, *self._others)}
        while self.busy:
            ready = connection.wait(workers, poll_seconds)
            for worker in [workers[channel] for channel in ready]:
                values[worker] = self._answer_of(worker)
            if not ready:
                on_wait(time.monotonic() - began)
        if self._pause:
            self.suspend()
        return self._merged([values.get(worker) for worker in self._answering])

    @uninterrupted()
    def suspend(self) -> None:
        for worker in (self, *self._others):
            Worker.suspend(worker)

    def resume(self) -> None:
        for worker in (self, *self._others):
            Worker.resume(worker)

    def memory(self) -> int:
        return super().memory() + sum(worker.memory() for worker in self._others)

    @uninterrupted()
    def end(self) -> int | None:
        status = super().end()
        for worker in self._others:
            worker.end()
        return status

    @property
    def _answering(self) -> Sequence[Worker]:
        return (self, *self._others) if self._in_step else (self,)

    def _answer_of(self, worker: Worker) -> Any:
        everyone = (self, *self._others)
        try:
            reply = worker._channel.recv()
            if reply.error:  # it may only have noticed that another has gone
                time.sleep(LAST_WORDS_SECONDS)
        except (EOFError, OSError):
            reply = None
        try:
            if reply and not reply.error:
                return worker._take(reply)
            if killed := [each for each in everyone if each.was_killed]:
                worker, reply = killed[0], None
            if reply is None:
                raise worker._death()
            return worker._take(reply)
        except Exception as error:
            self.end()
            if not isinstance(error, Failure):
                raise
            name = self._names[everyone.index(worker)]
            raise Failure(f"Task '{name}' of the cluster failed. {error}", error.kind) from None

    def _merged(self, values: list[Any]) -> Any:
        first = values[0]
        if isinstance(first, list):
            return [self._merged(list(each)) for each in zip(*values, strict=False)]
        if not isinstance(first, Block):
            return first
        if self._trains:
            self._step_seconds = first.seconds / first.steps
        return replace(
            first,
            examples=sum(block.examples for block in values),
            cpu_seconds=sum(block.cpu_seconds for block in values) + self._served_seconds(),
            ended=max(block.ended for block in values),
            disk_bytes=sum(block.disk_bytes for block in values),
            gradient_waits=tuple(wait for block in values for wait in block.gradient_waits),
        )

    def _served_seconds(self) -> float:
        """Return the servers' CPU time since the last call."""
        servers = () if self._in_step else self._others
        earlier = self._served
        self._served = sum(sum(worker._process.cpu_times()[:2]) for worker in servers)
        return self._served - earlier
