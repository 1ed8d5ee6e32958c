import csv
import io
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.equivalence.findings import Equivalence
from workbench.measure.sentences import outcome
from workbench.studies.storage.format import KINDS, saved_form
from workbench.studies.storage.study import History

SAVED = Path(__file__).with_name("study-1.json")  # as format 1 wrote it: never regenerate it
EVERY = sorted(SAVED.parent.glob("study-*.json"))
KILLED = """
import os, sys, tests.timing, workbench as wb
tests.timing.shorten_windows()
bench = wb.Workbench(sys.argv[1], image_size=8, batch_size=8)
bench.save(sys.argv[2])
bench.toggle(batch_size=1)
os.kill(os.getpid(), 9)
"""


def holds(whole, part):
    """Whether every saved value is there. A later version may add more."""
    if isinstance(part, dict):
        return all(key == "samples" or holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_every_kind_of_result_is_in_a_saved_file():
    assert {type(each) for file in EVERY for each in wb.load(file).results} == set(KINDS.values())


@pytest.mark.parametrize("file", EVERY, ids=lambda file: file.name)
def test_a_format_1_study_opens_whole_and_draws(tmp_path, file):
    study, document = wb.load(file), json.loads(file.read_text())
    assert holds([saved_form(result) for result in study.results], document["results"])
    assert study.to_dict() == document and study.history[0].verdict == "faster"
    page = study.report(tmp_path / "report.html").read_text()
    assert page.count("<svg") > 3 and study.machine["cpu"] in page and "wb-added" in page
    assert not re.search(r'<script|<link|(src|href)="(?!#|data:)', page)


def test_the_judges_verdict_is_saved_with_a_result(tmp_path):
    document, verdict = json.loads(SAVED.read_text()), Equivalence("unchecked", ("Why.",))
    judged = [index for index, x in enumerate(wb.load(SAVED).results) if hasattr(x, "equivalence")]
    for index in judged:
        result = wb.load(SAVED).results[index]
        assert result.equivalence is None
        document["results"][index] = saved_form(replace(result, equivalence=verdict))
    (file := tmp_path / "study.json").write_text(json.dumps(document))
    results = [wb.load(file).results[index] for index in judged]
    assert {each.equivalence for each in results} == {verdict}
    assert {KINDS["tuning"], KINDS["comparison"]} <= set(map(type, results))


def test_loading_needs_no_tensorflow():
    code = "import sys, workbench as wb; wb.load(sys.argv[1]); print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, SAVED], text=True) == "False\n"


def test_a_study_survives_a_killed_kernel(photos, tmp_path):
    done = subprocess.run([sys.executable, "-c", KILLED, photos, tmp_path / "study.json"])
    assert done.returncode == -9
    for study in (wb.load(tmp_path / "study.json"), wb.load()):
        assert [result.changes for result in study.history] == [{"batch_size": (8, 1)}]


def test_undone_toggles_and_an_earlier_study_are_kept(bench, tmp_path):
    (file := tmp_path / "study.json").write_bytes(SAVED.read_bytes())
    bench.save(file)
    result = bench.toggle(shard_mb=5)
    bench.undo()
    study = wb.load(file)
    bench._session.journal._chosen_file = None
    assert study.history == [] and study.results[-1] == result
    assert (tmp_path / "study.json.~1~").read_bytes() == SAVED.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: re.sub(r'"version": 1', '"version": 2', text), "newer version"),
        (lambda text: text.replace('"kind": "race"', '"kind": "os.system"'), "damaged"),
        (lambda text: "[1]", "not a study"),
    ],
)
def test_a_bad_file_gets_a_clear_message_and_is_left_as_it_is(bench, tmp_path, change, message):
    (file := tmp_path / "study.json").write_text(text := change(SAVED.read_text()))
    for action in (wb.load, bench.save):
        with pytest.raises(wb.WorkbenchError, match=message):
            action(file)
    assert file.read_text() == text


@settings(max_examples=60)
@given(st.data(), st.none() | st.text(max_size=3) | st.integers(-2, 99) | st.just([]) | st.just({}))
def test_any_changed_value_is_read_or_refused(tmp_path_factory, data, value):
    document = owner = json.loads(SAVED.read_text())
    while True:
        key = data.draw(
            st.sampled_from(list(owner if isinstance(owner, dict) else range(len(owner))))
        )
        if not (isinstance(owner[key], dict | list) and owner[key]):
            break
        owner = owner[key]
    owner[key] = value
    (file := tmp_path_factory.getbasetemp() / "changed.json").write_text(json.dumps(document))
    try:
        assert wb.load(file).to_dict() == document
    except wb.WorkbenchError as error:
        assert str(file) in str(error)


def test_other_machines_stand_side_by_side():
    here = wb.load(SAVED)
    there = replace(here, machine={**here.machine, "cpu": "<b>other</b>"}, results=here.results[:1])
    head, first, *rest = here.beside(there).table()
    assert "other" in head[2] and first[2] == outcome(here.results[0]) and rest[0][2] == "not tried"
    assert "<b>" not in here.beside(there)._repr_html_()


def test_the_history_as_a_table_keeps_text_as_text(tmp_path):
    study = wb.load(SAVED)
    hostile = replace(study.history[0], error='=cmd()<script>"\n', verdict="failed")
    history = History([*study.history, hostile])
    rows = list(csv.DictReader(io.StringIO(history.to_csv(), newline="")))
    assert rows[-1]["error"] == "'" + hostile.error
    assert [float(row["speedup"]) for row in rows] == list(history.to_dataframe()["speedup"])
    page = replace(study, results=(hostile,), _history=(hostile,)).report(tmp_path / "r.html")
    assert "<script>" not in page.read_text()
