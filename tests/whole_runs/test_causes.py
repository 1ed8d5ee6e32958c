"""Each kind of slow program gets its cause, with its line and argument."""

import re
import shutil
from types import SimpleNamespace

import pytest

import workbench as wb
from benchmarks import slow_cases
from benchmarks.whole_runs import SCRIPTS
from tests.whole_runs.test_programs import LINE, timed
from workbench.diagnostics.causes import causes_in, plain_causes, warnings_on
from workbench.diagnostics.diagnosis import diagnose
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.explaining import explained
from workbench.diagnostics.limits import limits_around_steps
from workbench.diagnostics.program_time import ProgramTime
from workbench.diagnostics.report import Profile
from workbench.jobs.plan import Program, ProgramLoop
from workbench.knobs.proposal import Findings
from workbench.outline.code import Call, Site
from workbench.outline.job import CustomLoop, JobFacts, PipelineFacts
from workbench.outline.outline import Outline
from workbench.outline.parts import EPOCH_START, STALLS, STEPS
from workbench.outline.stages import Stage
from workbench.outline.whole_run import Activity, Count, Event, Growth, Timesheet


def causes(run):
    return {line.line - LINE: line.cause for line in run.lines}


@pytest.fixture
def every_line(monkeypatch):
    """Explain each line, whatever share of the program other load leaves it."""
    monkeypatch.setattr("workbench.diagnostics.explaining.SMALLEST_LINE", 0)
    monkeypatch.setattr("workbench.diagnostics.explaining.MOST_LINES", 99)
    monkeypatch.setattr("workbench.diagnostics.causes.LONGEST_FIXED_COST", 30)
    monkeypatch.setattr("workbench.diagnostics.causes.LEAST_SHARE", 0)


def test_work_that_is_repeated_for_nothing(bench_for, every_line):
    found = causes(
        timed(
            bench_for("""\
                model = build()

                @tf.function
                def score(rows, weight):
                    return weight * tf.reduce_sum([model(rows) for _ in range(8)])

                for number in range(4):
                    build().fit(x, y, verbose=0)
                for number in range(12):
                    model.evaluate(x[:1], y[:1], verbose=0)
                    score(x, weight=number / 10)
                    score(x[: number + 1], 0.0)
                    tf.function(lambda rows: [model(rows) for _ in range(8)])(x)
                for number in range(4):
                    model.compile("sgd", model.loss)
                    model.fit(x, y, verbose=0)
            """)
        )
    )
    assert re.match(r"The model at train.py:10 is built and traced 4 times", found[8])
    assert found[10].startswith("evaluate is called 12 times, and builds a tf.data pipeline")
    assert "traced 12 times, once for each value of the Python argument weight" in found[11]
    assert "once for each shape of rows" in found[12]
    assert "is new each time" in found[13]
    assert f"compiled anew at train.py:{LINE + 15}, and traced 4 times" in found[16]


def test_arguments_that_cost_the_time(bench_for, every_line):
    run = timed(
        bench_for("""\
            import time

            class Upload(keras.callbacks.Callback):
                def __init__(self, seconds):
                    self.seconds = seconds

                def on_epoch_end(self, epoch, logs=None):
                    time.sleep(self.seconds)

            data = tf.data.Dataset.from_tensor_slices((x, y))
            held_out = data.take(64).repeat().batch(16)
            build().fit(data.batch(256), validation_data=held_out, validation_steps=4000, verbose=0)
            build().fit(x, y, 256, epochs=40, validation_split=0.1, verbose=0)
            build().fit(x, y, epochs=2, callbacks=[Upload(seconds=0.5)], verbose=0)
            words = keras.utils.pad_sequences([[1, 0, 2], [3] * 5] * 320, 200)
            layers = [keras.layers.Embedding(9, 8), keras.layers.SimpleRNN(2)]
            model = keras.Sequential(layers)
            model.compile("sgd", build().loss)
            model.fit(words, words[:, -1] - 2, 8, verbose=0)
        """)
    )
    found = causes(run)
    assert "validation_steps=4000 reads the validation set of 4 batches 1000 times" in found[12]
    assert re.search(r"each epoch and each validation .* 40 epochs of 1 step\.", found[13])
    assert "The callback Upload(seconds=0.5) takes" in found[8]
    assert found[19].startswith(f"Lengths of 3 to 5 are padded to 200 at train.py:{LINE + 15}")


def test_eager_steps_name_what_needs_them_and_get_no_advice_to_compile(bench_for):
    bench = bench_for("""\
        tf.config.run_functions_eagerly(True)

        def spread(labels, scores):
            return scores.numpy().std()

        model = build()
        model.compile("sgd", model.loss, metrics=[spread])
        model.fit(x, y, 4, epochs=4, verbose=0)
    """)
    diagnosis = bench.run().profile.diagnosis
    assert f"is on at train.py:{LINE + 1}, which the .numpy() at train.py:{LINE + 4}" in (
        diagnosis.summary
    )
    assert "xla" not in [each.knob for each in diagnosis.suggestions]
    assert diagnosis.by_hand.startswith("Write that with TensorFlow's")


def test_an_unknown_cause_shows_the_lines(bench_for):
    run = bench_for("""\
        import time
        build().fit(x, y, 256, verbose=0)
        end = time.thread_time() + 7
        while time.thread_time() < end: pass
    """).run()
    diagnosis = run.profile.diagnosis
    assert diagnosis.verdict == "limited by other code" and "does not know" in diagnosis.by_hand
    assert f"most of all at train.py:{LINE + 4}" in diagnosis.summary


def test_memory_that_grows_or_is_mostly_labels_is_a_finding(bench_for):
    bench = bench_for("""\
        import time
        kept = []

        def log(epoch, logs):
            kept.append(np.ones(2_500_000))
            time.sleep(0.03)  # quicker epochs are not told apart

        labels = keras.utils.to_categorical(np.arange(2000), 8000)
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(8000)])
        model.compile("sgd", "categorical_crossentropy")
        model.fit(np.ones((2000, 1)), labels, steps_per_epoch=1, verbose=0)
        callback = keras.callbacks.LambdaCallback(on_epoch_end=log)
        build().fit(x, y, 256, epochs=20, callbacks=[callback], verbose=0)
    """)
    warnings = "\n".join(timed(bench).warnings)
    assert re.search(r"Memory grows by \d\d MB with each of the epochs", warnings)
    assert re.search(r"mostly labels: 128 MB.* one-hot over 8,000 classes", warnings)


def test_epochs_that_grow_slower_are_a_finding_at_the_users_own_line():
    def as_written(lines):
        return tuple((file, line - 2) for file, line in lines)

    growth = Growth((("train.py", 9),), "epoch", (0.3, 1.7), (("train.py", 6),), None)
    program = Program(None, (), as_written, lambda file, line: (file, line, ""), ())
    time = ProgramTime.of(Timesheet({}, {}, 0, 0, growth=(growth,)), 0, program)
    assert list(warnings_on(time)) == [
        "The epochs of the loop at train.py:7 grow slower, from 300 ms to 1.7 s. Most of that is "
        "at train.py:4."
    ]


@pytest.mark.long
@pytest.mark.alone
def test_real_epochs_that_grow_slower_are_found(bench_for):
    bench = bench_for("""\
        import time

        def log(epoch, logs):
            time.sleep(0.3 * epoch)

        callback = keras.callbacks.LambdaCallback(on_epoch_end=log)
        build().fit(x, y, 256, epochs=14, callbacks=[callback], verbose=0)
    """)
    assert re.search(rf"grow slower.* train.py:{LINE + 4}\.", "\n".join(timed(bench).warnings))


@pytest.mark.parametrize(
    ("source", "by_hand", "repeats"),
    [
        ("arrays", False, False),
        ("sequence", False, False),
        ("from_tensor_slices", True, False),
        ("from_tensor_slices", False, True),
    ],
)
def test_only_a_dataset_under_fit_is_told_to_repeat(source, by_hand, repeats):
    stages, step = (Stage(source),), CustomLoop(Site("train.py", 1)) if by_hand else None
    outline = Outline(JobFacts(kind="script", train=PipelineFacts(stages), step=step), stages)
    (limit,) = limits_around_steps(Findings(epoch_shares={"start of each epoch": 0.8}), outline)
    assert (".repeat()" in limit.remedy) == repeats


@pytest.mark.parametrize(("stalled", "blamed"), [(0.0, False), (9.0, True)])
def test_the_start_of_epochs_is_blamed_only_if_the_real_ones_bear_it_out(stalled, blamed):
    evidence = Evidence(input_wait=0.0, epoch_parts={EPOCH_START: 1.0, STEPS: 2.0})
    profile = Profile(diagnosis=diagnose(None, evidence), evidence=evidence)
    line = (("train.py", 3),)
    seconds = {Activity(line, STEPS, line): 20.0, Activity(line, STALLS, line): stalled}
    program = Program(None, (), None, lambda file, line: (file, line, ""), ())
    _, profile = explained(ProgramTime(Timesheet(seconds, {}, 0, 0), program), profile, line)
    assert (profile.diagnosis.verdict == "limited by each epoch's start") == blamed


@pytest.mark.parametrize(("seconds", "blamed"), [(0.1, True), (2.0, False)])
def test_only_a_short_start_of_epochs_is_called_keras_fixed_cost(seconds, blamed):
    line = (("train.py", 3),)
    facts = JobFacts(fit=Call("fit"), train=PipelineFacts((Stage("arrays"),)))
    loop = ProgramLoop(line, facts, SimpleNamespace(outline=None), {})
    spent = {Activity(line, EPOCH_START, line, fixed=True): 40 * seconds}
    sheet = Timesheet(spent, {Count(Event.EPOCH, line): 40, Count(Event.RUN, line): 1}, 0, 0)
    program = Program(None, (loop,), None, lambda file, line: (file, line, ""), ())
    assert (line in causes_in(ProgramTime(sheet, program))) == blamed


@pytest.mark.parametrize("source", ["arrays", "from_tensor_slices"])
def test_only_who_has_a_dataset_is_told_of_its_options(source):
    line = (("train.py", 3),)
    loop = ProgramLoop(line, JobFacts(train=PipelineFacts((Stage(source),))), None, {})
    sheet = Timesheet({Activity(line, STALLS, line): 9.0}, {}, 0, 0)
    program = Program(None, (loop,), None, lambda file, line: (file, line, ""), ())
    text = plain_causes(ProgramTime(sheet, program))[line]
    assert ("options.autotune" in text) == (source != "arrays")


@pytest.mark.parametrize("classes", [None, 8000])
def test_large_labels_are_named_whether_or_not_they_are_one_hot(classes):
    facts = JobFacts(train=PipelineFacts(input_bytes=10**6, label_bytes=10**9, one_hot=classes))
    loop = ProgramLoop((("train.py", 3),), facts, None, {})
    program = Program(None, (loop,), None, lambda file, line: (file, line, ""), ())
    (warning,) = warnings_on(ProgramTime(Timesheet({}, {}, 0, 0), program))
    assert "train.py:3 is mostly labels" in warning and ("one-hot" in warning) == bool(classes)


@pytest.mark.long
@pytest.mark.parametrize("name", slow_cases.CAUSES)
def test_the_slow_cases(name, project, outside_data):
    shutil.copy(SCRIPTS / "slow" / f"{name}.py", project)
    with wb.Workbench(script=f"{name}.py", args=[outside_data / "flower_photos"]) as bench:
        run = bench.run()
    assert slow_cases.names_the_cause(name, run), f"{run}\n{run.profile}"
