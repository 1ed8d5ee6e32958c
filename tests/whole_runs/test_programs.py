"""Whole programs, from start to exit. Their time is in sleeps, which other load does not shorten.

It can lengthen them, and a late sample gives a sleep's end to the next line. So bounds are wide.
"""

import json

import pytest

import workbench as wb
from tests.script_jobs.conftest import HEAD
from workbench.cli import main
from workbench.measure import whole_run
from workbench.measure.sentences import of_program
from workbench.studies.verification import Verification

LINE = HEAD.count("\n")  # the last line ahead of a test's own
SLOW_PIPELINE = """\
    import time

    def load(row):
        time.sleep(0.01)
        return row

    def prepare(row, label):
        return tf.ensure_shape(tf.numpy_function(load, [row], tf.float32), [4]), label

    data = tf.data.Dataset.from_tensor_slices((x[:64], y[:64])).map(prepare)
    data = data.batch(16)
"""


def timed(bench, seconds=600):
    """The whole run alone, without the profile of a loop that `run` adds."""
    session = bench._session

    def work(context):
        plan = session.job.plan(session.knobs, context)
        return whole_run.whole_run(plan, whole_run.time_program(context, plan.program, seconds))

    return session.on_current_job(work)


def seconds_at(run, line):
    return sum(each.seconds for each in run.lines if each.line == LINE + line)


def test_every_second_has_a_line_and_folds_are_one_loop(bench_for):
    bench = bench_for("""\
        import atexit, time

        def clean():
            time.sleep(1)
        clean()
        for fold in range(3):
            model = build()
            model.fit(x, y, epochs=2, verbose=0)
            time.sleep(0.4)
        model.predict(x), model.evaluate(x, y), model.save("model.keras")
        atexit.register(lambda: time.sleep(1))
    """)
    run = bench.run()
    assert run.error is None and run.run_high is None
    assert run.run_seconds == pytest.approx(sum(run.breakdown.values()))
    assert seconds_at(run, 4) > 0.5 and seconds_at(run, 9) > 0.6 and not seconds_at(run, 5)
    assert {"set-up", "compiling", "predict", "evaluate", "saving"} <= run.breakdown.keys()
    assert run.breakdown["exit"] > 0.5 and run.breakdown["other code"] > 0.6
    assert seconds_at(run, 11) > 0.5 and "from start to exit" in of_program(run)
    assert [(loop.place, loop.runs) for loop in run.loops] == [(f"train.py:{LINE + 8}", 3)]
    assert [line.seconds for line in run.lines] == sorted(x.seconds for x in run.lines)[::-1]
    sleep = next(line for line in run.lines if line.line == LINE + 4)
    assert (sleep.file, sleep.text, sleep.cause) == ("train.py", "time.sleep(1)", None)
    assert sleep.part == "set-up"
    assert "runs 3 times" in str(run) and "wb-line" in bench.report("report.html").read_text()


def test_a_long_program_is_projected_with_what_cannot_be_known(bench_for):
    run = timed(
        bench_for("""\
            import time

            class Slow(keras.callbacks.Callback):
                def on_epoch_end(self, epoch, logs=None):
                    time.sleep(1)

            model, stop = build(), keras.callbacks.EarlyStopping("loss", patience=10**6)
            history = model.fit(x, y, 256, epochs=1000, callbacks=[Slow(), stop], verbose=0)
            assert len(history.epoch) == 1000
            results = [None] * 5000
            for row in range(5000):
                results[row] = model.predict(x[:1], verbose=0)
            time.sleep(1 if np.array(results).shape == (5000, 1, 2) else None)
        """),
        seconds=0,
    )
    assert 500 < run.breakdown["callback Slow"] < 3000
    assert run.run_low < run.run_seconds - 500 < run.run_seconds < run.run_high
    assert run.notes == (
        f"The loop at train.py:{LINE + 8} may stop early, and is assumed to run all its epochs.",
    )
    predicting = next(line for line in run.lines if line.line == LINE + 12)
    assert "predict is called 5,000 times" in predicting.cause and not run.metrics
    assert "is projected to take" in of_program(run)


def test_a_trace_for_a_second_shape_is_not_projected_to_every_step(bench_for):
    body = """\
        import time

        class Mean(keras.layers.Layer):
            def call(self, rows):
                time.sleep(0.5)  # only while it is traced
                return tf.reduce_mean(rows, 1)

        data = tf.data.Dataset.range(3000).map(lambda n: (tf.ones([8, 1 + n // 3, 4]), y[:8]))
        model = keras.Sequential([keras.Input((None, 4)), Mean(), keras.layers.Dense(1)])
        model.compile("sgd", "mse", jit_compile=False)
        model.fit(data, epochs=20, verbose=0)
    """
    run = timed(bench_for(body), seconds=0)
    assert run.run_high and run.breakdown["compiling"] < 100  # a trace in each step takes hours


def test_predictions_in_a_comprehension_are_projected(bench_for):
    bench = bench_for("""\
        model, rows = build(), [x[:1]] * 5000
        model.fit(x, y, verbose=0)
        results = [model.predict(row, verbose=0) for _, row in enumerate(rows)]
        assert len(results) == 5000
    """)
    run = timed(bench, seconds=10)
    assert run.run_high and not run.notes and run.lines[0].line == LINE + 3
    assert "predict is called 5,000 times" in run.lines[0].cause


@pytest.mark.long
def test_fits_in_a_comprehension_are_projected(bench_for):
    bench = bench_for("""\
        import time

        def trial(model):
            model.fit(x[:8], y[:8], verbose=0)
            time.sleep(0.5)

        model = build()
        trials = {number: trial(model) for number in range(400)}
    """)
    run = timed(bench, seconds=0)
    assert seconds_at(run, 5) == pytest.approx(200, rel=0.3) and run.loops[0].runs == 400


def test_a_thread_that_outlasts_the_script_has_its_lines(bench_for):
    bench = bench_for("""\
        import threading, time

        def main():
            time.sleep(1)
            build().fit(x, y, verbose=0)
            time.sleep(1)

        threading.Thread(target=main).start()
    """)
    run = timed(bench)
    assert seconds_at(run, 4) > 0.5 and seconds_at(run, 6) > 0.5


def test_loops_are_counted_under_a_search_in_a_thread_and_for_each_move(bench_for):
    bench = bench_for("""\
        from concurrent.futures import ThreadPoolExecutor

        def trial(rows):
            build().fit(x[:rows], y[:rows], verbose=0)

        list(ThreadPoolExecutor(1).map(trial, [32, 64]))
        agent = build()
        for episode in range(3):
            for move in range(4):
                agent.train_on_batch(x[:8], y[:8])
        for move in range(5):
            agent.fit(x[:8], y[:8], verbose=0)
    """)
    loops = [(int(loop.place.partition(":")[2]) - LINE, loop.runs) for loop in timed(bench).loops]
    assert loops == [(4, 2), (9, 1), (12, 5)]
    assert f"loops at train.py:{LINE + 4}, train.py:{LINE + 9}, " in bench.overview.details


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("raise ValueError('late\\nand more')", "ValueError: late"),
        ("raise SystemExit('too poor')", "with an error: too poor"),
        pytest.param("raise SystemExit(3)", "with status 3.", marks=pytest.mark.long),
    ],
)
def test_a_program_that_fails_is_timed_up_to_there(bench_for, ending, cause):
    run = timed(bench_for(f"build().fit(x, y, verbose=0)\n{ending}"))
    assert f"The program failed at train.py:{LINE + 2}, so" in run.notes[0] and run.notes[
        0
    ].endswith(cause)
    assert not run.to_exit and "to where it fails" in of_program(run)


@pytest.mark.parametrize(
    ("ending", "exits"),
    [
        ("time.sleep(7)", True),
        pytest.param("while True: time.sleep(0.1)", False, marks=pytest.mark.long),
        pytest.param("time.sleep(10**6)", False, marks=pytest.mark.long),
    ],
)
def test_a_pause_is_told_from_a_wait_without_end(bench_for, ending, exits):
    run = timed(bench_for(f"import time\nbuild().fit(x, y, verbose=0)\n{ending}"), seconds=30)
    assert run.to_exit == exits and ("waits" in of_program(run)) != exits
    assert seconds_at(run, 3) == pytest.approx(7 if exits else 0, abs=2)


def test_what_follows_a_loop_is_its_own_up_to_a_last_wait(bench_for):
    run = timed(
        bench_for("""\
            import threading, time

            def train(model):
                for epoch in range(9):
                    for step in range(3):
                        model.train_on_batch(x, y)
                    if epoch == 1:
                        return

            def main():
                train(build())
                time.sleep(1)
                build().fit(x, y, verbose=0)
                end = time.monotonic() + 2
                while time.monotonic() < end: pass
                threading.Event().wait()

            main()
        """)
    )
    assert f"then waits at train.py:{LINE + 16}" in run.notes[0]
    assert run.breakdown["other code"] > 2.2 and seconds_at(run, 12) > 0.5
    assert not seconds_at(run, 16)


def test_a_callbacks_own_stop_ends_a_real_run(bench_for):
    run = timed(
        bench_for("""\
            stop = keras.callbacks.TerminateOnNaN()
            print(len(build().fit(x * np.nan, y, epochs=9, callbacks=[stop], verbose=0).epoch))
        """)
    )
    assert run.output.splitlines()[-1] == "1"


def test_a_wait_as_an_iterator_is_freed_counts_as_a_stall(bench_for):
    # The real stall is a race. A resource that is slow to free stands in for it.
    # All the sleeps together stay well under the time after which a wait ends the run.
    bench = bench_for(
        """\
        import time
        class Slow:
            def __del__(self):
                time.sleep(0.9)
        build().fit(x, y, verbose=0)
        dropped, kept = (iter(tf.data.Dataset.range(3)) for _ in range(2))
        dropped._iterator_resource, kept._iterator_resource = Slow(), Slow()
        del dropped
        time.sleep(1.2)
        """
    )
    run = bench.run()
    assert run.breakdown["tf.data stalls"] > 1.2 and run.breakdown["other code"] > 0.6
    assert "autotuning" in next(line.cause for line in run.lines if "0.9" in line.text)


def test_verify_runs_both_versions_and_holds_back_a_patch_that_gains_nothing(bench_for, project):
    ending = "print('loss', build().fit(data, epochs=25, verbose=0).history['loss'][-1])\n"
    bench = bench_for(f"{SLOW_PIPELINE}    {ending}    open('done', 'w')", cache=True)
    result = bench.verify()
    assert (result.verdict, result.changes) == ("faster", {"cache": (False, True)})
    assert result.before.run_seconds - result.after.run_seconds > 5
    timed = result.before.run_seconds / result.after.run_seconds
    assert result.run_speedup == pytest.approx(timed, rel=0.05) or "stall equally" in str(result)
    assert result.before.metrics["loss"] == pytest.approx(result.after.metrics["loss"])
    assert f"loss {result.after.metrics['loss']}" in result.after.output
    assert result.before.peak_memory > 10**8 and "in real runs" in str(result) and result.plot()
    assert [file.name for file in project.iterdir()] == ["train.py"]
    assert wb.load(bench.save("study.json")).results[-1] == result

    with pytest.MonkeyPatch.context() as patch:
        tie = Verification(result.before, result.before, "same", 1.0, result.changes)
        patch.setattr("workbench.studies.verification.run_both", lambda *_, **__: tie)
        bench.verify()
    with pytest.raises(wb.WorkbenchError, match=r"verify\(\) found no clear difference"):
        bench.patch()


def test_edits_that_fail_only_in_a_whole_run_are_held_back(bench_for):
    bench = bench_for(
        """\
        model = build()
        model.fit(x, y, verbose=0)
        assert not model.jit_compile
        """,
        xla=True,
    )
    result = bench.verify()
    assert (result.verdict, result.run_speedup) == ("failed", None)
    assert "The patched program fails" in result.error and "AssertionError" in result.error
    with pytest.raises(wb.WorkbenchError, match=r"verify\(\) failed"):
        bench.apply()


def test_verify_needs_a_script_with_edits(bench, bench_for):
    with pytest.raises(wb.WorkbenchError, match="Pass script="):
        bench.verify()
    with pytest.raises(wb.WorkbenchError, match="no edits to verify"):
        bench_for("build().fit(x, y)").verify()


def test_a_knob_edits_every_loop_unless_one_is_chosen_or_it_changes_learning(bench_for):
    body = """\
        data = tf.data.Dataset.from_tensor_slices((x, y)).map(lambda a, b: (a * 2, b)).batch(16)
        model = build()
        model.fit(data, epochs=2, verbose=0)
        model.fit(data, epochs=2, verbose=0)
        model.fit(x, y, batch_size=8, verbose=0)
        model.fit(x, y, batch_size=4, verbose=0)
    """
    knobs = {"cache": True, "prefetch": True, "steps_per_execution": 4, "inter_op_threads": 1}
    bench = bench_for(body, **knobs)
    text = bench.script()
    once = (".cache()", ".prefetch(", "set_inter_op_parallelism_threads")
    assert [text.count(each) for each in once] == [1, 1, 1]
    assert text.count("model.steps_per_execution = 4") == 4
    assert bench.patch()  # so the judge has passed it
    again = timed(bench_for(text, head=""))
    assert [loop.runs for loop in again.loops] == [1, 1, 1, 1]
    text = bench_for(body, batch_size=32).script()
    assert ".batch(32)" in text and "batch_size=8" in text and "batch_size=4" in text
    text = bench_for(body, loop=3, steps_per_execution=4).script()
    above, _, below = text.partition("model.fit(x, y, batch_size=8")
    assert (
        text.count("steps_per_execution = 4") == 1 and "execution = 4" in above.split(".fit(")[-1]
    )
    assert "steps_per_execution = 1" in below.partition(".fit(")[0]


def test_a_toggles_verdict_is_about_the_program(bench_for):
    bench = bench_for(
        f"{SLOW_PIPELINE}    build().fit(data, epochs=6, verbose=0)\n    time.sleep(3)"
    )
    result = bench.compare({}, {"cache": True}, seconds=15)
    assert 1 < result.run_speedup < min(2, result.speedup)
    assert result.run_speedup == pytest.approx(result.before.run_seconds / result.after.run_seconds)
    assert "from start to exit" in result.sentence and "An epoch takes" in result.sentence


@pytest.fixture
def package(project):
    (project / "flowers").mkdir()
    (project / "flowers/__init__.py").write_text("import sys\nROWS = int(sys.argv[1])\n")
    (project / "flowers/model.py").write_text(HEAD)
    (project / "flowers/train.py").write_text(
        "import flowers\nfrom flowers.model import build, x, y\n\n"
        "if __name__ == '__main__':\n"
        "    build().fit(x[: flowers.ROWS], y[: flowers.ROWS], verbose=0)\n"
        "    print(__spec__ and __spec__.name)\n"
    )
    (project / "flowers/__main__.py").write_text("")


def test_a_module_starts_as_under_python_dash_m(package, capsys):
    assert main(["run", "-m", "flowers.train", "--json", "--", "64"]) == 0
    run = json.loads(capsys.readouterr().out)
    assert run["examples_per_second"] * run["epoch_seconds"] == pytest.approx(64)
    assert {"flowers/model.py", "flowers/train.py"} <= {line["file"] for line in run["lines"]}


def test_a_package_in_the_working_folder_imports(package):
    with wb.Workbench(script="flowers/train.py", args=[64], xla=True) as bench:
        assert "+++ b/flowers/model.py" in bench.patch()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"module": "flowers.trian"}, "There is no module flowers.trian"),
        ({"module": "flowers.train.more"}, "There is no module"),
        ({"module": "flowers/train.py"}, "as you would for `python -m`"),
        ({"module": "flowers.train", "script": "flowers/train.py"}, "not both"),
    ],
)
def test_a_wrong_module_is_refused_at_once(package, arguments, expected):
    with pytest.raises(wb.WorkbenchError, match=expected):
        wb.Workbench(**arguments)


def test_a_package_runs_its_main(package):
    with wb.Workbench(module="flowers") as bench:
        assert bench.overview.title == "-m flowers"
        assert bench._session.job._main.path.name == "__main__.py"
