"""Sentences, rows and charts agree with one another, for any result."""

import html
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.diagnostics.test_h100 import FOLDER
from workbench.diagnostics.diagnosis import Diagnosis, diagnose
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.explaining import explained
from workbench.diagnostics.program_time import ProgramTime
from workbench.diagnostics.report import Profile, build_profile
from workbench.diagnostics.stages import rank_stages
from workbench.diagnostics.suggestions import Suggestion
from workbench.diagnostics.trace import StepSplit, read_trace
from workbench.jobs.plan import Program
from workbench.measure import sentences
from workbench.measure.history import gains_since_start
from workbench.measure.profiling import Profiler
from workbench.measure.statistics import estimate
from workbench.measure.time_parts import BETWEEN, PIPELINE, every_part
from workbench.measure.whole_run import with_program
from workbench.outline import parts
from workbench.outline.whole_run import Activity, Count, Event, Timesheet
from workbench.studies.storage.study import Study
from workbench.studies.tuning.result import Trial, Tuning
from workbench.studies.verification import Verification
from workbench.views.charts.breakdown import breakdown_figure
from workbench.views.html import report
from workbench.views.html.overview import time_bar
from workbench.views.panel import markup

ON_GPU = read_trace(FOLDER / "jax-float32.xplane.pb")
LOOP = (("train.py", 9),)
PROGRAM = Program(None, (), None, lambda file, line: (file, line, ""), LOOP)
CONFIG = {"tf_function": True, "xla": False, "steps_per_execution": 1, "batch_size": 32}
IN_EPOCHS = (parts.INPUT, parts.VALIDATION, parts.EPOCH_START, parts.STALLS, "callback Plot")
INPUT_KNOBS = frozenset({"cache", "prefetch", "num_parallel_calls", "tfrecords"})
FIGURE = r"([\d.]+) s\b"

seconds = st.floats(0.01, 60)
shares = st.floats(0, 0.95)
breakdowns = st.fixed_dictionaries(
    {parts.STEPS: seconds, parts.SET_UP: seconds},
    optional=dict.fromkeys((*IN_EPOCHS, parts.COMPILING, parts.PREDICT, parts.SAVING), seconds),
)


@st.composite
def profiles(draw):
    """Of a few steps, at another moment than any whole run."""
    weights = draw(st.lists(st.floats(0.01, 1), min_size=5, max_size=5))
    stages = st.sampled_from(["decode", "read", "python", "other"])
    trace = replace(
        ON_GPU,
        gpus=(),
        split=StepSplit(*(each / sum(weights) for each in weights)),
        stages=rank_stages(draw(st.dictionaries(stages, seconds, min_size=1))),
    )
    ceiling = 100 * draw(st.floats(0.8, 9))
    evidence = Evidence(
        100, input_wait=draw(shares), step_seconds=0.3, cores=2, ceiling=ceiling,
        ceiling_high=1.4 * ceiling, config=CONFIG, available=INPUT_KNOBS, steps=50,
        epoch_parts={parts.STEPS: 15.0, parts.EPOCH_START: draw(st.sampled_from([0, 1, 20]))},
    )  # fmt: skip
    return build_profile(trace, evidence=evidence)


def program_run(breakdown, profile=None):
    own = {
        Activity(LOOP, part, LOOP)
        if parts.is_in_epochs(part)
        else Activity((("train.py", n),), part): x
        for n, (part, x) in enumerate(breakdown.items(), 10)
    }
    time = ProgramTime(Timesheet(own, {}, 0, 0), PROGRAM)
    rate = 100.0 if profile else None
    return with_program(wb.Run(CONFIG, rate, profile=profile, unit="examples"), time, LOOP)


def short_run(breakdown, profile=None):
    epoch = sum(x for part, x in breakdown.items() if parts.is_in_epochs(part))
    return wb.Run(CONFIG, 100.0, profile=profile, breakdown=breakdown, epoch_seconds=epoch)


def figures_in(text):
    return [float(each) for each in re.findall(FIGURE, text)]


def adds_up(whole, rows):
    rounding = sum(0.5 if each >= 10 else 0.05 for each in (whole, *rows))
    return abs(sum(rows) - whole) <= rounding


@given(breakdowns, st.none() | profiles(), st.sampled_from([program_run, short_run]))
def test_the_rows_add_up_to_the_figure_above_them(breakdown, profile, make):
    lines = sentences.of_breakdown(run := make(breakdown, profile))
    rows = [figures_in(x)[0] for x in lines if re.fullmatch(rf"  [a-z].* {FIGURE} +\d+%", x)]
    key = html.unescape(time_bar(run).partition("wb-key")[2])
    assert rows and adds_up(figures_in(lines[0])[0], rows)
    assert adds_up(figures_in(lines[0])[0], figures_in(key))


@given(breakdowns, profiles())
def test_a_programs_cause_gives_the_share_that_its_bar_has(breakdown, profile):
    run = program_run(breakdown, profile)
    diagnosis, drawn = run.profile.diagnosis, every_part(run)
    part = {
        "input-bound": PIPELINE,
        "limited by storage": PIPELINE,
        "limited by validation": parts.VALIDATION,
        "limited by each epoch's start": BETWEEN,
        "limited by a callback": "callback Plot",
        "limited by compiling": parts.COMPILING,
    }.get(diagnosis.verdict)
    if part:
        said = int(re.search(r"(\d+)% of the program", diagnosis.summary)[1])
        assert said == pytest.approx(100 * drawn.get(part, 0) / run.run_seconds, abs=0.51)
    if part and part != parts.COMPILING:
        ahead = max(x for name, x in drawn.items() if name != part) - drawn.get(part, 0)
        is_called_minor = diagnosis.summary.startswith("The largest cost that can be avoided")
        assert is_called_minor == (ahead > 0) or abs(ahead) < 1e-6
    training = drawn.get(PIPELINE, 0) + drawn.get(parts.STEPS, 0)
    assert diagnosis.input_cost == pytest.approx(drawn.get(PIPELINE, 0) / training, abs=0.011)
    assert diagnosis.verdict != "compute-bound" or diagnosis.input_cost < 0.5
    if not profile.split.input_sharing:
        assert drawn.get(PIPELINE, 0) <= breakdown.get(parts.INPUT, 0) + 1e-6
    suggested = {each.knob for each in diagnosis.suggestions}
    assert {name for line in run.lines for name in line.knobs} <= suggested
    in_epochs = sum(x for part, x in breakdown.items() if parts.is_in_epochs(part))
    most = run.run_seconds / (run.run_seconds - in_epochs)
    assert all((each.expected_gain or 1) <= most for each in diagnosis.suggestions)
    assert not re.search(r"\bis other\b|for other\b|at most 1\.0x", str(run.profile))


@pytest.mark.parametrize("part", [parts.STALLS, parts.EPOCH_START])
def test_time_between_epochs_is_put_down_to_stalls_only_if_it_is_those(part):
    profile = build_profile(None, evidence=Evidence(100, input_wait=0.0, config=CONFIG))
    summary = program_run({parts.STEPS: 40.0, part: 16.0}, profile).profile.diagnosis.summary
    assert ("autotuning" in summary) == (part == parts.STALLS) != ("started again" in summary)
    assert summary.startswith("The largest cost that can be avoided: 29% of the program")


def test_a_part_that_only_the_profile_saw_does_not_limit_the_program():
    evidence = Evidence(100, config=CONFIG, epoch_parts={parts.STEPS: 1.0, "callback Plot": 9.0})
    run = program_run({parts.COMPILING: 5.0}, build_profile(None, evidence=evidence))
    assert run.profile.diagnosis.verdict == "limited by compiling"


def test_the_loops_line_is_not_called_input_bound_under_a_larger_callback():
    profile = build_profile(None, evidence=Evidence(100, input_wait=0.5, config=CONFIG))
    seconds = {Activity(LOOP, part, LOOP): 10.0 for part in (parts.STEPS, parts.INPUT)}
    seconds[Activity((("train.py", 4),), "callback Plot", LOOP)] = 30.0
    lines, profile = explained(ProgramTime(Timesheet(seconds, {}, 0, 0), PROGRAM), profile, LOOP)
    assert profile.diagnosis.verdict == "limited by a callback"
    assert "the input pipeline" in lines[1].cause and "Input-bound" not in lines[1].cause


def test_a_small_input_cost_is_not_called_the_largest_beside_a_larger_one():
    profile = build_profile(None, evidence=Evidence(100, input_wait=0.3, config=CONFIG))
    calls = (("train.py", 30),)
    seconds = {
        Activity(LOOP, parts.FIT_START, LOOP): 50.0,
        Activity(LOOP, parts.STEPS, LOOP): 5.0,
    }

    def summary(predicting, waiting=2.0):
        seconds[Activity(LOOP, parts.INPUT, LOOP)] = waiting
        own = seconds | {Activity(calls, parts.PREDICT, call="predict", fixed=True): predicting}
        sheet = Timesheet(own, {Count(Event.CALL, calls): 90}, 0, 0)
        return explained(ProgramTime(sheet, PROGRAM), profile, LOOP)[1].diagnosis.summary

    assert summary(1.0).startswith("The largest cost that can be avoided: the input pipeline")
    assert summary(8.0).startswith("Limited by small calls: at train.py:30")
    assert summary(1.0, waiting=0.1).startswith("Compute-bound")
    assert summary(8.0, waiting=0.1).startswith("Limited by small calls")


@pytest.mark.parametrize(
    ("steps", "waiting", "verdict"),
    [
        (15.0, 0.1, "limited by compiling"),
        (10.0, 4.0, "limited by compiling"),
        (50.0, 0.1, "compute-bound"),
        (5.0, 40.0, "input-bound"),
    ],
)
def test_compiling_leads_where_it_outlasts_the_epochs(steps, waiting, verdict):
    wait = waiting / (waiting + steps)
    profile = build_profile(None, evidence=Evidence(100, input_wait=wait, config=CONFIG))
    run = program_run({parts.STEPS: steps, parts.INPUT: waiting, parts.COMPILING: 35.0}, profile)
    assert run.profile.diagnosis.verdict == verdict


def test_the_kind_of_call_that_costs_most_in_all_leads():
    profile = build_profile(None, evidence=Evidence(100, input_wait=0.0, config=CONFIG))
    seconds, counts = {Activity(LOOP, parts.STEPS, LOOP): 1.0}, {}
    for number, call, spent in ((30, "fit", 13.0), (31, "predict", 11.0), (32, "predict", 10.0)):
        line = (("train.py", number),)
        seconds[Activity(line, parts.PREDICT, call=call, fixed=True)] = spent
        counts[Count(Event.CALL, line)] = 90
    time = ProgramTime(Timesheet(seconds, counts, 0, 0), PROGRAM)
    assert "at train.py:31, predict is" in explained(time, profile, LOOP)[1].diagnosis.summary


def test_a_knob_that_was_found_no_faster_is_not_offered_at_a_line():
    evidence = Evidence(100, input_wait=0.6, config=CONFIG, available=frozenset({"cache"}))
    profile, profiler = build_profile(None, evidence=evidence), Profiler()
    config, breakdown = CONFIG | {"cache": False}, {parts.STEPS: 20.0, parts.INPUT: 30.0}
    assert program_run(breakdown, profiler.advised(profile, config)).lines[0].knobs == ("cache",)
    sides = wb.Run(config), wb.Run(config | {"cache": True})
    profiler.lessons.add(wb.Comparison(*sides, "slower", changes={"cache": (False, True)}))
    assert not program_run(breakdown, profiler.advised(profile, config)).lines[0].knobs


@given(profiles())
def test_a_steps_sentence_gives_the_shares_that_its_chart_has(profile):
    split, summary = profile.split, profile.diagnosis.summary
    assert sum(vars(split).values()) == pytest.approx(1) and min(vars(split).values()) >= 0
    assert profile.diagnosis.input_cost == pytest.approx(split.input_wait + split.input_sharing)
    assert profile.compute_share + profile.diagnosis.input_cost <= 1 + 1e-9
    if profile.diagnosis.verdict in ("input-bound", "compute-bound"):
        assert f"{split.input_wait + split.input_sharing:.0%}" in summary


@given(shares, st.floats(1, 9), st.floats(1, 2))
def test_no_gain_in_words_is_above_the_ceiling_that_is_drawn(wait, ceiling, noise):
    evidence = Evidence(
        100, input_wait=wait, ceiling=100 * ceiling, ceiling_high=100 * ceiling * noise,
        config=CONFIG, available=INPUT_KNOBS,
    )  # fmt: skip
    text = str(Profile(diagnosis=diagnose(None, evidence), evidence=evidence))
    assert all(float(each) <= ceiling + 0.05 for each in re.findall(r"([\d.]+)x", text))


@settings(max_examples=25)
@given(breakdowns, breakdowns, st.floats(1.1, 4), st.integers(1, 4), st.booleans())
def test_a_tuning_reads_and_draws_as_what_was_measured(old, new, speedup, kept, is_program):
    changes = {f"knob{number}": (False, True) for number in range(kept)}
    sides = [(program_run if is_program else short_run)(each) for each in (old, new)]
    tuning = Tuning(CONFIG, changes, trials=(Trial(changes, True, speedup),))
    tuning = replace(tuning, start=short_run({parts.STEPS: 77.0, parts.SET_UP: 1.0}))
    if is_program:
        proof = Verification(*sides, "faster", speedup, changes, 1)
        tuning = replace(tuning, whole_runs=proof, run_speedup=speedup)
    else:
        interval = speedup / 1.05, speedup * 1.05
        total = wb.Comparison(*sides, "faster", speedup, *interval, pairs=9, changes=changes)
        tuning = replace(tuning, against_start=total, speedup=speedup)
    head, *lines = str(tuning).splitlines()
    assert f"{sentences.factor(speedup)}x faster" in head and head.endswith(".")
    assert f"Kept {kept} of {kept} knob" in lines[0] and "77 s" not in str(tuning)
    if is_program and "by chance" not in head:
        assert sides[0].run_seconds / sides[1].run_seconds == pytest.approx(speedup, rel=0.04)
    for axes in tuning.as_one_toggle().plot().axes[:1]:
        assert axes.patches and all(bar.get_height() > 0 for bar in axes.patches)


@given(breakdowns, profiles())
def test_a_tuning_shows_the_parts_that_its_diagnosis_found(breakdown, profile):
    changes, start = {"cache": (False, True)}, program_run(breakdown, profile)
    proof = Verification(*[program_run(breakdown)] * 2, "faster", 1.5, changes, 1)
    tuning = Tuning(CONFIG, changes, start=start, whole_runs=proof)
    rows = "\n".join(sentences.of_breakdown(start)).partition("By part:")[2]
    assert rows and rows in str(tuning)


@given(breakdowns, breakdowns)
def test_no_epoch_is_said_to_save_more_than_it_takes(old, new):
    text = sentences.of_epochs(before := short_run(old), after := short_run(new))
    said = [sentences.duration(run.epoch_seconds) for run in (after, before)]
    assert text.startswith("An epoch takes {}, not {}".format(*said))


@settings(max_examples=15)
@given(breakdowns, breakdowns, st.none() | profiles())
def test_both_sides_of_a_chart_add_up_to_their_runs(old, new, profile):
    before, after = program_run(old), program_run(new, profile)
    axes = breakdown_figure(after, before).axes[0]
    drawn = [sum(bar.get_width() for bar in side) for side in axes.containers]
    assert drawn == pytest.approx([before.run_seconds, after.run_seconds])


toggles = st.tuples(st.sampled_from(["faster", "slower", "same", "unresolved"]), st.floats(1.1, 3))


@given(st.lists(toggles, min_size=1, max_size=6))
def test_a_total_without_an_interval_rests_on_clear_verdicts_only(rows):
    history, product = [], 1.0
    for number, (verdict, ratio) in enumerate(rows):
        ratio = {"slower": 1 / ratio, "same": 1.02}.get(verdict, ratio)
        runs = wb.Run({"k": number}), wb.Run({"k": number + 1})
        history.append(wb.Comparison(*runs, verdict, ratio, ratio / 1.5, ratio * 1.5, pairs=9))
        product *= 1 if verdict == "same" else ratio
    gain = gains_since_start(history)[-1]
    if not gain.measured:
        assert gain.known == all(verdict != "unresolved" for verdict, _ in rows)
        assert not gain.known or gain.speedup == pytest.approx(product)


@pytest.mark.parametrize("count", [1, 2])
def test_a_report_sets_runs_side_by_side_only_if_they_were_timed_together(count, monkeypatch):
    profile, drawn = build_profile(ON_GPU), []

    def run(number, rate):
        return wb.Run({"k": number}, rate, profile=profile)

    def sections(after, before):
        drawn.append((after, before))
        return {"Diagnosis": str}

    monkeypatch.setattr(report, "run_sections", sections)
    history = tuple(
        wb.Comparison(run(n, 100.0), run(n + 1, 165.0), "faster", 1.65, 1.5, 1.8, pairs=9)
        for n in range(count)
    )
    later = run(count, 27.0)  # on a machine that had become busy
    report.report_html(Study({}, {}, {"k": count}, "", (*history, later), history, {}))
    pairs = [(after, before) for after, before in drawn if before]
    assert pairs == ([(history[0].after, history[0].before)] if count == 1 else [])


@given(st.lists(st.tuples(seconds, seconds), min_size=1, max_size=9))
def test_what_more_time_buys_gives_no_range_of_its_own(pairs):
    sides = ([(32, each) for each in side] for side in zip(*pairs, strict=True))
    text = sentences.what_more_time_buys(estimate(*sides), 4.0)
    assert re.search(r"\d s more", text) and not re.search(r"%|\dx", text)


def test_the_next_step_names_the_knob_for_the_cause_that_was_given():
    onednn = Suggestion("onednn", True, "", None, for_the_cause=False)
    cache, xla = Suggestion("cache", True, "", None), Suggestion("xla", False, "", None)
    found = Diagnosis("input-bound", "Input-bound: x.", (onednn, cache), None, (), by_hand="Do y.")

    def said(*suggestions):
        return markup.diagnosed(replace(found, suggestions=suggestions), True)[1].strip()

    assert said(onednn, cache).startswith("Try cache for that. For the rest, try onednn")
    assert said(onednn).startswith("That needs your own edit. Do y. For the rest")
    assert said() == "Do y."
    assert said(xla, cache).startswith("Try xla off first")
