"""Without TensorFlow: the arithmetic of epochs, and the hooks on loops."""

import builtins
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.measure.accounting import account_for, with_stalls
from workbench.runtime.loop.instrumenting import HOOK, compile_with_hooks
from workbench.runtime.loop.projection import Pass, parts_of
from workbench.runtime.protocol import Block, EpochParts, FirstEpoch

seconds = st.floats(0.001, 10)


@given(seconds, seconds, st.floats(0, 1), st.integers(3, 50), st.integers(0, 500), seconds)
def test_a_cut_epoch_projects_to_the_whole_one(stall, step, waits, ran, more, callback):
    def epoch(calls):
        train = Pass(ran + more, cut=calls < ran + more)
        for number in range(calls):
            train.add(step + (stall if number == 0 else 0), waits * step)
        return parts_of(train, Pass(None), 0.0, {("Log", "train"): calls * callback})

    cut, whole = epoch(ran), epoch(ran + more)
    assert cut == pytest.approx(whole, abs=1e-6)
    assert cut["start of each epoch"] == pytest.approx(stall)
    assert sum(cut.values()) == pytest.approx(stall + (ran + more) * (step + callback))


def block(stalls, rebuilds=True):
    parts = {"start of each epoch": 0.5, "training steps": 2.0}
    return Block(100, 10, 2.5, 2.5, 0, None, epoch=EpochParts(parts, True, stalls, rebuilds))


def test_stalls_at_an_iterators_end_never_part_identical_jobs():
    unlucky, lucky, continuous = with_stalls(
        [block((True, True))], [block((False, False))], [block((False, True), rebuilds=False)]
    )
    assert unlucky[0].seconds == lucky[0].seconds == pytest.approx(2.5 + 0.5 * 0.4427 * 2, 1e-3)
    assert continuous[0].seconds == 2.5


def test_one_off_costs_are_kept_apart_from_epochs():
    first = FirstEpoch(set_up=7, seconds=12.5, excess=4.5, fills_cache=True, epochs=10, steps=10)
    account = account_for(first, [block(())])
    assert account.breakdown == {
        "set-up": 7,
        "compiling": 4,
        "filling the cache": 6,
        "start of each epoch": 5,
        "training steps": 20,
    }
    assert account.epoch_seconds == 2.5


def test_an_epoch_of_few_calls_shows_its_compiling_against_later_epochs():
    first = FirstEpoch(7, 9, excess=0, fills_cache=False, epochs=1, steps=32, whole=True)
    assert account_for(first, [block(())]).breakdown["compiling"] == pytest.approx(9 - 2.5, rel=0.1)


class PassiveHooks:
    def passes(self, place):
        return [None]

    def items(self, place, iterable, sized, may_break):
        return iterable

    def elements(self, place, iterable, sized):
        return iterable

    def turns(self, place):
        return itertools.repeat(None)

    def holds(self, place, condition):
        return condition


COMPREHENSIONS = [
    "log([next(ticks) for _ in enumerate(range(next(ticks) % 3)) for _ in range(2)])",
    "log({(last := next(ticks)): {abs(b) for b in [a]} for a, _ in zip([1, 2], ticks)})",
]


def statements(depth, in_loop):
    simple = ["log(next(ticks))", "if next(ticks) % 3 == 0: log('third')", *COMPREHENSIONS]
    if in_loop:
        simple += ["if next(ticks) % 4 == 0: break", "if next(ticks) % 2: continue"]
    one = st.sampled_from(simple).map(lambda line: [line])
    if depth:
        zipped = "for _ in enumerate(zip(range(next(ticks) % 4), *[range(2)])):"
        heads = st.sampled_from(["for _ in range(3):", "while next(ticks) % 5:", zipped])
        orelse = st.none() | statements(depth - 1, in_loop)
        one |= st.builds(loop_of, heads, statements(depth - 1, True), orelse)
    return st.lists(one, min_size=1, max_size=3).map(lambda parts: [*itertools.chain(*parts)])


def loop_of(head, body, orelse):
    lines = [head, "    if next(ticks) > 400: break", *(f"    {line}" for line in body)]
    return [*lines, "else:", *(f"    {line}" for line in orelse)] if orelse else lines


@given(statements(3, False))
def test_hooks_on_loops_change_no_control_flow(lines):
    def trace_of(code):
        logged, hooks = [], {**vars(builtins), HOOK: PassiveHooks()}
        exec(code, {"log": logged.append, "ticks": itertools.count(1), "__builtins__": hooks})
        return logged

    text = "\n".join(lines)
    assert trace_of(compile_with_hooks(text, "train.py")) == trace_of(text)
