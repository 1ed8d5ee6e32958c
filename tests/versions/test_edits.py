"""The history across the user's own edits, Apply and Resume."""

import contextlib
import json

import pytest

import workbench as wb
from tests.views.test_magic import run, shell  # noqa: F401

pytestmark = pytest.mark.made_up_timings

BODY = """
import helper

ds = tf.data.Dataset.from_tensor_slices((x, y)).map(helper.scale).batch(32)
build().fit(ds, epochs=2, verbose=0)
"""
HELPER = "def scale(x, y):\n    return x / 2, y\n"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def kinds(bench):
    return [next(iter(row.changes)) for row in bench.history]


def test_the_history_goes_on_across_an_edit_apply_and_a_restart(bench_for, project):
    (helper := project / "helper.py").write_text(HELPER)
    bench = bench_for(BODY)
    bench.toggle(cache=True)
    with pytest.raises(wb.WorkbenchError, match="no edit to measure"):
        bench.measure_edit()
    helper.touch()
    assert bench.edited_files == ()

    edit(helper, "x / 2", "x / ")
    assert bench.edited_files == bench.overview.edited == ("helper.py",)
    assert "SyntaxError" in bench.measure_edit().error and kinds(bench) == ["cache"]
    edit(helper, "x / ", "x * 0.5")
    row = bench.measure_edit()
    assert bench.history[-1] is row and "+    return x * 0.5, y" in row.diff
    assert row.equivalence.verdict == "same" and row.run_speedup and bench.edited_files == ()
    assert "Both versions train the same" not in bench.report(project / "pr.md").read_text()
    assert "--against BASE --set cache=True" in (project / "pr.md").read_text()
    assert bench.config["cache"] and not bench.overview.can_undo

    total = bench.history.since_start()[-1].speedup
    bench.apply()
    assert kinds(bench) == ["cache", "edit", "apply"] and bench.edited_files == ()
    assert "cache()" in bench.history[-1].diff
    assert bench.history.since_start()[-1].speedup == total
    with pytest.raises(wb.WorkbenchError, match="nothing to measure"):
        bench.measure_longer()
    measured = bench.measure_total()
    assert bench.history.since_start()[-1].speedup == measured.run_speedup
    report = bench.report(project / "pr.md").read_text()
    for expected in (
        "| cache |",
        "Your edit of helper.py",
        "Start to exit",
        "--against BASE",
        "+    return",
    ):
        assert expected in report
    bench.close()

    with wb.Workbench(script="train.py") as again:
        again.resume()
        assert kinds(again) == ["cache", "edit", "apply"] and not again.overview.can_undo
        assert again.history.since_start()[-1].speedup == measured.run_speedup
        assert "x * 0.5" in again.study.diff and "cache()" in again.study.diff
        saved = again.save(project / "study.json")
    edit(helper, "0.5", "0.25")
    with (
        wb.Workbench(script="train.py") as other,
        pytest.raises(wb.WorkbenchError, match="changed"),
    ):
        other.resume(saved)


def test_an_edit_that_is_not_measured_leaves_no_total_until_it_is_taken_back(bench_for, project):
    (helper := project / "helper.py").write_text(HELPER)
    bench = bench_for(BODY)
    bench.toggle(prefetch=True)
    bench.undo()
    assert "No change has been measured" in bench.report(project / "pr.md").read_text()
    bench.redo()
    edit(helper, "2", "3")
    bench.script()
    assert kinds(bench) == ["prefetch", "edit"] and not bench.history.since_start()[-1].known
    edit(helper, "3", "2")
    bench.script()
    assert kinds(bench) == ["prefetch"] and bench.history.since_start()[-1].known
    edit(project / "train.py", ".batch(32)", ".batch(32).prefetch(4)")
    assert bench.script().count("prefetch") == 1  # the knob gives way to the user's own


def test_an_edit_after_an_apply_that_was_cut_short_is_the_users(bench_for, project):
    (helper := project / "helper.py").write_text(HELPER)
    bench = bench_for(BODY, prefetch=True)
    written = (project / "train.py").read_text()
    unwatch = bench.watch(lambda _: (project / "train.py").read_text() != written and bench.stop())
    with contextlib.suppress(wb.WorkbenchError):
        bench.apply()
    unwatch()
    assert bench.edited_files == ()
    edit(helper, "2", "3")
    assert "helper.py" in bench.edited_files


def test_saving_a_notebooks_outputs_is_no_edit(project):
    source = "import keras, numpy\nm = keras.Sequential([keras.layers.Dense(1)])\n"
    source += "m.compile('sgd', 'mse')\nm.fit(numpy.ones((8, 2)), numpy.ones(8), epochs=2)"
    notebook = {"cells": [{"cell_type": "code", "source": source, "execution_count": 1}]}
    (file := project / "mine.ipynb").write_text(json.dumps(notebook))
    with wb.Workbench(script=file) as bench:
        bench.script()
        edit(file, 'count": 1', 'count": 22')
        assert bench.edited_files == ()
        edit(file, "mse", "mae")
        assert bench.edited_files == ("mine.ipynb",)


def test_a_changed_cell_keeps_its_workbench_and_gets_a_row(shell):  # noqa: F811
    cell = "%%workbench -o bench\nm.compile('sgd', 'mse')\nm.fit(x, x, epochs=2, verbose=0)"
    run(shell, "%load_ext workbench", "import keras, numpy\nx = numpy.ones((8, 1))")
    run(shell, "m = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])")
    shell.display_formatter.active_types = ["text/plain"]
    run(shell, cell, cell_id="training")
    with shell.user_ns["bench"] as bench:
        bench.script()
        run(shell, cell.replace("mse", "mae"), cell_id="training")
        assert shell.user_ns["bench"] is bench and bench.edited_files
        row = bench.measure_edit()
        assert row.equivalence.verdict == "differs" and "+m.compile('sgd', 'mae')" in row.diff
