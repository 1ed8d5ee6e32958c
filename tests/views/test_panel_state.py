"""The panel's state, on a real workbench whose timings are made up so that they take no time."""

import html
import random
import re
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

import workbench as wb
from workbench import session
from workbench.common.folders import cache_folder
from workbench.common.writing import replace_file
from workbench.knobs.checklist import changes_between
from workbench.measure import sentences
from workbench.measure.monitor import Progress
from workbench.measure.results import not_measured
from workbench.runtime.protocol import Failure
from workbench.studies import toggling
from workbench.studies.inference.result import Inference, Variant
from workbench.studies.storage.journal import Journal
from workbench.views.panel import inference, studies, tabs, task_queue
from workbench.views.panel.code import CodePage
from workbench.views.panel.panel import Panel
from workbench.views.panel.snapshot import PanelState

BOXES = ("prefetch", "num_parallel_calls", "cache", "data_defaults", "interleave", "multiple_of_8")
FAILING_RATE = 7.0


class Driver:
    """A comparison lasts until `gate` is set, or until it is stopped."""

    def __init__(self, bench, in_callback=False):
        self.bench, self.panel = bench, Panel(bench, in_callback)
        self.gate, self.timing = threading.Event(), threading.Event()
        self.gate.set()

    def compare(self, before, after, job, profiler, context, seconds=None, earlier=None):
        if after.config["learning_rate"] == FAILING_RATE:
            return not_measured(before.config, after.config, Failure("The loss is NaN."))
        runs = wb.Run(before.config, 100.0), wb.Run(after.config, 200.0)
        changes = changes_between(before.config, after.config)
        result = wb.Comparison(*runs, "unresolved", 2.0, 0.9, 4.0, 1.0, 3, changes)
        result = replace(result, _plans=(before, after))
        context.monitor.report("timing", "Measuring", 0.5, result)
        self.timing.set()
        while not self.gate.wait(0.002):
            if context.monitor.stopped:
                return result
        context.monitor.report("verdict", "", None, result := replace(result, verdict="faster"))
        return result

    def parts(self, name):
        return self.panel._checklist._rows[name]._control.parts

    def tick(self, name):
        self.parts(name)[0].value = not self.parts(name)[0].value

    def enter(self, name, text):
        self.parts(name)[0].value = text

    def click(self, name):
        button = getattr(self.panel, f"_{name}")
        if not button.disabled and button.layout.display != "none":
            button.click()

    def hold(self, action, *arguments):
        """Returns in the middle of the measurement that the action starts."""
        self.gate.clear()
        self.timing.clear()
        action(*arguments)
        assert self.timing.wait(30)

    def settle(self):
        """The knobs that each row of the history changed."""
        self.gate.set()
        while thread := self.panel._tasks._thread:
            thread.join()
        self.panel._refresh()
        return [", ".join(row.changes) for row in self.bench.history]

    @property
    def banner(self):
        return html.unescape(self.panel._verdict.value)


@pytest.fixture
def make(monkeypatch):
    monkeypatch.setattr(session, "warm_workers", lambda *_: None)
    monkeypatch.setattr(task_queue, "BURST_SECONDS", 0.005)
    monkeypatch.setattr(tabs, "_result_page", lambda result, _: result.sentence if result else "")
    monkeypatch.setattr(tabs, "_history_chart", lambda _: "")
    made = []

    def make(in_callback=False, **job):
        bench = wb.Workbench(**{"image_size": 8, "batch_size": 30, **job})
        bench.script()
        made.append(Driver(bench, in_callback))
        monkeypatch.setattr(toggling, "compare_plans", made[-1].compare)
        return made[-1]

    yield make
    for each in made:
        each.settle()
        each.bench.close()


@pytest.fixture
def ui(make):
    return make()


def test_undo_takes_back_exactly_one_thing(ui):
    ui.tick("cache")
    ui.settle()
    ui.hold(ui.tick, "prefetch")
    ui.click("undo")
    assert ui.settle() == ["cache"] and not ui.parts("prefetch")[0].value
    ui.enter("learning_rate", str(FAILING_RATE))
    assert ui.settle() == ["cache", "learning_rate"]
    ui.click("undo")
    assert ui.settle() == ["cache"]
    ui.hold(ui.tick, "prefetch")
    ui.hold(ui.tick, "data_defaults")
    ui.click("undo")
    assert ui.settle() == ["cache", "prefetch"]


def test_redo_takes_back_undo_and_reset_until_the_next_toggle(ui):
    for name in ("cache", "prefetch"):
        ui.tick(name)
        ui.settle()
    for button, rows in [("undo", 1), ("reset", 0), ("redo", 1), ("redo", 2), ("undo", 1)]:
        ui.click(button)
        assert len(ui.settle()) == rows
    ui.tick("data_defaults")
    assert ui.settle() == ["cache", "data_defaults"] and ui.panel._redo.disabled


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("learning_rate", "fast", "a number above 0"),
        ("batch_size", "", "a whole number"),
        ("batch_size", "1000000", "fewer than a batch"),
        ("learning_rate", str(FAILING_RATE), "The loss is NaN"),
    ],
)
def test_a_bad_value_leaves_a_good_tick_that_is_running(ui, name, text, said):
    start = ui.bench.config
    ui.hold(ui.tick, "cache")
    ui.enter(name, text)
    ui.settle()
    assert changes_between(start, ui.bench.config) == {"cache": (False, True)}
    assert said in ui.banner and ui.parts(name)[0].value == repr(start[name])


def test_only_stop_ends_a_study_and_other_clicks_wait_for_it(ui, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("mine")
    results = []
    study = ui.panel._starter("study")
    ui.hold(study, "Comparing", lambda: results.append(ui.bench.compare({}, {"prefetch": 2})))
    ui.tick("cache")
    ui.panel._code._export.click()
    ui.panel._studies._save()
    assert "Next: cache, Export, Saving" in ui.panel._message.value
    assert ui.settle() == ["cache"] and results[0].verdict == "faster"
    assert (tmp_path / "train.py").read_text() == "mine" and not [*tmp_path.glob("*~")]
    assert ".cache()" in (tmp_path / "train_2.py").read_text()
    assert len(wb.load(tmp_path / "study.json").history) == 1


def test_a_click_does_not_end_a_call_from_a_cell(ui):
    results = []
    cell = threading.Thread(target=lambda: results.append(ui.bench.compare({}, {"prefetch": 2})))
    ui.hold(cell.start)
    for name in ("cache", "data_defaults"):
        ui.tick(name)
        time.sleep(0.05)
    assert ", ".join(ui.settle()) == "cache, data_defaults" and results[0].verdict == "faster"


def test_the_code_tab_offers_no_way_to_edit_before_it_is_drawn(ui):
    toolbar = CodePage(ui.bench, lambda label, work: None).root.children[0]
    assert [x.description for x in toolbar.children if x.layout.display != "none"] == ["Export"]


def test_work_can_run_in_the_callback(make):
    ui = make(in_callback=True)
    ui.tick("cache")
    assert len(ui.bench.history) == 1 and "cache: 2.0x faster" in ui.banner


def test_a_double_click_that_has_waited_for_its_first_half_asks_once(make, monkeypatch):
    ui, ran = make(in_callback=True), []
    start = time.monotonic() + 60
    clock = SimpleNamespace(monotonic=lambda: start + 0.7 * len(ran), sleep=time.sleep)
    monkeypatch.setattr("workbench.views.panel.task_queue.time", clock)
    for _ in range(2):
        ui.panel._tasks.do("study", "Sweeping", lambda: ran.append(None))
    assert len(ran) == 1


def test_a_fold_has_its_rows_while_it_is_open_and_they_close_with_the_panel(ui):
    ui.settle()
    checklist = ui.panel._checklist
    header, content = checklist._folds["Not for this job"].root.children
    assert not content.children
    header.click()
    ui.settle()
    assert (row := checklist._rows["tf32"].root) in content.children
    header.click()
    assert not content.children and row.comm
    ui.panel.close()
    assert not row.comm


def test_the_batch_that_is_used_is_shown(ui):
    ui.tick("multiple_of_8")
    ui.settle()
    assert "The batch used is 32" in ui.panel._checklist._rows["batch_size"]._card.value


def test_a_study_is_resumed_only_by_the_same_job(make, tmp_path):
    first = make(seed=41)
    for knobs in ({"cache": True}, {"learning_rate": FAILING_RATE}, {"batch_size": 16}):
        first.bench.toggle(knobs)
    file = first.bench.save(tmp_path / "study.json")
    again = make(seed=41).bench
    again.resume()
    assert again.config == first.bench.config and again.study.diff == first.bench.study.diff
    assert [r.sentence for r in again.history] == [r.sentence for r in first.bench.history]
    again.toggle(prefetch=True)
    assert ".cache()" in again.study.diff and ".prefetch(" in again.study.diff
    for _ in range(2):
        again.undo()
    assert again.config["batch_size"] == 30 and again.config["cache"] is True
    for job, reason in [({"seed": 42}, "code or data changed"), ({"batch_size": 8}, "other knobs")]:
        other = make(**{"seed": 41, **job}).bench
        with pytest.raises(wb.WorkbenchError, match=reason):
            other.resume(file)
        with pytest.raises(wb.WorkbenchError, match="No earlier study"):
            other.resume()


@pytest.mark.parametrize("seed", range(4))
def test_what_is_shown_is_what_is_set_after_any_actions(ui, seed):
    dice, start = random.Random(seed), ui.bench.config
    actions = [
        *(lambda name=name: ui.tick(name) for name in BOXES),
        *(lambda name=name: ui.click(name) for name in ("undo", "undo", "redo", "reset")),
        *(lambda name=name: ui.click(name) for name in ("stop", "longer")),
        lambda: ui.enter("learning_rate", dice.choice(["0.02", "0.03", "x", str(FAILING_RATE)])),
        lambda: ui.enter("batch_size", dice.choice(["8", "30", "-1", "1000000"])),
        ui.gate.set,
        ui.gate.clear,
    ]
    for _ in range(15):
        for _ in range(dice.randint(1, 7)):
            dice.choice(actions)()
            time.sleep(dice.choice([0, 0, 0.004, 0.03]))
        ui.settle()
        config, history = ui.bench.config, ui.bench.history
        for name in BOXES:
            box, menu = ui.parts(name)
            assert box.value == bool(config[name]) == (menu.label != "off")
        for name in ("learning_rate", "batch_size"):
            assert ui.parts(name)[0].value == repr(config[name])
        reached = start
        for row in history:
            assert row.before.config == reached
            reached = reached if row.error else row.after.config
        assert reached == config and "workbench failed" not in ui.banner
        said = sentences.outcome(history[-1]) if history else "Finding what is slow|Not diagnosed"
        assert said in ui.banner if history else re.search(said, ui.banner)
        standing = [row.sentence for row in history if not row.error]
        assert html.unescape(ui.panel._tabs._pages["Result"].value) == "".join(standing[-1:])
        assert ui.panel._tabs._history.value.count("<tr") == len(history) + bool(history)
        assert ui.panel._undo.disabled == (not history) and ui.panel._stop.layout.display == "none"


def test_an_inference_study_that_is_stopped_hides_no_measured_variant(ui):
    def table(*names):
        return Inference(tuple(Variant(name, {"model": None}, latency_ms=1.0) for name in names))

    tables = [table("a", "b"), table("a", "b", "c"), table("a"), Inference(error="Stopped.")]
    for each in tables:
        ui.bench._session.keep(each)
    assert inference._tables(PanelState.of(ui.bench)) == tables[:0:-1]


def test_a_diagnosis_that_nobody_asked_for_hides_no_saved_study(ui):
    journal, run = Journal(ui.bench._session.hardware), wb.Run(ui.bench.config)
    before = set(cache_folder("studies").iterdir())
    journal.add_unasked(run)
    journal.keep_current(journal.study({}, run.config, []))
    assert set(cache_folder("studies").iterdir()) == before
    journal.start_key = "the start"
    journal.add(run)
    journal.keep_current(journal.study({}, run.config, []))
    assert len(Journal(ui.bench._session.hardware).latest_with("the start").results) == 2


def test_the_panel_replaces_no_model_and_names_each_backup(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "model.keras").write_text("theirs")
    assert inference._free_name() == "model_2"
    assert "kept as model.keras.~1~" in studies._written(lambda x: replace_file(x, b"new"), file)


def test_the_banner_never_goes_back_from_a_verdict(ui):
    said = []
    ui.panel._verdict.observe(lambda change: said.append(change.new), "value")
    ui.tick("cache")
    ui.settle()
    first = next(at for at, text in enumerate(said) if "x faster" in text)
    assert all("x faster" in text for text in said[first:])


def test_the_panel_is_not_at_rest_before_its_first_diagnosis(ui):
    for phase in ("prepared", "studying", "prepared"):
        ui.panel._on_progress(Progress(phase, "Diagnosing the job", background=True))
        assert "Finding what is slow" in ui.banner and ui.panel._retry.layout.display == "none"
    ui.panel._on_progress(Progress("done", background=True))
    assert "Not diagnosed yet" in ui.banner and ui.panel._retry.layout.display is None


def test_a_double_click_asks_once_and_a_later_one_again(ui, monkeypatch):
    ran = []
    ui.hold(ui.tick, "cache")
    for label in ("Sweeping", "Sweeping", "Saving", "Sweeping"):
        ui.panel._tasks.do("study", label, lambda label=label: ran.append(label))
    ui.settle()
    assert ran == ["Sweeping", "Saving", "Sweeping"]
    monkeypatch.setattr(task_queue, "DOUBLE_CLICK_SECONDS", 600)
    for _ in range(2):  # the first has ended by the second
        ui.panel._tasks.do("study", "Export", lambda: ran.append("Export"))
        ui.settle()
    monkeypatch.setattr(task_queue, "DOUBLE_CLICK_SECONDS", 0)
    ui.panel._tasks.do("study", "Export", lambda: ran.append("Export"))
    ui.settle()
    assert ran[3:] == ["Export", "Export"]


def test_the_time_left_counts_down_but_not_while_others_are_waited_for(ui):
    def left(phase, seconds, later):
        ui.panel._on_progress(Progress(phase, "Tuning", seconds_left=seconds))
        ui.panel._progress_at -= later
        return ui.panel._status_line(working=True)

    ui.bench._session.background.wait()
    assert "Up to 60 s left" in left("studying", 100, 42)
    assert "Up to 100 s left" in left("waiting", 100, 42)
    assert "time is up" in left("studying", 10, 42)


def test_a_toggle_after_a_restart_keeps_the_offer_and_the_saved_study(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = make(seed=43)
    first.bench.toggle(cache=True)
    saved = first.bench.save("study.json").read_bytes()
    again = make(seed=43)
    again.bench.toggle(prefetch=True)
    again.bench._session.on_current_job(again.bench._session._look_up)
    again.bench.toggle(batch_size=8)
    again.panel._studies._save()
    again.settle()
    assert again.panel._resuming.layout.display is None and "(cache)" in again.panel._offer.value
    assert (tmp_path / "study.json").read_bytes() == saved and "study_2.json" in again.banner
    again.panel._resuming.children[1].click()
    assert again.settle() == ["cache"] and again.panel._resuming.layout.display == "none"
    again.click("redo")
    assert again.settle() == ["prefetch", "batch_size"]
