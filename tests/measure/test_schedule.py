"""The paired schedule on made-up timings and a made-up clock, without TensorFlow."""

import os
import random
import re
from types import SimpleNamespace

import pytest

from workbench.diagnostics.hardware import find_hardware
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import BUILT_IN
from workbench.measure import paired
from workbench.measure.context import RunContext
from workbench.outline.script import Script
from workbench.runtime import requests
from workbench.runtime.protocol import Block, Failure, PeakMemory, Started, Stopped, Warmup
from workbench.workers.guard_link import GuardLink

CONFIG = {knob.name: knob.default for knob in BUILT_IN}


class Machine:
    """Stands in for the pool. `step(side, now)` gives a step's seconds, or raises."""

    def __init__(self, step, noise=0.02, seed=0, fits=2):
        self.step, self.noise, self.fits, self.dice = step, noise, fits, random.Random(seed)
        self.now, self.order, self.workers = 0.0, "", []
        self.guard, self.counting_steps = GuardLink(), ""
        self.context = RunContext(self, find_hardware(), time_limit=300)

    def take(self, scripts, on_wait):
        self.workers = [Worker(self, script.data) for script in scripts]
        return self.workers

    def enforce_memory_limit(self):
        if len(self.workers) > self.fits:
            raise Failure("It is too large.", "memory")

    def release_all(self):
        self.workers = []

    def note_sizes(self):
        pass


class Worker:
    pid, pids, ended, busy, script_key = os.getpid(), (os.getpid(),), False, False, None

    def __init__(self, machine, side):
        self._machine, self._side = machine, side

    def send(self, request, then_suspend=False):
        self._request = request

    def result(self, *_):
        return self.call(self._request, None)

    def call(self, request, on_wait):
        return {
            requests.Start: Started(
                Warmup(), False, {}, [], counts_steps=self._side in self._machine.counting_steps
            ),
            requests.TimePipeline: Block(80, 10, 0.05, 0.05, 0.0, None),
            requests.ReadPeakMemory: PeakMemory(1, None),
        }[type(request)]

    def block(self, seconds, on_wait):
        machine = self._machine
        step = machine.step(self._side, machine.now) * machine.dice.lognormvariate(0, machine.noise)
        steps = max(1, round(seconds / step))
        machine.now += steps * step
        machine.order += self._side
        return Block(8 * steps, steps, steps * step, steps * step, 0.0, loss=1.0)

    def suspend(self):
        pass


@pytest.fixture
def compare(monkeypatch):
    def run(machine, seconds=None, **options):
        monkeypatch.setattr(paired, "time", SimpleNamespace(monotonic=lambda: machine.now))
        plans = [Plan(CONFIG, Script("", "", side, "", "")) for side in "AB"]
        return paired.PairedComparison(machine.context, *plans, **options).measure(seconds)

    return run


def faster_by(speedup, seconds=0.01):
    return lambda side, now: seconds / speedup if side == "B" else seconds


@pytest.mark.parametrize(("speedup", "verdict"), [(1.5, "faster"), (0.5, "slower"), (1, "same")])
def test_a_clear_answer_ends_the_measurement_early(compare, speedup, verdict):
    result = compare(Machine(faster_by(speedup)))
    assert result.verdict == verdict and result.low < speedup < result.high
    assert result.seconds < paired.USUAL_SECONDS / 3


def test_steps_are_never_compared_with_examples(compare):
    machine = Machine(faster_by(1))
    machine.counting_steps = "A"
    result = compare(machine)
    assert result.verdict == "failed" and "in only one of the two versions" in result.sentence


def test_the_sides_take_turns_at_going_first(compare):
    result = compare(machine := Machine(faster_by(1)), 3, enough=lambda _: False)
    timed = machine.order[-2 * result.pairs :]
    assert result.pairs > 10 and timed == ("BAAB" * result.pairs)[: len(timed)]


def test_a_machine_that_slows_down_favours_neither_side(compare):
    def step(side, now):
        return 0.01 * (1 + now / 3)

    results = [compare(Machine(step, seed=seed)) for seed in range(10)]
    assert {result.verdict for result in results} == {"same"}


def test_noise_alone_is_seldom_taken_for_a_difference(compare):
    results = [compare(Machine(faster_by(1), noise=0.2, seed=seed), 4) for seed in range(40)]
    assert sum(result.verdict in ("faster", "slower") for result in results) <= 2


def test_the_ceiling_holds_and_more_time_adds_to_the_same_pairs(compare):
    machine = Machine(faster_by(1.05), noise=0.3)
    first = compare(machine, 2)
    assert first.verdict == "unresolved" and 1.5 < first.seconds <= 2 and first.remark
    longer = compare(machine, 6, earlier=first)
    assert longer._blocks[0][: first.pairs] == first._blocks[0] and longer.pairs > first.pairs
    assert longer.high / longer.low < first.high / first.low and longer.seconds <= 8


def test_slow_steps_get_more_time(compare):
    result = compare(Machine(faster_by(1, seconds=2), noise=0.3))
    assert paired.USUAL_SECONDS < result.seconds <= paired.LONGEST_SECONDS


def test_a_stop_in_the_middle_of_a_pair_keeps_the_whole_ones(compare):
    def step(side, now):
        if len(machine.order) == 2 + 7:  # after one block each to settle
            raise Stopped
        return 0.01

    result = compare(machine := Machine(step), enough=lambda _: False)
    assert result.pairs == 3 and [*map(len, result._blocks)] == [3, 3] and result.speedup


@pytest.mark.parametrize("failing", "AB")
def test_a_failure_is_laid_on_its_side_with_its_kind(compare, failing):
    def step(side, now):
        if side == failing and now > 0.3:
            raise Failure("It hung.", "timeout")
        return 0.01

    result = compare(Machine(step))
    kinds = {"A": result.before.error_kind, "B": result.after.error_kind}
    assert (result.verdict, result.error_kind) == ("failed", "timeout")
    assert kinds == {"A": None, "B": None, failing: "timeout"}
    assert ("fails without this change" in result.error) == (failing == "A")


def test_a_job_that_loads_slowly_and_fits_once_gets_a_verdict_in_the_time_stated(compare):
    class SlowToLoad(Machine):
        def take(self, scripts, on_wait):
            self.now += 40
            return super().take(scripts, on_wait)

    machine, said = SlowToLoad(faster_by(1.3), fits=1), []
    machine.context.monitor.listener = lambda progress: said.append((progress, machine.now))
    result = compare(machine)
    ((note, when),) = [(each.message, now) for each, now in said if each.phase == "note"]
    least, most = map(int, re.findall(r"(\d+) s", note))
    assert result.verdict == "faster" and least - 5 <= result.seconds <= most
    assert when < machine.now / 3


def test_jobs_that_do_not_fit_together_take_turns_by_restarting(compare):
    result = compare(Machine(faster_by(2), fits=1))
    assert result.verdict == "faster" and paired.BY_RESTART in result.notes
    assert compare(Machine(faster_by(2), fits=0)).error_kind == "memory"
