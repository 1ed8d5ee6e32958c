"""Verdicts and advice that follow from an epoch's parts, with no trace."""

import dataclasses

import pytest

from workbench.diagnostics.diagnosis import advised_again, diagnose
from workbench.diagnostics.evidence import Evidence
from workbench.measure.lessons import Lessons
from workbench.measure.results import Comparison, Run
from workbench.outline.code import Site
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts, PipelineFacts
from workbench.outline.outline import Outline
from workbench.outline.parts import EPOCH_START, INPUT, PAST_BEST, STEPS, VALIDATION, callback_part
from workbench.outline.stages import Stage

STEADY = Evidence(
    examples_per_second=100, input_wait=0.0, step_seconds=0.1, cores=2, steps=50,
    config={"tf_function": True, "xla": False, "steps_per_execution": 1, "batch_size": 32},
)  # fmt: skip


def diagnosed(parts, **more):
    return diagnose(None, dataclasses.replace(STEADY, epoch_parts=parts, **more))


@pytest.mark.parametrize(
    ("part", "verdict", "remedy"),
    [
        (VALIDATION, "limited by validation", "validation_freq"),
        (EPOCH_START, "limited by each epoch's start", "steps_per_epoch"),
        (callback_part("Plotter"), "limited by a callback", "Plotter"),
    ],
)
def test_the_largest_part_around_the_steps_is_named(part, verdict, remedy):
    diagnosis = diagnosed({STEPS: 5, part: 5}, available=frozenset({"xla", "batch_size"}))
    assert diagnosis.verdict == verdict and "50%" in diagnosis.summary
    assert remedy in diagnosis.by_hand and not diagnosis.suggestions
    assert diagnosed({STEPS: 9, part: 1}).verdict == "compute-bound"


def test_stopping_early_is_suggested_after_a_knob_that_trains_the_same_model():
    available = frozenset({"cache", "early_stopping"})
    evidence = dataclasses.replace(STEADY, input_wait=0.5, available=available)
    diagnosis = diagnose(None, evidence)
    found = dataclasses.replace(diagnosis._findings, avoidable={PAST_BEST: 0.4})
    suggestions = advised_again(diagnosis, evidence, found).suggestions
    assert [each.knob for each in suggestions] == ["cache", "early_stopping"]


def test_gains_are_about_the_epoch():
    parts = {STEPS: 3, INPUT: 4, callback_part("Plotter"): 3}
    figures = {"input_wait": 4 / 7, "ceiling": 240, "ceiling_high": 350}
    diagnosis = diagnosed(parts, **figures, available=frozenset({"cache"}))
    cache = diagnosis.suggestions[0]
    assert (diagnosis.verdict, cache.knob) == ("input-bound", "cache")
    assert cache.max_gain == pytest.approx(10 / (7 / 3.5 + 3))
    assert 1 < cache.expected_gain < cache.max_gain


@pytest.mark.parametrize("part", [EPOCH_START, callback_part("Plotter")])
@pytest.mark.parametrize("knob", ["steps_per_execution", "batch_size"])
def test_a_knob_for_the_steps_promises_no_more_than_their_share(knob, part):
    def gains(parts):
        figures = {"step_seconds": 0.002, "steps": 500, "available": frozenset({knob})}
        return [each.expected_gain for each in diagnosed(parts, **figures).suggestions]

    assert gains({STEPS: 1})[0] > 1.25
    assert not gains({STEPS: 1, part: 4})


@pytest.mark.parametrize("random_map", [False, True])
def test_a_cache_is_credited_with_the_refill_that_it_ends(random_map):
    site = Site("train.py", 3)
    stages = (
        Stage("range", site=site),
        Stage("map", site=site, random=random_map),
        Stage("shuffle", {"buffer_size": 400}, site=site, random=True),
        Stage("batch", site=site),
    )
    outline = Outline(JobFacts(Hardware(2)), train=stages)
    parts = {STEPS: 1, EPOCH_START: 4}
    diagnosis = diagnosed(parts, _outline=outline, available=frozenset({"cache"}))
    assert "80% of each epoch passes while the shuffle at train.py:3" in diagnosis.summary
    gains = [each.expected_gain for each in diagnosis.suggestions]
    assert not gains if random_map else 3 < gains[0] <= 5


def test_a_pipeline_that_never_keeps_the_step_waiting_can_still_be_the_limit():
    diagnosis = diagnosed({STEPS: 5}, ceiling=200)
    assert diagnosis.verdict == "input-bound" and "takes 50%" in diagnosis.summary


def test_a_gap_that_is_not_believed_is_still_accounted_for():
    diagnosis = diagnosed({}, input_wait=0.28, ceiling=189, pipeline_rate=400)
    assert "28%" in diagnosis.summary and "47%" in diagnosis.summary


def test_short_steps_are_overhead_and_learning_is_left_alone():
    diagnosis = diagnosed({STEPS: 3}, step_seconds=0.002, steps=1500)
    assert diagnosis.verdict == "overhead-bound"
    assert diagnosis.suggestions[0].knob == "steps_per_execution"


def test_a_bound_that_says_nothing_is_left_out():
    [xla] = diagnosed({}, pipeline_rate=19_100, available=frozenset({"xla"})).suggestions
    assert xla.max_gain is None and "at most" not in str(xla)


def test_there_is_no_verdict_about_kernels_without_kernels():
    diagnosis = diagnose(None, STEADY, expect_gpu=True)
    assert diagnosis.verdict == "not input-bound"
    assert not {"amp", "xla"} & {advice.knob for advice in diagnosis.suggestions}


def test_advice_neither_repeats_a_trial_nor_undoes_a_gain():
    start = {"xla": False, "onednn": True, "prefetch": False}

    def learnt(verdict, **changed):
        changes = {knob: (start[knob], value) for knob, value in changed.items()}
        lessons.add(Comparison(Run(start), Run(start | changed), verdict, changes=changes))

    lessons = Lessons()
    learnt("slower", xla=True)
    learnt("same", prefetch="auto")
    learnt("faster", onednn=False)
    later = start | {"onednn": False}
    assert lessons.rule_out(later, "xla", True) and lessons.rule_out(later, "onednn", True)
    assert lessons.rule_out(start, "prefetch", True)
    assert not lessons.rule_out(later, "prefetch", True)
    assert not lessons.rule_out(start, "onednn", False)


def test_a_proposal_of_several_knobs_is_left_to_the_tuner():
    outline = Outline(JobFacts(Hardware(2), "script", train=PipelineFacts(batches=15)))
    evidence = Evidence(
        config={"steps_per_execution": 8},
        epoch_parts={"start of each epoch": 1.0, "training steps": 1.0},
        _outline=outline,
    )
    assert "continuous_epochs" not in [x.knob for x in diagnose(None, evidence).suggestions]
