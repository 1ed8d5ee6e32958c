import dataclasses
import inspect
import json
import re
from pathlib import Path

import pytest

import workbench as wb
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.report import Profile, open_recording
from workbench.studies.storage.format import KINDS
from workbench.studies.storage.study import History
from workbench.views.charts.breakdown import breakdown_figure
from workbench.views.html.markup import code
from workbench.views.html.profile import run_sections

ROOT = Path(__file__).parents[2]
PRIVATE = "A fifth of /home/ada/secret-client/photos is held out."


def test_the_report_opens_with_a_summary_and_says_each_note_once(tmp_path):
    study = wb.load(ROOT / "tests" / "storage" / "study-1.json")
    noted = {id(each): dataclasses.replace(each, notes=(PRIVATE,)) for each in study.history}
    inner_run = wb.Run({"inner": True}, 123456.0, notes=(PRIVATE,))
    results = (*(noted.get(id(each), each) for each in study.results), inner_run)
    study = dataclasses.replace(
        study, results=results, _history=tuple(noted.values()), date="2026-03-01T10:00:00+0000"
    )
    page = study.report(tmp_path / "report.html").read_text()
    order = ["2026-03-01", "What was slow", "What was changed", "What it gained", 'class="wb-added']
    assert [page.index(each) for each in order] == sorted(page.index(each) for each in order)
    assert page.index(order[-1]) < page.index("<svg")
    assert page.count("is held out.") - page.count("fifth is held out") == 1
    assert "secret-client" not in page and "123,456" not in page


def test_a_comparison_is_drawn_as_its_change_with_the_interval():
    sides = wb.Run({}, 300.0, 190.0, 480.0), wb.Run({}, 400.0, 260.0, 640.0)
    throughput, _, change = wb.Comparison(*sides, "faster", 1.35, 1.11, 1.65, pairs=9).plot().axes
    assert not throughput.lines  # the sides' own intervals would overlap
    assert [1.11, 1.65] in [list(line.get_xdata()) for line in change.lines]
    assert change.get_xlim()[0] < 1 and "1.35x" in change.get_title("left")


def test_timelines_agree_with_the_verdict_however_far_apart_they_were_traced(outside_data):
    bert = open_recording(outside_data / "traces" / "bert-8gpu.xplane.pb")
    then = Evidence(examples_per_second=100.0, step_seconds=0.5)
    profile = dataclasses.replace(bert, evidence=then)
    page = run_sections(wb.Run({}, 200.0, profile=profile), wb.Run({}, 100.0, profile=profile))
    row = re.search(r"Changed most.*?<tbody>(.*?)</tr>", page["Timeline"]())[1]
    before, after = map(float, re.findall(r">([\d.]+)</td>", row))
    assert before / after == pytest.approx(2, rel=0.01)


def test_the_parts_of_a_run_are_drawn_largest_first():
    parts = {"set-up": 2.0, "callback $\\x{$": 6.0, "training steps": 2.0, "validation": 0.001}
    axes = breakdown_figure(wb.Run({}, breakdown=parts, run_seconds=10.0)).axes[0]
    assert [bar.get_width() for bar in axes.patches] == [6, 2, 2, 0.001]
    assert axes.texts[0].get_text() == "6.0 s, 60%" and breakdown_figure(wb.Run({})) is None


def test_a_diff_names_each_file():
    diff = "".join(f"--- {n}\n+++ {n}\n@@ -1 +1 @@\n--- a\n+b\n" for n in ("a.py", "In [3]"))
    lines = re.findall(r'class="(.*?)">(.*?)<', code(diff, diff=True))
    assert [text for kind, text in lines if kind == "wb-file"] == ["a.py", "In [3]"]
    assert lines.count(("wb-removed", "--- a")) == 2


def test_the_shipped_notebook_does_not_look_run():
    cell = json.loads((ROOT / "notebooks" / "workbench.ipynb").read_text())["cells"][0]
    assert (cell["outputs"], cell["execution_count"]) == ([], None)


@pytest.mark.parametrize("cls", [wb.Workbench, wb.Study, History, Profile, *KINDS.values()])
def test_every_public_call_explains_each_argument(cls):
    for name, call in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_"):
            for argument in [*inspect.signature(call).parameters][1:]:
                assert re.search(rf"^ +\**{argument}: ", call.__doc__, re.M), (name, argument)
