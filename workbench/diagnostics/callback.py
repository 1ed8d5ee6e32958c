"""A Keras callback that profiles a few steps of the user's own `fit`."""

import contextlib
import dataclasses
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any, ClassVar

import keras
import tensorflow as tf

from workbench.common.machine import usable_cores
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.report import Profile, build_profile
from workbench.diagnostics.sampling import Sampler
from workbench.diagnostics.trace import read_trace
from workbench.diagnostics.traces_folder import new_trace_folder, prune_traces
from workbench.errors import WorkbenchError
from workbench.runtime.tracing import StepTracer, describe_model


class ProfileCallback(keras.callbacks.Callback):
    """Shows where the time of a training step goes, and keeps that as `.profile`.

    It does so once for each `fit`. A failure to profile is a warning, and never stops the training.

    Args:
        steps: How many steps to time, and then how many more to trace.
        warm_up: How many steps to let pass first.
        logdir: Where the trace goes. By default, the workbench's cache.
        show: Whether the profile is displayed once it is ready.
    """

    # Keras calls no hook when `fit` is interrupted, so the next one stops what it left running.
    _last_started: ClassVar["ProfileCallback | None"] = None

    def __init__(
        self,
        steps: int = 5,
        warm_up: int = 3,
        logdir: str | os.PathLike[str] | None = None,
        show: bool = True,
    ) -> None:
        super().__init__()
        for name, value, least in (("steps", steps, 1), ("warm_up", warm_up, 0)):
            if isinstance(value, bool) or not isinstance(value, int) or value < least:
                raise WorkbenchError(f"{name} must be a whole number from {least}, got {value!r}.")
        self.steps, self.warm_up, self.logdir, self.show = steps, warm_up, logdir, show
        self.profile: Profile | None = None
        self._tracer: StepTracer | None = None
        self._sampling = contextlib.ExitStack()

    def on_train_begin(self, logs: Any = None) -> None:
        if interrupted := ProfileCallback._last_started:
            interrupted._abandon()
        ProfileCallback._last_started = self
        self.profile = None
        self._sampler = Sampler(os.getpid())
        self._done, self._finished = 0, False
        self._untraced: list[float] = []

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._finished:
            return
        if self._done == self.warm_up and not self._untraced:
            self._sampling.close()
            self._sampler = self._sampling.enter_context(Sampler(os.getpid()))
        if len(self._untraced) == self.steps and not self._tracer:
            self._start_tracing()
        if self._tracer:
            self._tracer.begin_step(self._done)
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._finished:
            return
        self._done += 1
        if self._tracer:
            self._tracer.end_step()
        elif self._done > self.warm_up:
            self._untraced.append(time.perf_counter() - self._began)
        if self._done == self.warm_up + 2 * self.steps:
            self._finish()

    def on_train_end(self, logs: Any = None) -> None:
        ProfileCallback._last_started = None
        self._sampling.close()
        if self._tracer:
            self._finish()
        elif not self._finished:
            self._give_up(
                f"training ended after {self._done} steps, and tracing starts after "
                f"{self.warm_up + self.steps}. Train longer, or lower warm_up and steps."
            )

    def _abandon(self) -> None:
        self._sampling.close()
        if tracer := self._tracer:
            self._tracer = None
            with contextlib.suppress(WorkbenchError, tf.errors.OpError):  # stopped by hand
                tracer.stop()

    def _start_tracing(self) -> None:
        self._sampling.close()
        try:
            tracer = StepTracer(Path(self.logdir or new_trace_folder(self.model.name)))
            tracer.start()
        except (WorkbenchError, tf.errors.OpError) as error:
            self._give_up(str(error))
        else:
            self._tracer = tracer

    def _finish(self) -> None:
        assert self._tracer
        tracer, self._tracer, self._finished = self._tracer, None, True
        try:
            self.profile = self._build(tracer.stop())
            if not self.logdir:
                prune_traces()
        except (WorkbenchError, tf.errors.OpError) as error:
            self._give_up(str(error))
        if self.show and self.profile:
            _show(self.profile)

    def _build(self, trace_file: Path) -> Profile:
        trace, samples = read_trace(trace_file), self._sampler.samples()
        seconds = sum(self._untraced) / len(self._untraced)
        evidence = Evidence(
            step_seconds=seconds,
            cpu_utilization=samples.cpu_utilization,
            cores=usable_cores(),
            has_gpu=bool(tf.config.get_visible_devices("GPU")),
        )
        if trace.batch_size:
            examples = trace.batch_size * self.model.steps_per_execution
            evidence = dataclasses.replace(evidence, examples_per_second=examples / seconds)
        model = describe_model(self.model)
        return build_profile(
            trace, model=model, samples=samples, evidence=evidence, expect_gpu=evidence.has_gpu
        )

    def _give_up(self, reason: str) -> None:
        self._finished = True
        warnings.warn(f"ProfileCallback has no profile: {reason}", stacklevel=2)


def _show(profile: Profile) -> None:
    ipython = sys.modules.get("IPython")
    if ipython and getattr(ipython.get_ipython(), "kernel", None):
        from IPython.display import display

        display(profile)
    else:
        print(f"\n{profile}")  # on its own line, after Keras's progress bar
