"""The search and its moves, on made-up timings."""

import itertools
import math
import re
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest

import workbench as wb
from tests.generate.made_up import CPU, on_images
from workbench.diagnostics.diagnosis import Diagnosis, diagnose
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.program_time import Line
from workbench.equivalence.findings import Equivalence
from workbench.jobs.generated.job import JobState
from workbench.jobs.job import Review
from workbench.jobs.opening import generated_job
from workbench.knobs.checklist import BUILT_IN, Checklist, changes_between
from workbench.knobs.proposal import Findings, Proposal
from workbench.measure.history import gains_since_start
from workbench.measure.results import Comparison, Run
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.runtime.protocol import Failure, Stopped
from workbench.studies.tuning.budget import Budget
from workbench.studies.tuning.gains import is_worth_it, unpaid
from workbench.studies.tuning.moves import Permissions, larger_values, likely_together, moves_from
from workbench.studies.tuning.result import Trial, Tuning
from workbench.studies.tuning.search import Search
from workbench.studies.tuning.tuner import Tuner
from workbench.studies.verification import Verification

CHECKLIST = Checklist(BUILT_IN)
LINES = (Line("train.py", 1, 1.0),)  # which mark a run as a whole program's


class MadeUp:
    """A step takes the longer of its input's and its model's time, each a function of the knobs."""

    def __init__(self, job, seconds, trials=math.inf, objects_to=(), stops_after=math.inf):
        self.job, self.seconds, self.tried = job, seconds, []
        self.stages = {"decode": 0.9, "other": 0.1}
        self.set_up = 0.0
        self.trials, self.objects_to, self.stops_after = trials, set(objects_to), stops_after

    def has_time(self, knobs_kept, long_shot=False):
        return len(self.tried) < self.trials

    def raise_if_stopped(self):
        if len(self.tried) >= self.stops_after:
            raise Stopped

    def run_whole(self, knobs, afresh=True):
        return None, 1

    def diagnose(self, knobs, loop=0):
        feeding, step = self.seconds(self.job.config(knobs))
        cost = max(0.0, 1 - step / feeding)
        verdict = "input-bound" if cost > 0.2 else "compute-bound"
        found = Findings(cost, 0.0, 1 - cost, self.stages)
        diagnosis = Diagnosis(verdict, "", (), None, (), cost, found)
        parts = {"set-up": self.set_up, "training steps": max(feeding, step)}
        profile = SimpleNamespace(diagnosis=diagnosis)
        return Run({}, profile=profile, breakdown=parts, lines=LINES)

    def compare(self, old, new, knobs_kept):
        self.raise_if_stopped()
        old, new = self.job.config(old), self.job.config(new)
        changes = changes_between(old, new)
        self.tried.append({name: new[name] for name in changes})
        ratio = max(self.seconds(old)) / max(self.seconds(new))
        verdict = "faster" if ratio > 1.05 else "slower" if ratio < 0.95 else "same"
        result = Comparison(
            Run(old), Run(new), verdict, ratio, ratio / 1.02, ratio * 1.02, 1, 9, changes
        )
        return result, "It changes the loss." if self.objects_to & changes.keys() else ""


@pytest.fixture
def search(tmp_path):
    job = generated_job(tmp_path, CPU)
    job._take(JobState(job.state.job, None, on_images()))

    def make(seconds, **options):
        runner = MadeUp(job, seconds, **options)
        return Search(job, {}, Permissions.of(job.checklist, (), ()), runner), runner

    return make


def decoding_then_kernels(k):
    return 0.1 if k["cache"] else 4.0, 0.5 if k["onednn"] and k["fused_batch_norm"] else 1.0


def test_it_follows_the_bottleneck_and_finds_a_pair_that_helps_only_together(search):
    found, _ = search(decoding_then_kernels)
    found.run()
    assert found.exhausted
    kept = [set(trial.changes) for trial in found.trials if trial.kept]
    assert kept == [{"cache"}, {"onednn", "fused_batch_norm"}]
    assert [trial.kept for trial in found.trials[:2]] == [True, True]


def test_where_nothing_helps_each_move_is_tried_once_and_none_is_kept(search):
    found, runner = search(lambda k: (0.1, 1.0))
    found.run()
    assert found.knobs == {} and len(set(map(repr, runner.tried))) == len(runner.tried) > 8


def test_a_move_is_tried_again_once_a_knob_that_it_depends_on_has_changed(search):
    def seconds(k):
        return (2.0 if k["prefetch"] else 4.0) if k["cache"] else 8.0, 1.0

    found, runner = search(seconds)
    runner.stages = {}  # nothing points at a cache
    found.run()
    assert "prefetch" in runner.tried[0] and not found.trials[0].kept
    assert found.knobs["cache"] is True and found.knobs["prefetch"] == "auto"


def test_what_fails_or_changes_the_loss_is_left_out_for_good(search):
    def seconds(k):
        if k["fused_optimizer"]:
            raise Failure("Out of memory.")
        return decoding_then_kernels(k)

    found, _ = search(seconds, objects_to=["fused_batch_norm"])
    found.run()
    assert found.knobs == {"cache": True}
    failed = [trial.reason for trial in found.trials if "fused_optimizer" in trial.changes]
    assert failed == ["Out of memory."]


def test_it_ends_with_its_time(search):
    found, _ = search(decoding_then_kernels, trials=1)
    found.run()
    assert len(found.trials) == 1 and found.knobs == {"cache": True} and not found.exhausted


def test_a_total_that_was_not_measured_has_no_figure(search):
    found, runner = search(decoding_then_kernels, stops_after=2)
    with pytest.raises(Stopped):
        found.run()
    config = runner.job.config(found.knobs)
    changes = changes_between(runner.job.config({}), config)
    tuning = Tuning(config, changes, trials=tuple(found.trials))
    toggle = tuning.as_one_toggle()
    assert (toggle.verdict, toggle.speedup, tuning.run_speedup) == ("unresolved", None, None)
    assert str(gains_since_start([toggle])[-1]) == "not measured"
    assert not re.search(r"\dx", f"{tuning} {toggle}")


def test_knobs_set_beforehand_count_in_the_figure_and_excuse_no_change(search):
    for own, kept in ((1.5, True), (0.8, False)):
        found, runner = search(decoding_then_kernels)
        found.knobs = {"prefetch": True}
        tuner = Tuner(runner.job, found, Budget(9, lambda: 0.0), None)
        found.run()
        found.first_run = replace(found.first_run, run_seconds=30.0)
        with mock.patch.object(tuner, "_whole_runs", side_effect=[whole_runs(own), whole_runs(3)]):
            tuner._prove()
        assert (found.knobs != {"prefetch": True}) == kept
        assert tuner._found.get("run_speedup") == (3 if kept else None)


def test_each_loop_is_searched_and_long_shots_come_last(search):
    found, runner = search(decoding_then_kernels)
    order, diagnose_one = [], runner.diagnose
    runner.run_whole = lambda knobs: (None, 2)
    runner.diagnose = lambda knobs, loop: order.append(loop) or diagnose_one(knobs)
    found.run()
    assert [loop for loop, _ in itertools.groupby(order)] == [0, 1, 0, 1] and found.exhausted


def whole_runs(ratio, projected=False):
    before = Run({}, run_seconds=30.0, run_high=35.0 if projected else None, lines=LINES)
    verdict = "faster" if ratio > 1.05 else "same"
    return Verification(before, Run({}, run_seconds=30 / ratio), verdict, ratio, {"cache": (0, 1)})


@pytest.mark.parametrize(
    ("proof", "kept", "verified"),
    [
        (whole_runs(1.5), True, True),
        (whole_runs(1.5, projected=True), True, False),
        (whole_runs(1.02), False, True),
        (Failure("The patched program fails."), False, False),
        (wb.WorkbenchError("It keeps asking for input."), False, False),
    ],
)
def test_a_patch_is_kept_only_if_the_whole_program_is_faster(search, proof, kept, verified):
    found, runner = search(decoding_then_kernels)
    tuner = Tuner(runner.job, found, Budget(9, lambda: 0.0), None)
    found.run()
    found.first_run = replace(found.first_run, run_seconds=30.0)
    tuner._found.update(speedup=8.0)  # of its epochs
    with mock.patch.object(tuner, "_whole_runs", side_effect=[proof]):
        tuner._prove()
    assert bool(found.knobs) == kept and ("verified" in tuner._found) == verified
    assert tuner._found.get("run_speedup") == (1.5 if kept else None)
    assert tuner._found["speedup"] == (8.0 if kept else 1.0)
    assert any("verify()" in note for note in tuner._notes) == (kept and not verified)


@pytest.mark.parametrize("wait", [0.0, 0.3, 0.8])
def test_the_tuner_tries_the_starred_knobs_in_their_order(wait):
    config = CHECKLIST.defaults() | {"onednn": False}
    diagnosis = diagnose(None, Evidence(input_wait=wait, cores=2, config=config))
    outline, permissions = (
        Outline(JobFacts(CPU), batch_size=32),
        Permissions.of(CHECKLIST, True, ()),
    )
    tried = [
        m.knobs for m in moves_from(config, CHECKLIST, outline, diagnosis._findings, permissions)
    ]
    places = [tried.index(CHECKLIST.accept({s.knob: s.value})) for s in diagnosis.suggestions]
    assert places and places == sorted(places)


def moves(input_cost=0.0, allow=(), pin=(), **knobs):
    found = Findings(input_cost, 0.0, 1 - input_cost)
    outline = Outline(JobFacts(Hardware(2)), batch_size=32)
    config = CHECKLIST.defaults() | {"onednn": False} | knobs
    permissions = Permissions.of(CHECKLIST, allow, pin)
    return [m.knobs for m in moves_from(config, CHECKLIST, outline, found, permissions)]


def test_the_order_follows_the_bottleneck_and_pairs_go_together():
    assert moves(0.9)[0] == {"prefetch": "auto", "num_parallel_calls": "auto"}
    assert moves(0.0)[0] == {"onednn": True, "fused_batch_norm": True}


def test_learning_is_left_alone_unless_allowed_and_pins_hold():
    def touched(**options):
        return {name for move in moves(0.5, **options) for name in move}

    assert not any(CHECKLIST[name].card.changes_learning for name in touched())
    assert touched(allow=["batch_size"], pin="cache") ^ touched() == {"batch_size", "cache"}
    assert {"optimizer": "adam"} in moves(allow={"optimizer": ["adam"]})
    with pytest.raises(wb.WorkbenchError, match="Did you mean"):
        moves(allow=["batchsize"])


def test_likely_changes_go_together_and_apart_again_if_that_loses(search):
    def both(k):
        return 1.0 if k["cache"] else 2.0, 0.5 if k["onednn"] else 1.3

    found, runner = search(both)
    found.run()
    assert {"cache", "onednn"} <= runner.tried[0].keys() and found.trials[0].kept

    found, runner = search(lambda k: (1.0 if k["cache"] else 2.0, 9.0 if k["onednn"] else 1.3))
    found.run()
    assert not found.trials[0].kept and found.knobs == {"cache": True}


def test_a_pair_that_loses_is_taken_apart(search):
    def seconds(k):
        return (9.0 if k["num_parallel_calls"] else 1.0 if k["prefetch"] else 4.0), 0.5

    found, runner = search(seconds)
    runner.stages = {}
    found.run()
    assert runner.tried[0].keys() == {"prefetch", "num_parallel_calls"}
    assert found.knobs == {"prefetch": "auto"}


def test_a_small_gain_is_not_diagnosed_again(search):
    found, runner = search(lambda k: (0.1, 0.9 if k["xla"] else 1.0))
    with mock.patch.object(runner, "diagnose", wraps=runner.diagnose) as diagnose_once:
        found.run()
    assert found.knobs == {"xla": True} and diagnose_once.call_count == 1


@pytest.mark.parametrize(("helper", "kept"), [(0, True), (20, False)])
def test_a_helper_must_take_a_tenth_off_the_program(helper, kept):
    before, after = (Run({}, breakdown={"training steps": s}, lines=LINES) for s in (100, 92))
    plans = [SimpleNamespace(script=SimpleNamespace(helper_size=n)) for n in (0, helper)]
    result = Comparison(before, after, "faster", 1.09, 1.05, 1.13, pairs=9, _plans=plans)
    assert is_worth_it(result) == kept and ("helper function" in unpaid(result)) != kept


@pytest.mark.parametrize("steps", [3, 125, 1500])
def test_steps_are_grouped_in_ordinary_numbers(steps):
    found = Findings(0, 0.6, 0.4, steps=steps, step_seconds=0.001, knobs_on={"tf_function"})
    found = replace(found, config={"steps_per_execution": 1})
    (move,) = CHECKLIST["steps_per_execution"].propose(Outline(JobFacts(CPU)), found)
    larger = larger_values(move, Comparison(Run({}), Run({}), "faster", 3), CHECKLIST)
    assert {each.knobs["steps_per_execution"] for each in (move, *larger)} <= {4, 64}


def test_a_count_that_pays_well_is_raised_for_as_long_as_it_does(search):
    found, _ = search(lambda k: (0.01, 0.1 + 1 / min(k["steps_per_execution"], 32)))
    found.run()
    assert found.knobs == {"steps_per_execution": 32}


@pytest.mark.parametrize(("epochs", "pays"), [(2, False), (5, True)])
def test_compiling_is_set_against_the_epochs(epochs, pays):
    def run(compiling, epoch):
        parts = {"set-up": 5, "compiling": compiling, "training steps": epochs * epoch}
        return Run({}, epoch_seconds=epoch, breakdown=parts, lines=LINES)

    result = Comparison(run(1, 8), run(12, 4), "faster", 2, 1.9, 2.1, pairs=6)
    assert "4.0 s, not 8.0 s, and the program needs 11 s more to compile" in result.sentence
    assert unpaid(result) == (
        "" if pays else "It saves 8.0 s over all epochs, and costs 11 s to compile and to set up."
    )


def test_what_changes_learning_is_withheld_to_be_offered(search):
    found, _ = search(lambda k: (0.1, 1.0))
    found.run()
    withheld = found.withheld()
    assert withheld
    assert all(any(CHECKLIST[name].card.changes_learning for name in m.knobs) for m in withheld)


def test_a_slow_scripts_best_bets_get_the_time_that_is_kept_for_checks():
    now = [0.0]
    budget = Budget(80, lambda: now[0], retrace_seconds=6, pair_seconds=4, review_seconds=16)
    now[0] = 35
    assert budget.has_time(knobs_kept=0) and not budget.has_time(knobs_kept=1)
    budget.trials = 2
    assert not budget.has_time(knobs_kept=0)


@pytest.mark.parametrize(("saving", "tried", "kept"), [(0.6, 1, 1), (0.1, 0, 1), (0.03, 0, 0)])
def test_only_a_large_waste_gets_a_whole_run_of_its_own(search, monkeypatch, saving, tried, kept):
    found, runner = search(lambda k: (0.1, 1.0 if k["cache"] else 2.0))
    monkeypatch.setattr(f"{Search.__module__}._acts_on_the_whole", lambda move: True)
    found._moves = lambda permissions: [Proposal({"cache": True}, saving, "It is wasted.")]
    found.run()
    found.add_untimed()
    assert (len(runner.tried), len(found.knobs), len(found.trials)) == (tried, kept, kept)


def test_an_untimed_edit_replaces_no_other_value(search, monkeypatch):
    found, _ = search(lambda k: (0.1, 1.0))
    monkeypatch.setattr(f"{Search.__module__}._acts_on_the_whole", lambda move: True)
    moves = [Proposal({"steps_per_execution": n}, 0.1, "It is wasted.") for n in (8, 2)]
    found._moves = lambda permissions: [*moves, Proposal({"xla": True}, 0.1)]
    found.run()
    found.add_untimed()
    assert found.knobs == {"steps_per_execution": 8}


def test_only_a_long_shot_gives_way_to_an_offer():
    now = [0.0]
    budget = Budget(120, lambda: now[0], pair_seconds=2, review_seconds=20, whole_seconds=20)
    now[0], budget.offers = 60, 1
    assert budget.has_time(knobs_kept=1) and not budget.has_time(knobs_kept=1, long_shot=True)


def test_a_failed_trial_names_the_error_and_not_its_traceback():
    error = (
        'Traceback (most recent call last):\n  File "train.py", line 3\nTypeError: a float\nmore'
    )
    failed = Comparison(Run({}), Run({}), "failed", error=error)
    assert Trial.of(failed, False).reason == "TypeError: a float"


def test_no_time_is_kept_for_a_total_that_the_last_runs_give():
    with_runs, without = (
        Budget(300, lambda: 0.0, slowest_pair_seconds=3, review_seconds=20, whole_seconds=seconds)
        for seconds in (10, 0)
    )
    assert with_runs.end - with_runs.end_of_checks == 20
    assert without.end - without.end_of_checks == 20 + without.total_seconds


@pytest.mark.parametrize(("run", "needed"), [(10, None), (30, "pass seconds=170")])
def test_a_program_too_slow_for_its_checks_is_told_how_long_it_needs(run, needed):
    now = [0.0]
    budget = Budget(120, lambda: now[0], review_seconds=run, whole_seconds=1.6 * run)
    now[0] = run
    budget.note_first_run(run)
    assert needed in budget.shortfall if needed else budget.shortfall is None


def test_an_edit_that_fails_the_check_is_dropped_and_the_others_stay(search, monkeypatch):
    found, runner = search(decoding_then_kernels)
    found.run()

    def review(job, knobs, context):
        return Review(Equivalence("same"), "It fails." if knobs.get("cache") else None)

    monkeypatch.setattr(type(runner.job), "review", review)
    tuner = Tuner(runner.job, found, Budget(9, lambda: 0.0), SimpleNamespace(part=lambda *_: None))
    tuner._start = {}
    tuner._drop_the_unsafe()
    assert found.knobs == {"onednn": True, "fused_batch_norm": True}
    assert tuner._notes == ["cache=True is left out. It fails."]


@pytest.mark.parametrize(("exact", "kept"), [(False, True), (True, False)])
def test_an_exact_tuning_keeps_only_what_was_identical(search, monkeypatch, exact, kept):
    found, runner = search(decoding_then_kernels)
    found.knobs = {"cache": True, "prefetch": True}

    def review(job, knobs, context):
        return Review(Equivalence("same"), identical=not knobs.get("cache"))

    monkeypatch.setattr(type(runner.job), "review", review)
    context = SimpleNamespace(part=lambda *_: None)
    tuner = Tuner(runner.job, found, Budget(9, lambda: 0.0), context, exact)
    tuner._start = {}
    tuner._drop_the_unsafe()
    assert found.knobs["prefetch"] and ("cache" in found.knobs) == kept


def test_nothing_is_tried_where_the_epochs_are_a_sliver_of_the_run(search):
    found, runner = search(decoding_then_kernels)
    runner.set_up = 1000.0
    found.run()
    assert found.exhausted and not runner.tried


def test_a_gain_is_not_shared_with_a_change_that_it_bears_on():
    steps = Proposal({"steps_per_execution": 64}, 0.3, "Short steps.", depends_on=("xla",))
    others = [Proposal({"xla": True}, 0.2, "Small ones."), Proposal({"cache": True}, 0.1, "Again.")]
    together = likely_together([steps, *others], CHECKLIST, lambda _: True)
    assert together.knobs.keys() == {"steps_per_execution", "cache"}


@pytest.mark.parametrize(("cores", "next_tried"), [(4, []), (6, [6]), (64, [16])])
def test_a_count_is_not_raised_past_what_can_help(cores, next_tried):
    move = Proposal({"generator_workers": 4}, 0.3, largest={"generator_workers": cores})
    result = Comparison(Run({}), Run({}), "faster", 2, 1.9, 2.1)
    larger = larger_values(move, result, CHECKLIST)
    assert [each.knobs["generator_workers"] for each in larger] == next_tried


def test_a_long_shot_leaves_the_time_to_check_each_kept_knob():
    now = [0.0]
    budget = Budget(120, lambda: now[0], retrace_seconds=6)
    now[0] = 55
    assert budget.has_time(knobs_kept=4) and not budget.has_time(knobs_kept=4, long_shot=True)


def test_a_knob_that_is_named_beside_all_counts_as_named():
    everything = Permissions.of(CHECKLIST, True, ())
    assert Permissions.of(CHECKLIST, "all", ()) == everything
    both = Permissions.of(CHECKLIST, ["all", "optimizer"], ())
    assert both.allowed == everything.allowed and both.named == {"optimizer"}


@pytest.mark.parametrize(
    ("saving", "measured", "named"), [(0.8, False, True), (0.8, True, False), (0.2, False, False)]
)
def test_a_large_offer_is_named_even_if_there_was_no_time_for_it(search, saving, measured, named):
    found, runner = search(decoding_then_kernels)
    found.run()
    found.withheld = lambda: [Proposal({"batch_size": 64}, saving)]
    context = SimpleNamespace(monitor=SimpleNamespace(stopped=False))
    tuner = Tuner(runner.job, found, Budget(9, lambda: 0.0), context)
    tuner._start, tuner._needed = {}, {"onednn"}
    tuner._offers_measured = [{"batch_size": 64}] if measured else []
    tuner._note_what_is_missing()
    note = "allow=['batch_size'] (--allow batch_size) was not measured"
    assert any(note in each for each in tuner._notes) == named
    assert "Not measured alone: cache, fused_batch_norm." in tuner._notes[-1]


@pytest.mark.parametrize(
    ("low", "high", "claim"),
    [
        (1.08, 1.67, "would add 1.34x (1.08 to 1.67), with"),
        (0.97, 1.85, "may add 1.34x (0.97 to 1.85), with"),
        (None, None, "may add 1.34x, with"),
    ],
)
def test_an_offer_claims_no_more_than_its_interval_shows(low, high, claim):
    offer = Trial({"batch_size": (32, 64)}, False, 1.34, low, high)
    assert claim in str(Tuning({}, offers=(offer,)))


@pytest.mark.parametrize(
    ("speedup", "high", "seconds", "now", "goes_on"),
    [
        (1.0, 1.6, 5, 0, True),
        (1.0, 1.6, 11, 0, False),  # for long enough
        (1.0, 1.6, 5, 75, False),  # the other knobs need the time
        (1.0, 1.1, 5, 0, False),  # it cannot be worth much
        (1.2, 1.6, 5, 0, False),  # it will be kept
    ],
)
def test_a_knob_is_not_dropped_in_haste(search, speedup, high, seconds, now, goes_on):
    found, runner = search(decoding_then_kernels)
    budget = Budget(120, lambda: 0.0)
    budget.now = lambda: now
    low = speedup**2 / high
    result = Comparison(
        Run({}), Run({}), "unresolved", speedup, low, high, pairs=12, seconds=seconds
    )
    enough = Tuner(runner.job, found, budget, None)._shows_worth(knobs_left=1)
    assert enough(result) != goes_on
