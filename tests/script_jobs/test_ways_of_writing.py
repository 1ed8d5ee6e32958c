"""Scripts that are laid out in other ways than the samples are."""

import json
import textwrap

import pytest

import workbench as wb
from tests.script_jobs.conftest import HEAD
from tests.script_jobs.test_handing_over import runs_alone
from tests.script_jobs.test_loops import quick_run

ROWS = """
def rows():
    data = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(256)
    return data.map(lambda inputs, labels: (2 * inputs, labels)).batch(32)
"""


def test_a_package_with_relative_imports_is_edited_in_both_its_files(project):
    (package := project / "trainer").mkdir()
    (package / "__init__.py").touch()
    (package / "parts.py").write_text(HEAD + ROWS)
    (package / "main.py").write_text(
        "from .parts import build, rows\n\nbuild().fit(rows(), epochs=2)\nprint('trained')\n"
    )
    with wb.Workbench(script="trainer/main.py", cache="disk", intra_op_threads=1) as bench:
        patch = bench.patch()
        assert "+++ b/trainer/main.py" in patch and "+++ b/trainer/parts.py" in patch
        with pytest.raises(wb.WorkbenchError, match=r"parts\.py"):
            bench.export("fast.py")
        bench.apply()
        assert bench.patch() == "" and bench.config["cache"] == "disk"
    assert "trained" in runs_alone("-m", "trainer.main")
    assert [path.name for path in project.iterdir()] == ["trainer"]


def test_a_notebook_is_edited_in_its_cell_and_keeps_its_outputs(project):
    output = {"output_type": "stream", "name": "stdout", "text": ["last week\n"]}
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [output], "execution_count": 1}
        | {"source": text.splitlines(keepends=True)}
        for text in ("%pip install nothing\n" + HEAD, ROWS, "%%time\nbuild().fit(rows())")
    ]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    (file := project / "train.ipynb").write_text(before := json.dumps(notebook, indent=1))
    with wb.Workbench(script=file, cache=True) as bench:
        bench.apply()
        assert bench.patch() == ""
    expected = before.replace(".shuffle(256)", "").replace(
        ").batch", ").cache().shuffle(256).batch"
    )
    assert file.read_text() == expected


@pytest.mark.alone
def test_validation_in_some_epochs_counts_by_its_share(bench_for):
    bench = bench_for("""
        import time

        class HeldOut(keras.utils.Sequence):
            def __len__(self):
                return 1

            def __getitem__(self, index):
                time.sleep(0.5)
                return x, y

        build().fit(x, y, 256, epochs=8, validation_data=HeldOut(), validation_freq=[4, 8])
    """)
    parts = quick_run(bench).breakdown
    assert 2 * 0.5 <= parts["validation"] < 8 * 0.5
    assert parts["compiling"] > 0  # although an epoch has just one step


def test_folds_under_a_strategy_take_their_batch_size_from_a_flag(bench_for):
    body = textwrap.dedent("""
        from absl import app, flags

        flags.DEFINE_integer("batch_size", 32, "")

        def main(_):
            size = flags.FLAGS.batch_size
            for fold in range(2):
                with tf.distribute.MirroredStrategy().scope():
                    model = build()
                    data = tf.data.Dataset.from_tensor_slices((x, y)).repeat().batch(size)
                    model.fit(data, epochs=2, steps_per_epoch=len(x) // size)

        app.run(main)
    """)
    bench = bench_for(body, batch_size=64)
    assert '+flags.DEFINE_integer("batch_size", 64, "")' in bench.patch()
    assert quick_run(bench).epoch_seconds


def test_a_function_with_a_loop_can_be_sent_to_another_process(bench_for):
    bench = bench_for("""
        import subprocess, sys
        import cloudpickle

        def total(numbers):
            found = []
            for number in numbers:
                found.append(number)
            return sum(found)

        run = "import pickle, sys; assert pickle.load(sys.stdin.buffer)([1, 2]) == 3"
        subprocess.run([sys.executable, "-c", run], input=cloudpickle.dumps(total), check=True)
        build().fit(x, y)
    """)
    assert bench.patch() == ""
