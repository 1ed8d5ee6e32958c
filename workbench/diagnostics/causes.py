"""Why a program's lines cost what they do. A cause is named only where it was measured."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from workbench.diagnostics.limits import EPOCH_COST_REMEDY, WITHOUT_STALLS, Verdict
from workbench.diagnostics.operations import Operation
from workbench.diagnostics.program_time import IMPORT, ProgramTime
from workbench.errors import format_bytes
from workbench.jobs.plan import ProgramLoop
from workbench.knobs.epochs.validate_once import batches_in_a_pass
from workbench.outline import parts
from workbench.outline.code import Call, Opaque, Site
from workbench.outline.job import JobFacts
from workbench.outline.whole_run import Activity, Event, Lines, Traced

MANY_CALLS, MANY_TRACES, MANY_EPOCHS = 10, 3, 5
LEAST_SHARE = 0.3  # of a line's time, which a cause must explain
LONGEST_FIXED_COST = 0.3  # seconds an epoch. More is the work of moving the data
MOSTLY_PADDING = 0.6
COSTLY_OPTIMIZER = 0.4  # of the operations' time
LARGE_LABELS = 100_000_000  # bytes
STALLS = (
    f"At the end of some epochs, tf.data waits for its autotuning thread to wake. {WITHOUT_STALLS}"
)
STALLS_ON_ARRAYS = (
    "Keras makes a tf.data pipeline of the arrays, which is slow to end after some epochs."
)
ON_ONE_BATCH = {
    "predict": "Predict on all rows at once, or call predict_on_batch.",
    "evaluate": "Evaluate all rows at once, or call test_on_batch.",
    "fit": "For one batch call train_on_batch, which neither shuffles nor runs callbacks.",
}


@dataclass(frozen=True)
class Cause:
    """Why some of a line's seconds are spent. The text is a clause, and the remedy a sentence."""

    line: Lines
    seconds: float
    verdict: Verdict
    text: str
    remedy: str
    key: str = ""  # in `Findings.avoidable`


def avoidable_in(time: ProgramTime) -> dict[str, float]:
    """Return the shares of the program that knobs which act on the whole may take away."""
    shares = Counter[str]()
    callbacks = (each for loop in time.program.loops for each in _callbacks(time, loop))
    for cause in (*_calls_on_one_batch(time), *_repeated_tracing(time), *callbacks):
        shares.update({cause.key: cause.seconds / time.total})
    for line in (loop.line for loop in time.program.loops):
        if past := time.count(Event.EPOCH_PAST_BEST, line):
            seconds = time.in_epochs(line) * past / time.count(Event.EPOCH, line)
            shares.update({parts.PAST_BEST: seconds / time.total})
    return {key: share for key, share in shares.items() if key}


def causes_in(
    time: ProgramTime, traced: Lines = (), operations: Sequence[Operation] = ()
) -> dict[Lines, Cause]:
    """Return the main cause of each line that has one. `operations` are of the `traced` loop."""
    found = [*_calls_on_one_batch(time), *_repeated_tracing(time)]
    for loop in time.program.loops:
        for finder in _OF_LOOPS:
            found += finder(time, loop)
        if loop.line == traced:
            found += _dense_updates(time, loop, operations)
    seconds = time.by_line
    return {
        cause.line: cause
        for cause in sorted(found, key=lambda each: each.seconds)
        if cause.seconds > LEAST_SHARE * seconds.get(cause.line, 0.0)
    }


def plain_causes(time: ProgramTime) -> dict[Lines, str]:
    """Say what the lines do whose time is no fault of the script's."""
    texts, seconds = {}, time.by_line
    over_data = {loop.line for loop in time.program.loops if loop.facts.train.loop}
    on_arrays = {loop.line for loop in time.program.loops if _fits_arrays(loop)}
    for (line, part, call), spent in time.by(lambda x: (x.lines[:1], x.part, x.call)).items():
        if spent <= seconds[line] / 2:
            continue
        if call == IMPORT:
            texts[line] = "Importing TensorFlow, which every run pays once."
        elif part == parts.COMPILING:
            texts[line] = "Tracing and compiling the model, before its first step."
        elif part == parts.STALLS:
            texts[line] = STALLS_ON_ARRAYS if line in on_arrays else STALLS
        elif part in (parts.EPOCH_START, parts.VALIDATION) and line in over_data:
            texts[line] = "Starting and ending a pass over the dataset, in each epoch."
    return texts


def warnings_on(time: ProgramTime) -> Iterator[str]:
    """Yield what grows as the program runs, and memory that holds little."""
    for each in time.sheet.growth:
        turns = f"{each.turn}s of the loop at {time.place(each.loop)}"
        if each.seconds:
            early, late = map(_seconds, each.seconds)
            where = time.place(each.growing)
            yield f"The {turns} grow slower, from {early} to {late}. Most of that is at {where}."
        if each.bytes_a_turn:
            yield (
                f"Memory grows by {format_bytes(each.bytes_a_turn)} with each of the {turns}. "
                "Something keeps their results, graphs or models."
            )
    for loop in time.program.loops:
        data = loop.facts.train
        if data.label_bytes > max(LARGE_LABELS, 2 * data.input_bytes):
            text = (
                f"The data of the fit at {time.place(loop.line)} is mostly labels: "
                f"{format_bytes(data.label_bytes)}, beside {format_bytes(data.input_bytes)} of "
                "inputs."
            )
            if data.one_hot:
                text += (
                    f" They are one-hot over {data.one_hot:,} classes: pass the classes' numbers, "
                    "to sparse_categorical_crossentropy."
                )
            yield text


def _calls_on_one_batch(time: ProgramTime) -> Iterator[Cause]:
    whole = time.by_line
    for (line, call, fixed), seconds in time.by(lambda x: (x.lines[:1], x.call, x.fixed)).items():
        calls = time.count(Event.CALL, line)
        epochs = time.count(Event.EPOCH, line)  # more of those are a matter of their own
        if fixed and call in ON_ONE_BATCH and calls >= MANY_CALLS and epochs < 1.5 * calls:
            text = (
                f"{call} is called {calls:,.0f} times, and builds a tf.data pipeline in each call, "
                f"which takes {_seconds(seconds / calls)} of its {_seconds(whole[line] / calls)}"
            )
            remedy, key = ON_ONE_BATCH[call], parts.SMALL_CALLS[call]
            yield Cause(line, seconds, "limited by small calls", text, remedy, key)


def _repeated_tracing(time: ProgramTime) -> Iterator[Cause]:
    compiling = time.by(lambda each: each.lines[:1] if each.part == parts.COMPILING else ())
    facts = {loop.line: loop.facts for loop in time.program.loops}
    for line, traced in time.sheet.traced.items():
        runs, traces = time.count(Event.RUN, line), time.count(Event.TRACE, line)
        if runs and (compilations := time.count(Event.COMPILATION, line)) >= MANY_TRACES:
            why = _rebuilt(time, line, compilations, facts.get(line, JobFacts()))
        elif not runs and traces >= MANY_TRACES:
            why = _retraced(traced, traces)
        else:
            continue
        if why:
            key = parts.RETRACING if traced.numbers and not (runs or traced.remade) else ""
            yield Cause(line, compiling.get(line, 0.0), "limited by recompiling", *why, key)


def _rebuilt(time: ProgramTime, line: Lines, times: float, job: JobFacts) -> tuple[str, str] | None:
    if (models := time.count(Event.MODEL, line)) >= MANY_TRACES:
        return (
            f"the model{_at(time, job.model.made)} is built and traced {models:,.0f} times",
            "If each turn only trains the same model further, build it once, ahead of the loop. "
            "Its optimizer then keeps its state too.",
        )
    if times <= time.count(Event.RUN, line):
        return (
            f"the model is compiled anew{_at(time, job.compile)}, and traced {times:,.0f} times",
            "Compile it once, and assign to its optimizer's learning_rate.",
        )
    return None


def _retraced(traced: Traced, traces: float) -> tuple[str, str] | None:
    text = f"{traced.name} is traced {traces:,.0f} times"
    if traced.remade:
        return (
            f"{text}, since its model or its tf.function is new each time",
            "Make it once, outside the loop.",
        )
    if names := " and ".join(traced.numbers):
        return (
            f"{text}, once for each value of the Python argument {names}",
            f"Pass {names} as a tensor, with tf.constant.",
        )
    if names := " and ".join(traced.shapes):
        return (
            f"{text}, once for each shape of {names}",
            "Give tf.function an input_signature, or reduce_retracing=True.",
        )
    return None


def _eager_steps(time: ProgramTime, loop: ProgramLoop) -> Iterator[Cause]:
    job = loop.facts
    if loop.plan.outline and loop.plan.outline.runs_functions_eagerly:
        calls = job.calls_ending("run_functions_eagerly")
        why = f"run_functions_eagerly is on{_at(time, next(iter(calls), None))}"
        remedy = "Turn that off"
    elif not loop.plan.outline or not loop.plan.outline.compile["run_eagerly"]:
        return
    elif job.step and not job.step.on_batch:
        why, remedy = "no tf.function is around it", "Put the step in a tf.function"
    else:
        why, remedy = f"run_eagerly is on{_at(time, job.compile)}", "Turn that off"
    text = f"the step runs eagerly, one operation at a time, since {why}"
    if needs := loop.facts.fit and _numpy_in_step(job):
        text += f", which the .numpy(){_at(time, needs)} needs"
        remedy = f"Write that with TensorFlow's or Keras's operations. Then {remedy.lower()}"
    stepping = time.by(lambda x: x.lines[:1] if _is_step_of(x, loop) and not x.fixed else ())
    for line, seconds in stepping.items():
        if line:
            yield Cause(line, seconds, "overhead-bound", text, f"{remedy}.")


def _numpy_in_step(job: JobFacts) -> Call | None:
    """Return a call of .numpy() in a function that Keras's step runs."""
    in_step = (span for name, span in job.source.functions if name in job.model.own_functions)
    calls = [(call, call.site) for call in job.calls_of(".numpy") if call.site]
    return next((call for span in in_step for call, site in calls if _holds(span, site)), None)


def _cost_of_epochs(time: ProgramTime, loop: ProgramLoop) -> Iterator[Cause]:
    epochs = time.count(Event.EPOCH, loop.line)
    if not loop.facts.fit or epochs < max(MANY_EPOCHS, 1.5 * time.count(Event.RUN, loop.line)):
        return
    around = (parts.EPOCH_START, parts.VALIDATION)
    seconds = time.seconds(lambda x: x.lines[:1] == loop.line and x.fixed and x.part in around)
    # For other data, starting the pipeline is the pipeline's own work.
    if _fits_arrays(loop) and seconds < LONGEST_FIXED_COST * epochs:
        steps = time.count(Event.STEP, loop.line) / epochs
        validates = " and each validation" if loop.facts.validation.stages else ""
        text = (
            f"Keras's fixed cost for each epoch{validates} is {_seconds(seconds / epochs)}, and "
            f"there are {epochs:,.0f} epochs of {steps:,.0f} step{'s' if steps >= 1.5 else ''}"
        )
        yield Cause(loop.line, seconds, "limited by each epoch's start", text, EPOCH_COST_REMEDY)


def _callbacks(time: ProgramTime, loop: ProgramLoop) -> Iterator[Cause]:
    by_line = time.by(lambda each: (each.loop, each.part, each.lines[:1]))
    for callback in loop.facts.callbacks:
        arguments = {
            name: value
            for name, value in callback.arguments.items()
            if not isinstance(value, str | Opaque)  # paths and names cost nothing
        }
        listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        for (of, part, line), seconds in by_line.items():
            if (of, part) == (loop.line, parts.callback_part(callback.name)):
                each = _seconds(seconds / max(1, time.count(Event.EPOCH, of)))
                text = f"the callback {callback.name}({listed}) takes {each} of each epoch"
                remedy = f"Have {callback.name} do less, or do it every few epochs."
                yield Cause(line, seconds, "limited by a callback", text, remedy, part)


def _validation(time: ProgramTime, loop: ProgramLoop) -> Iterator[Cause]:
    seconds = time.seconds(
        lambda x: x.lines[:1] == loop.line and x.part == parts.VALIDATION and not x.fixed
    )
    steps = loop.plan.outline and loop.plan.outline.fit.get("validation_steps")
    if steps and (batches := batches_in_a_pass(loop.facts)):
        text = (
            f"validation_steps={steps} reads the validation set of {batches:,} batches "
            f"{steps / batches:.0f} times over in each epoch"
        )
        remedy = f"It counts batches, not examples: pass validation_steps={batches}."
        yield Cause(loop.line, seconds, "limited by validation", text, remedy)


def _padding(time: ProgramTime, loop: ProgramLoop) -> Iterator[Cause]:
    padding = loop.facts.train.padding
    if not (padding and padding.share >= MOSTLY_PADDING):
        return
    calls = loop.facts.calls_ending("pad_sequences")
    text = (
        f"lengths of {padding.shortest} to {padding.usual_longest} are padded to {padding.length}"
        f"{_at(time, next(iter(calls), None))}, so {padding.share:.0%} of the input is padding"
    )
    remedy = "Pad each batch only to its own longest, as padded_batch does, or set a maxlen."
    seconds = time.seconds(lambda x: x.lines[:1] == loop.line and _is_step_of(x, loop))
    yield Cause(loop.line, padding.share * seconds, "limited by padding", text, remedy)


def _dense_updates(
    time: ProgramTime, loop: ProgramLoop, operations: Sequence[Operation]
) -> Iterator[Cause]:
    model = loop.facts.model
    if not (model.optimizer and (table := model.largest_table)):
        return
    name = model.optimizer.name
    share = sum(x.share for x in operations if x.layer.replace("_", "").startswith(name.lower()))
    if share >= COSTLY_OPTIMIZER:
        text = (
            f"{name} updates the whole embedding table{_at(time, table)} in each step, though a "
            f"batch uses few of its rows. That is {share:.0%} of the step's work"
        )
        remedy = (
            "Use a smaller table, larger batches, or plain SGD for the table. Each changes what "
            "is learnt."
        )
        seconds = time.seconds(lambda x: x.lines[:1] == loop.line and x.part == parts.STEPS)
        yield Cause(loop.line, share * seconds, "limited by the optimizer", text, remedy)


_OF_LOOPS: tuple[Callable[[ProgramTime, ProgramLoop], Iterator[Cause]], ...] = (
    _eager_steps, _cost_of_epochs, _callbacks, _validation, _padding,
)  # fmt: skip


def _fits_arrays(loop: ProgramLoop) -> bool:
    return [stage.kind for stage in loop.facts.train.stages] == ["arrays"]


def _is_step_of(activity: Activity, loop: ProgramLoop) -> bool:
    return activity.loop == loop.line and activity.part in (parts.STEPS, parts.VALIDATION)


def _holds(span: Site, site: Site) -> bool:
    return span.file == site.file and span.line <= site.line <= span.end_line


def _at(time: ProgramTime, call: Call | None) -> str:
    return f" at {time.place(((call.site.file, call.site.line),))}" if call and call.site else ""


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
