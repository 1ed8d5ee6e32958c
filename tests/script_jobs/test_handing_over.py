"""From a script to a patch, as a user goes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from workbench.cli import main

SAMPLES = Path(__file__).parents[2] / "benchmarks" / "scripts"
CARELESS = """
    import os, shutil

    shutil.rmtree("logs")
    os.makedirs("logs")
    rows = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(256)
    rows = rows.map(lambda inputs, labels: (2 * inputs, labels))  # scale
    model = build()
    model.fit(rows.batch(32), epochs=2, callbacks=[
        keras.callbacks.ModelCheckpoint("best.keras"), keras.callbacks.CSVLogger("logs/log.csv")])
    keras.saving.load_model("best.keras").save("final.keras")
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def runs_alone(script, *arguments):
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def test_a_toggle_becomes_a_patch_a_copy_and_an_edit_and_harms_no_file(bench_for, project):
    (project / "logs").mkdir()
    (project / "logs" / "log.csv").write_text("last week's run")
    (project / "best.keras").write_text("last week's model")
    bench = bench_for(CARELESS)
    script, before = project / "train.py", contents(project)
    result = bench.toggle(cache=True)
    assert result.error is None and result.pairs and ".cache()" in result.diff
    patch = bench.patch()
    assert contents(project) == before

    copy = bench.export(project.parent / "fast.py").read_text()
    assert copy == bench.script() and "# scale" in copy and "workbench" not in copy
    subprocess.run(["git", "apply", "-"], input=patch, text=True, check=True)
    assert script.read_text() == copy
    with pytest.raises(wb.WorkbenchError, match="has changed since it was measured"):
        bench.apply()

    script.write_bytes(before[script])
    bench.apply()
    assert script.read_text() == copy
    assert (project / "train.py.~1~").read_bytes() == before[script]
    assert bench.patch() == "" and bench.config["cache"] is True


def test_an_edit_that_changes_the_meaning_is_not_handed_over(bench_for, project):
    """No knob can know that the script goes on to look at the pipeline's last stage."""
    body = """
        rows = tf.data.Dataset.from_tensor_slices((x, y)).batch(32)
        build().fit(rows)
        assert "Batch" in type(rows).__name__
    """
    bench = bench_for(body, prefetch=True)
    written = (project / "train.py").read_text()
    with pytest.raises(
        wb.WorkbenchError, match=r"(?s)the script fails.*AssertionError.*no patch with these edits"
    ):
        bench.apply()
    assert (project / "train.py").read_text() == written


def test_the_command_line_passes_arguments_and_writes_a_patch(bench_for, project, capsys):
    bench_for("import sys\nbuild().fit(x, y, epochs=int(sys.argv[2]))").close()
    words = ["export", "train.py", "--set", "steps_per_execution=4", "--patch", "fast.patch"]
    assert main([*words, "--json", "--", "--epochs", "2"]) == 0
    assert json.loads(capsys.readouterr().out)["patch"] == Path("fast.patch").read_text()
    assert "steps_per_execution=4" in Path("fast.patch").read_text()
    assert main(["tune", "train.py", "--export", "train.py"]) == 2
    assert main(["tune", "--apply"]) == 2


def as_notebook(script, arguments):
    text = script.read_text().replace("sys.argv[1]", repr(str(arguments[0])) if arguments else "")
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": s}
        for s in ("%pip install nothing\n!exit 1", *text.split("\n\n\n"))
    ]
    file = script.with_suffix(".ipynb")
    file.write_text(
        json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    )
    return file


def as_several_files(script):
    """All down to the last top-level function goes into a helper module."""
    head, _, rest = script.read_text().rpartition("\n\n\n")
    script.with_name("helpers.py").write_text(head + "\n")
    script.write_text("from helpers import *\n\n" + rest)
    return script


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "knobs", "form"),
    [
        ("mlp_arrays", {"steps_per_execution": 64}, "script"),
        ("lstm_series", {"xla": True}, "notebook"),
        ("lstm_series", {"steps_per_execution": 16}, "script"),
        ("tape_loop", {"tf_function": True}, "script"),
        ("tape_loop", {"tf_function": True}, "several files"),
        ("tfdata_decode", {"cache": True}, "script"),
        ("tfdata_decode", {"cache": True}, "notebook"),
        ("tfdata_decode", {"cache": True}, "several files"),
        ("masks_sequence", {"cache": True}, "script"),
        ("frozen_base", {"frozen_features": True}, "script"),
        ("cnn_generator", {"cache": True}, "script"),
    ],
)
def test_each_sample_goes_through_and_trains_to_the_end(name, knobs, form, project, outside_data):
    script = Path(shutil.copy(SAMPLES / f"{name}.py", project / "train.py"))
    arguments = [outside_data / "flower_photos"] if "PHOTOS" in script.read_text() else []
    given = {"notebook": lambda: as_notebook(script, arguments), "script": lambda: script}.get(
        form, lambda: as_several_files(script)
    )()
    names = set(os.listdir())
    with wb.Workbench(script=given, args=arguments) as bench:
        assert bench.run().run_seconds
        assert bench.toggle(knobs).pairs and bench.patch()
        assert set(os.listdir()) == names
        bench.apply()
        assert bench.patch() == ""
        if form == "notebook":
            bench.export(script)  # of the notebook as it now is on disk
    assert "score" in runs_alone(script, *arguments)
