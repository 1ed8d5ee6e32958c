import dataclasses
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from workbench.common.drawing import Result
from workbench.data.check import DataCheck
from workbench.diagnostics.doctor import Checkup, Finding
from workbench.studies.gate import Gate
from workbench.views.charts.chart import to_png

SAVED = sorted((Path(__file__).parents[1] / "storage").glob("study-1*.json"))
HOSTILE = '<img src=x onerror="go()"> $\\frac{$'


def data_check(*classes):
    return DataCheck("photos", 9, classes, tuple(range(1, len(classes) + 1)), 0, 0, 100, ())


def test_a_data_check_plots_its_classes():
    axes = data_check("cats", "dogs").plot().axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["cats", "dogs"]
    assert [bar.get_width() for bar in axes.patches] == [1, 2]
    assert "1,000 classes" in data_check(*map(str, range(1000))).plot().axes[0].get_xlabel()
    assert to_png(data_check(HOSTILE, "not utf-8 \udce9").plot())


def test_a_checkup_plots_its_findings():
    findings = (Finding("GPU", "ok", ""), Finding("Driver", "problem", "", "Update it."))
    axes = Checkup(findings, {}).plot().axes[0]
    statuses = [label.get_text() for label in axes.get_xticklabels()]
    assert [statuses[line.get_xdata()[0]] for line in axes.lines] == ["ok", "problem"]


def test_every_kind_of_result_has_a_chart(outside_data):
    every = (each for file in SAVED for each in wb.load(file).results[::-1])
    saved = {type(each): each for each in every if getattr(each, "pairs", None) != 0}
    results = [
        *saved.values(),
        Gate(saved[wb.Comparison], 5),
        data_check("cats"),
        Checkup((Finding("GPU", "ok", ""),), {}),
        wb.profile(outside_data / "traces" / "nvidia-smi-no-header.csv"),
    ]
    assert set(Result.__subclasses__()) <= set(map(type, results))
    assert all(each.plot().axes for each in results)


def test_a_result_without_figures_has_no_chart_and_its_text_stays_text():
    run = wb.Run({}, error=HOSTILE)
    with pytest.raises(wb.WorkbenchError, match="There is no chart"):
        run.plot()
    page = run._repr_mimebundle_()["text/html"]
    assert "&lt;img src=x" in page and "<img" not in page


def test_to_dict_is_plain_json():
    run = wb.Run({"shape": (1, 2), "file": Path("a")}, 2.0, high=math.inf, loss=math.nan)
    document = dataclasses.replace(wb.Comparison(run, run, "same"), notes=("a",)).to_dict()
    assert json.loads(json.dumps(document, allow_nan=False)) == document
    assert document["after"]["config"] == {"shape": [1, 2], "file": "a"}
    assert document["after"]["loss"] is None and not any(key[0] == "_" for key in document)


def test_matplotlib_is_loaded_only_to_draw():
    code = (
        "import sys, workbench as wb, workbench.views.panel\n"
        f"wb.Workbench, repr(wb.load({str(SAVED[0])!r}))\n"
        "print({'matplotlib', 'tensorflow'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
