"""A script's slow set-up is paid once: later runs recall its results, where that is sound."""

import ast
import math

import pytest

from workbench.measure.whole_run import time_program
from workbench.outline.parts import SET_UP
from workbench.runtime.set_up.statements import hook_statements

LOAD = """\
    import functools, os, random, time
    def load():
        time.sleep(0.7)
        return os.getpid(), np.ones(300_000) * int(open("scale.txt").read()) + random.random()
"""


def output_of(bench, recalls=True, **knobs):
    """Return the last line that a whole run prints, and its seconds of set-up."""

    def run(context):
        program = bench._session.job.plan(knobs, context).program
        return time_program(context, program.recalling if recalls else program, math.inf)

    time = bench._session.on_current_job(run)
    assert not time.sheet.error
    at_line = time.seconds(lambda x: x.part == SET_UP and "sleep" in time.line(x.lines).text)
    return time.sheet.output.splitlines()[-1].split(), at_line, time.is_projected


@pytest.fixture(autouse=True)
def scale(project):
    (project / "scale.txt").write_text("2")


def test_a_later_run_has_the_same_variables_and_draws_until_the_data_changes(bench_for, project):
    body = f"""{LOAD}
    def add(losses, epoch, logs):
        losses.append(logs["loss"])
    def main():
        kept, losses = (alias := []), []
        note = keras.callbacks.LambdaCallback(on_epoch_end=functools.partial(add, losses))
        kept.extend(load())
        pid, rows = alias
        rows[0] += 1
        build().fit(x, y, callbacks=[note], verbose=0)
        print(pid == os.getpid(), rows[:2].sum(), random.random(), len(losses))
    if __name__ == "__main__":
        main()
    """
    bench = bench_for(body.replace("0.7", "3"))  # what takes long to save beside that is not kept
    (ran, *real), _, is_projected = output_of(bench, recalls=False)
    assert ran == "True" and not is_projected
    for knobs in ({}, {"inter_op_threads": 1, "steps_per_execution": 2}):
        printed, seconds, is_projected = output_of(bench, **knobs)
        assert printed == ["False", *real] and seconds > 2 and is_projected
    (project / "scale.txt").write_text("30")
    assert output_of(bench)[0][0] == "True"


@pytest.mark.parametrize(
    "statement",
    [
        "pid, _ = load(); os.environ['DONE'] = '1'",
        "pid, _ = load(); Settings.weight = 2",
        "pid, _ = load(); open('made.txt', 'w').close()",
        "pid, _ = load(); model.set_weights([0 * w for w in model.get_weights()])",
    ],
)
def test_a_statement_that_does_more_than_compute_variables_always_runs(bench_for, statement):
    body = f"""{LOAD}
    model = build()
    class Settings: weight = 1
    for _ in [0]: {statement}
    model.fit(x, y, verbose=0)
    print(pid == os.getpid())
    """
    assert output_of(bench_for(body))[0] == ["True"]


def test_a_script_that_fails_on_recalled_results_is_run_in_full(bench_for):
    body = f"""{LOAD}
    load.pid, _ = load()
    build().fit(x, y, verbose=0)
    assert load.pid == os.getpid()
    print("done")
    """
    printed, _, is_projected = output_of(bench_for(body))
    assert printed == ["done"] and not is_projected


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        (
            "import keras",
            "import keras\ntf.config.threading.set_inter_op_parallelism_threads(1)",
            True,
        ),
        ("model.fit(rows)", "model.fit(rows, shuffle=False)", True),
        ("SIZE = 8", "SIZE = 16", False),
        ("main(1)", "main(2)", False),
        ("main(n)", "main(n, m=2)", False),
        ("import keras", "import keras, cv2", False),
        ("import keras", "import keras\nkeras.utils.set_random_seed(2)", False),
    ],
)
def test_results_hold_under_edits_that_cannot_bear_on_them(old, new, holds):
    main = "def main(n):\n rows = load()\n model.compile()\n model.fit(rows)"
    text = f"import keras\nSIZE = 8\n{main}\nmain(1)"
    before, after = (
        next(x.key for x in hook_statements(ast.parse(each)) if x.stores == {"rows"})
        for each in (text, text.replace(old, new))
    )
    assert (before == after) == holds
