"""Times two variants in turns, with the engine that times training."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from workbench.knobs.inference import variant_name
from workbench.knobs.knob import Config
from workbench.measure.paired import LONGEST_SECONDS, PairedComparison, lasting
from workbench.measure.plan import Plan
from workbench.measure.results import Comparison
from workbench.measure.rig import Rig
from workbench.measure.side import Side
from workbench.script.script import Script
from workbench.studies.inference.shelf import Shelf
from workbench.workers.protocol import Block, Failure, Started, Warmup
from workbench.workers.worker import OnWait, Worker


class ServingSide(Side):
    """Its steps are predictions."""

    def __init__(
        self,
        shelf: Shelf,
        batch_size: int,
        plan: Plan,
        on_wait: OnWait,
        blocks: Sequence[Block] = (),
    ) -> None:
        super().__init__(plan, on_wait, blocks)
        self._batch_size = batch_size
        in_keras = shelf.files[variant_name(plan.config)].suffix == ".keras"
        self._custom = shelf.plan.script if in_keras and shelf.original.has_custom_layers else None

    def begin(self, worker: Worker) -> None:
        self.worker, worker.script_key = worker, self.plan.script.key
        source, threads = Path(self.plan.script.stamp), self.plan.config["threads"]
        worker.send("load_variant", source=source, custom=self._custom, threads=threads)

    def await_start(self) -> None:
        self._blamed(lambda: self.worker.result(self._on_wait))
        self.worker.suspend()
        self.started = Started(Warmup(), False, {}, [])

    def settle(self) -> None:
        block = self.block(0.1)
        self.step_seconds = block.seconds / block.steps

    def block(self, seconds: float) -> Block:
        return self.call("predict_for", batch_size=self._batch_size, seconds=seconds)


def serving_plan(shelf: Shelf, options: Config) -> Plan:
    file = shelf.files[variant_name(options)]
    source = file.with_name(f"{file.stem}-{options['runtime']}-{options['threads']}.py")
    source.write_text(code := shelf.code(options, file.name))
    return Plan(options, Script("", "", "", code, "", stamp=str(source)))


def outputs_of(shelf: Shelf, plan: Plan, batch_size: int, rig: Rig) -> tuple[np.ndarray, list[str]]:
    """For every example, with the providers that ONNX Runtime really used."""
    with rig.turn(timing=False):
        side = ServingSide(shelf, batch_size, plan, rig.on_wait)
        side.begin(*rig.take([plan.script]))
        side.await_start()
        return side.call("predict_all", batch_size=batch_size)


def in_turns(
    shelf: Shelf, original: Plan, variant: Plan, batch_size: int, seconds: float, rig: Rig
) -> Comparison:
    side = functools.partial(ServingSide, shelf, batch_size)
    paired = PairedComparison(rig, original, variant, enough=lasting(seconds), side=side)
    result = paired.measure(max(seconds, LONGEST_SECONDS))
    if result.error:
        raise Failure(result.error)
    return result
