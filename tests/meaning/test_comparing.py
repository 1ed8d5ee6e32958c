"""The judge's comparisons, on recordings that are made up. No TensorFlow is needed."""

import random
from array import array
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.equivalence import examples, judge
from workbench.equivalence.effects import pattern_of
from workbench.equivalence.findings import Kind, verdict_of
from workbench.equivalence.remainder import bears_on_rest
from workbench.equivalence.trajectories import in_trajectories, keeps_its_rows
from workbench.outline.code import Site
from workbench.outline.recording import (
    Figure,
    LoopRecord,
    Moment,
    Pipeline,
    Reading,
    Recording,
    SavedFile,
    Trajectory,
)

SITE = Site("train.py", 1)
SEEDS = st.integers(0, 2**32)
STEP = {Moment(0, 1, "step 1"): {"loss": Figure("log", "loss", (1.0,))}}


def buffered(count, size, rng):
    """Return the order that tf.data's shuffle gives with a buffer of this size."""
    held, order = [], []
    for each in range(count):
        held.append(each)
        if len(held) == size:
            order.append(held.pop(rng.randrange(size)))
    return order + rng.sample(held, len(held))


def run(seed, count=320, buffer=320, fresh=0.0, frozen=False, read=None, mispaired=0.0, stages=()):
    """Return a recording of three epochs, of which a share is augmented."""
    rng, readings = random.Random(seed), []
    once = [rng.random() < fresh and rng.getrandbits(30) for _ in range(count)]
    for epoch in range(1, 4):
        order = buffered(count, buffer, rng)[:read]
        draws = [once[n] if frozen else rng.random() < fresh and rng.getrandbits(30) for n in order]
        inputs = array("q", [draw or n for n, draw in zip(order, draws, strict=True)])
        labels = array("q", [5 * n // count + (rng.random() < mispaired) for n in order])
        values = array("d", [random.Random(each).gauss(0, 1) for each in inputs])
        pipeline = Pipeline(stages, draws=bool(fresh), is_tf_data="Cache" in stages)
        head = Moment(0, epoch, "data"), pipeline, ("x", "y"), (16,) * (len(order) // 16)
        readings.append(
            Reading(*head, not read, count // 16, inputs, labels, *[values] * 4, array("d"))
        )
    return Recording((LoopRecord(SITE, [3], figures=STEP, train=readings),))


def said(old, new, nudged=None):
    return " ".join(each.text for each in judge.compare(old, new, nudged))


@settings(max_examples=60)
@given(
    SEEDS,
    st.sampled_from([1, 40, 320]),
    st.sampled_from([0.0, 0.1, 0.5, 1.0]),
    st.sampled_from([None, 160]),
)
def test_other_draws_of_one_pipeline_are_the_same(seed, buffer, fresh, read):
    old, new = (run(seed + n, buffer=buffer, fresh=fresh, read=read) for n in range(2))
    assert not said(old, new)


@settings(max_examples=10)
@given(SEEDS)
@pytest.mark.parametrize(
    ("both", "change", "expected"),
    [
        ({}, {"buffer": 1}, "the same order|mixed differently"),
        ({}, {"buffer": 40}, "less well shuffled|mixed differently"),
        ({"fresh": 1.0}, {"buffer": 40}, "mixed differently"),
        ({"buffer": 1}, {"buffer": 4}, "a different order"),
        ({"fresh": 0.2}, {"frozen": True}, "is frozen"),
        ({"fresh": 1.0, "read": 256}, {"frozen": True}, "is frozen"),
        ({"fresh": 0.5}, {"mispaired": 0.1}, "labels or their weights differ"),
        ({}, {"count": 160, "buffer": 160}, "number 160, and not 320"),
    ],
)
def test_a_change_to_the_data_is_named(both, change, expected, seed):
    text = said(run(seed, **both), run(seed + 1, **both | change))
    assert any(each in text for each in expected.split("|")), text


@pytest.mark.parametrize(("matching", "conflicts"), [(30, False), (320, True)])
def test_a_few_drawn_inputs_that_recur_with_another_label_are_chance(matching, conflicts):
    old, new = run(0, fresh=1.0), run(1, fresh=1.0)
    theirs, own = old.loops[0].train[0], new.loops[0].train[0]
    own.inputs[:matching] = theirs.inputs[:matching]
    assert ("another label" in said(old, new)) == conflicts


@pytest.mark.parametrize(("buffer", "is_same"), [(320, True), (40, False), (1, False)])
def test_arrays_that_keras_is_to_shuffle_may_become_a_dataset_that_is_fully_shuffled(
    buffer, is_same
):
    old = run(0)
    first, pipeline = old.loops[0].train[0], Pipeline(("ndarray",), asks_shuffle=True)
    old.loops[0].train[:] = [
        replace(first, epoch=x.epoch, pipeline=pipeline) for x in old.loops[0].train
    ]
    assert (not said(old, run(1, buffer=buffer))) == is_same


@given(st.integers(1, 20), st.integers(0, 19))
def test_many_passes_count_as_one_and_a_few_only_if_they_are_whole(passes, more):
    one = run(0).loops[0].train[0]
    size = 16 * (20 * passes + more)
    columns = {name: (getattr(one, name) * (passes + 1))[:size] for name in examples.COLUMNS}
    read = replace(one, batch_sizes=(16,) * (size // 16), **columns)
    assert examples.once_over(read) == (one if passes >= 4 or not more else read)


@pytest.mark.parametrize(
    ("rows", "ended", "is_passed"),
    [((8,), True, True), ((1,), False, True), ((8, 64), True, False), ((8,), False, False)],
)
def test_a_rewritten_fit_passes_only_where_its_batches_were_seen_not_to_grow(
    rows, ended, is_passed
):
    weights = {n: Figure("output", "the weights", (float(n),)) for n in (1, 16)}
    old, new = Trajectory(weights, {}, ended=False), Trajectory(weights, {}, rows=rows, ended=ended)
    assert any(x.is_objection for x in in_trajectories(old, new, keeps_its_rows(new))) != is_passed
    stopping = replace(new, callbacks={"EarlyStopping": {}})
    assert any(x.differs for x in in_trajectories(old, stopping, is_even=True))


def test_a_cache_that_never_filled_is_not_passed():
    old, new = (run(0, read=160, stages=("Cache",) * n) for n in (1, 2))
    assert [each.kind for each in judge.compare(old, new)] == [Kind.TOO_LONG]


def stepped(*gaps, loss_gap=0.0):
    """Return a recording whose updates, one for each step, are off by these shares."""
    figures = {
        Moment(0, 1, f"step {n}"): {
            "kernel": Figure("update", "kernel", (1.0, gap), 2),
            "loss": Figure("log", "loss", (1 + loss_gap,)),
        }
        for n, gap in enumerate(gaps, 1)
    }
    return Recording((LoopRecord(SITE, [1], figures=figures),))


def test_the_tolerance_follows_the_jobs_own_noise():
    old, new = stepped(0, 0, 0), stepped(0.02, 0.02, 0.02)
    assert [each.kind for each in judge.compare(old, new)] == [Kind.MAY_BE_ROUNDING]
    assert "the update of kernel is 2% off" in said(old, new, stepped(1e-6, 0, 0))
    assert not said(old, new, stepped(0.01, 0, 0))


def test_one_flipped_unit_is_rounding_and_a_changed_loss_is_not():
    old = stepped(*[0] * 9)
    assert not said(old, stepped(0.05, *[0] * 8), old)
    assert "update of kernel" in said(old, stepped(2, *[0] * 8), old)
    assert "loss is 1.001, and not 1" in said(old, stepped(*[0] * 9, loss_gap=1e-3), old)


@pytest.mark.parametrize(
    ("old", "new", "nudged"),
    [
        (stepped(0, 0), stepped(0.6, 0.6), stepped(0.5, 0.5)),
        (stepped(0, loss_gap=np.nan), stepped(0, loss_gap=np.nan), None),
        (stepped(), stepped(), None),
        (replace(stepped(0), error="Boom"), replace(stepped(0), error="Boom"), None),
        (replace(stepped(0), unseen_fit=SITE), stepped(0), None),
    ],
    ids=["drowned", "diverged", "no step", "both fail", "thread"],
)
def test_what_shows_nothing_is_no_pass(old, new, nudged):
    findings = judge.compare(old, new, nudged)
    assert verdict_of(findings) == "unchecked" and findings[0].is_objection


def test_files_are_known_whatever_time_or_score_their_names_hold():
    assert pattern_of("logs/20260101-1200/w.03-0.25.h5") == pattern_of(
        "logs/20270203-0915/w.9-1.5.h5"
    )
    old = replace(stepped(0), files=(SavedFile("run1/best.keras"), SavedFile("log.csv")))
    new = replace(old, files=(SavedFile("run2/best.keras"), SavedFile("records/a")))
    assert (
        said(old, new) == "log.csv is no longer written. The edited script also writes records/a."
    )


SCRIPT = """\
def tune(model):
    model.fit(data)
def main():
    first = build()
    for fold in folds:
        check(fold)
        tune(first)
    report(first)
    first.save("a.keras")
main()
print("done")
"""


@pytest.mark.parametrize(
    ("lines", "swap", "bears"),
    [
        ((8, 10), ("build()", "build(1)"), False),
        ((8, 10), ("a.keras", "b.keras"), True),
        ((8, 10), ("done", "over"), True),
        ((6, 10), ("build()", "build(1)"), True),
        ((11,), ("a.keras", "b.keras"), False),
        ((), ("build()", "build(1)"), True),
    ],
)
def test_an_edit_bears_on_the_rest_if_that_trains_or_is_edited(lines, swap, bears):
    old, new = ({"train.py": text} for text in (SCRIPT, SCRIPT.replace(*swap)))
    assert bears_on_rest(old, new, [Site("train.py", line) for line in lines]) is bears
