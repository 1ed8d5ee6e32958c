"""Times two variants in turns, with the engine that times training."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from workbench.jobs.plan import Plan
from workbench.knobs.inference import variant_name
from workbench.knobs.knob import Config
from workbench.measure.arm import Arm
from workbench.measure.context import RunContext
from workbench.measure.paired import LONGEST_SECONDS, PairedComparison, lasting
from workbench.measure.results import Comparison
from workbench.outline.script import Script
from workbench.runtime import requests
from workbench.runtime.protocol import Block, Failure, Started, Warmup
from workbench.studies.inference.artifacts import ModelArtifacts
from workbench.workers.worker import OnWait, Worker


class ServingArm(Arm):
    """One side of a comparison, whose steps are predictions."""

    def __init__(
        self,
        artifacts: ModelArtifacts,
        batch_size: int,
        plan: Plan,
        on_wait: OnWait,
        blocks: Sequence[Block] = (),
    ) -> None:
        super().__init__(plan, on_wait, blocks)
        self._batch_size = batch_size
        in_keras = artifacts.files[variant_name(plan.config)].suffix == ".keras"
        self._custom = (
            artifacts.plan.script if in_keras and artifacts.original.has_custom_layers else None
        )

    def begin(self, worker: Worker) -> None:
        self.worker, worker.script_key = worker, self.plan.script.key
        source, threads = Path(self.plan.script.stamp), self.plan.config["threads"]
        worker.send(requests.LoadVariant(source, self._custom, threads))

    def await_start(self) -> None:
        self._blamed(lambda: self.worker.result(self._on_wait))
        self.worker.suspend()
        self.started = Started(Warmup(), False, {}, [])

    def settle(self) -> None:
        block = self.block(0.1)
        self.step_seconds = block.seconds / block.steps

    def block(self, seconds: float, whole: bool = False) -> Block:
        return self.call(requests.TimePredictions(self._batch_size, seconds))


def serving_plan(artifacts: ModelArtifacts, options: Config) -> Plan:
    file = artifacts.files[variant_name(options)]
    source = file.with_name(f"{file.stem}-{options['runtime']}-{options['threads']}.py")
    source.write_text(code := artifacts.code(options, file.name))
    return Plan(options, Script("", "", "", code, "", stamp=str(source)))


def outputs_of(
    artifacts: ModelArtifacts, plan: Plan, batch_size: int, context: RunContext
) -> tuple[np.ndarray, list[str]]:
    """Return a variant's outputs for every example, and the providers that ONNX Runtime used."""
    with context.device_lock(timing=False, scripts=[plan.script]):
        arm = ServingArm(artifacts, batch_size, plan, context.on_wait)
        arm.begin(*context.take([plan.script]))
        arm.await_start()
        return arm.call(requests.PredictAll(batch_size))


def in_turns(
    artifacts: ModelArtifacts,
    original: Plan,
    variant: Plan,
    batch_size: int,
    seconds: float,
    context: RunContext,
) -> Comparison:
    arm = functools.partial(ServingArm, artifacts, batch_size)
    paired = PairedComparison(context, original, variant, enough=lasting(seconds), arm=arm)
    result = paired.measure(max(seconds, LONGEST_SECONDS))
    if result.error:
        raise Failure(result.error, result.error_kind or "error")
    return result
