"""The one object that holds a job, its knobs and its history."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.common.interpreter import find_interpreter
from workbench.common.writing import file_path
from workbench.errors import WorkbenchError
from workbench.jobs.job import NO_VERSIONS, Job
from workbench.jobs.opening import open_job
from workbench.jobs.overview import EditedCells, Overview
from workbench.jobs.script.handing_back import outdated
from workbench.knobs.checklist import held_for
from workbench.knobs.knob import Purpose, Trait
from workbench.knobs.values import Integer, Number, OneOf, checked, optional
from workbench.measure.context import RunContext
from workbench.measure.monitor import Listener
from workbench.measure.results import Comparison, Run, not_measured, with_cause
from workbench.measure.whole_run import run_job
from workbench.runtime.protocol import Failure
from workbench.session import Knobs, Session
from workbench.studies import gate as gating
from workbench.studies import learning_rate, sweep_values, toggling
from workbench.studies.command import command_line, job_words, knob_options
from workbench.studies.gate import Gate
from workbench.studies.inference.result import Inference
from workbench.studies.inference.study import FINE_TUNE_SECONDS, InferenceOptions
from workbench.studies.learning_rate import RangeTest
from workbench.studies.race import Race, Rules, run_race
from workbench.studies.scaling.cluster_runs import read_cluster_runs
from workbench.studies.scaling.measuring import checked_counts, checked_strategy, measure_scaling
from workbench.studies.scaling.result import Scaling
from workbench.studies.storage.journal import load
from workbench.studies.storage.study import History, Study
from workbench.studies.sweep import Sweep, run_sweep
from workbench.studies.toggle_log import ToggleLog
from workbench.studies.tuning.budget import Budget
from workbench.studies.tuning.moves import Permissions
from workbench.studies.tuning.result import Tuning
from workbench.studies.tuning.runner import TrialRunner
from workbench.studies.tuning.search import Search
from workbench.studies.tuning.tuner import Tuner
from workbench.studies.verification import Verification, verify_edits
from workbench.studies.versions import comparing
from workbench.studies.versions.result import Side, VersionComparison
from workbench.workers.guard_link import GuardLink

FilePath = str | os.PathLike[str]
AS_IT_WAS = "An earlier version runs as it was written. Give it no knobs, model or dataset."


class Workbench:
    """A training job, and the checklist to try on it. In a notebook it displays as the panel.

    A job that fails gives a result with an `error` and an `error_kind`. Input that is refused
    raises WorkbenchError.

    Args:
        data: Images to train on: a folder with one subfolder for each class, a CSV list,
            TFRecords, "tfds:NAME", "flowers", or "sample", which is the default.
        model: A model's name, a function that builds one, "file.py:function", a .keras or .h5 file
            or a keras.Model. By default ResNet-50 on a GPU with room for it, or else a small one.
        dataset: In place of `data`, your own batches: arrays as (x, y), a Sequence or a
            generator; or a function or "file.py:function" that returns one of those or a tf.data
            pipeline. Its keyword parameters become knobs, and knobs edit a copy of its source.
        script: In place of all those, your own training script or notebook, a .py or .ipynb file.
            It runs as it is, with its writes kept away from your files, and knobs edit its source.
        module: In place of `script`, the name that you give `python -m`, such as "flowers.train".
        args: The script's command-line arguments.
        loop: The one training loop to time and to edit, from 1. -1 is the last. By default, all.
        allow_outside: The hosts, commands and local sockets that your code needs, such as
            ["db.example.com", "ffmpeg"]. Without it a trial reads from the network, and whatever
            it would send or start is held back.
        image_size: The side in pixels to which images are resized.
        preset: The knobs to start from: "off", "keras_defaults" or "guide".
        preprocess: The pixels that the model takes: a range such as "0..255", or "caffe".
        class_names: The classes, in the order of the model's outputs.
        num_classes: Their number, where the labels do not show it.
        loss: A Keras loss or its name, for a model that is not compiled.
        validation: With `dataset`, the validation batches, in any form that it takes.
        image_key: The TFRecord feature or CSV column that holds the images.
        label_key: The one that holds the labels.
        image_folder: The folder of the images that a CSV names, if it is not found by itself.
        seed: For the weights and the order of the data.
        time_limit: The seconds for which a worker may give no answer, before its job fails.
        memory_limit: The bytes that the workers may take together. By default, what is free.
        python: Another Python for the job to run under, or its environment's folder. It needs
            TensorFlow and whatever your code imports, and not the workbench.
        **knobs: Values to start with, on top of `preset`.
    """

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        model: Any = None,
        *,
        dataset: Any = None,
        image_size: int | None = None,
        preset: str | None = None,
        preprocess: Any = None,
        class_names: Sequence[str] | None = None,
        num_classes: int | None = None,
        loss: Any = None,
        validation: Any = None,
        image_key: str | None = None,
        label_key: str | None = None,
        image_folder: str | os.PathLike[str] | None = None,
        seed: int = 0,
        time_limit: float = 300,
        memory_limit: int | None = None,
        python: str | os.PathLike[str] | None = None,
        script: Any = None,
        module: str | None = None,
        args: Sequence[Any] | str = (),
        loop: int | None = None,
        allow_outside: Sequence[FilePath] | str = (),
        **knobs: Any,
    ) -> None:
        memory_limit = optional("memory_limit", Number(), memory_limit)
        self._session = session = Session(
            checked("time_limit", Number(), time_limit),
            memory_limit and int(memory_limit),
            find_interpreter(python),
            GuardLink(allow_outside),
        )
        given: dict[str, Any] = {
            "script": script, "module": module, "args": args, "loop": loop, "data": data,
            "model": model, "dataset": dataset, "preset": preset, "validation": validation,
            "loss": loss, "image_size": image_size, "num_classes": num_classes,
            "class_names": class_names, "preprocess": preprocess, "image_key": image_key,
            "label_key": label_key, "image_folder": image_folder,
        }  # fmt: skip
        job = open_job(session.folder, session.hardware, seed=seed, **given)
        self._panel: Any = None
        given |= {"seed": seed or None, "python": python, "allow_outside": allow_outside}
        session.begin(job, knobs, job_words(given))

    @property
    def config(self) -> dict[str, Any]:
        """The value of every knob, as a copy. Change them with `toggle`.

        It waits only for values that come from your own code, or from `lr_finder`.
        """
        return self._session.config()

    @property
    def python(self) -> str:
        """The path of the Python that the job runs under."""
        return self._session.hardware.python.executable

    @property
    def overview(self) -> Overview:
        """The job's title and details, and each knob's state, as known by now. Never waits."""
        return self._session.overview()

    @property
    def edited_files(self) -> tuple[str, ...]:
        """The names of your program's files that you have edited since it was last looked at."""
        return self._session.edited()

    @property
    def closed(self) -> bool:
        """Whether `close` has ended its workers."""
        return not self._session.is_open

    @property
    def history(self) -> History:
        """The toggles so far, failed ones too."""
        return History(self._session.history, self._session.journal.totals)

    @property
    def study(self) -> Study:
        """Everything that has been measured so far, as `save` would write it."""
        return self._session.study()

    def toggle(self, knobs: Knobs | None = None, /, **more: Any) -> Comparison:
        """Change knobs, and measure what that did. If the job then fails, they are put back.

        Args:
            knobs: New values by name, for names with a dot such as "model.width".
            **more: New values as keywords.
        """
        session, changes = self._session, self._session.accept(knobs, more)

        def measure(context: RunContext) -> Comparison:
            result, after = self._compare({}, changes, context, None, skip_if_unchanged=True)
            cut_short = context.monitor.discarded or result.speedup is None
            if not (result.verdict == "unresolved" and cut_short):
                session.add_toggle(result, after)
            return result

        def otherwise(failure: Failure | None) -> Comparison:
            result = self._not_compared({}, changes, failure)
            if failure:
                session.add_toggle(result, session.settings)
            return result

        return session.attempt(measure, otherwise)

    def compare(self, before: Knobs, after: Knobs, seconds: float | None = None) -> Comparison:
        """Measure two sets of knobs against each other. Changes nothing.

        Args:
            before: The first side's knobs, on top of `config`.
            after: The second side's, likewise.
            seconds: The longest time to measure for. It ends sooner once it has a verdict.
        """
        session, seconds = self._session, _seconds(seconds)
        before, after = session.accept(before), session.accept(after)
        return session.attempt(
            lambda context: session.keep_compared(
                self._compare(before, after, context, seconds)[0]
            ),
            lambda failure: session.keep_compared(self._not_compared(before, after, failure)),
        )

    def compare_with(self, against: FilePath, seconds: float | None = None) -> VersionComparison:
        """Compare your program, with `config`, with an earlier version of it. Changes nothing.

        Both are judged in lockstep, and then run from start to exit in turns. Every file that the
        earlier version does not have, such as untracked data, is there for both.

        Args:
            against: A git revision such as "HEAD", another file, or a copy of the project's folder.
            seconds: The longest time to run them for. It ends sooner once it has a verdict. A run
                that would take over a quarter of this and over 10 s, by default 20 s, is projected.
        """
        old = self._session.job.at(against)
        return self._against(old, {}, _seconds(seconds), gating.until_decided(None))

    def measure_edit(self, seconds: float | None = None) -> Comparison:
        """Measure and judge what you have edited since the last look, as a row of the history.

        Args:
            seconds: As for `compare_with`.
        """
        session, seconds = self._session, _seconds(seconds)
        changes = {"edit": (None, ", ".join(self.edited_files))}

        def otherwise(failure: Failure | None) -> Comparison:
            return replace(self._not_compared({}, {}, failure), changes=changes)

        return session.attempt(functools.partial(session.measure_edit, seconds), otherwise)

    def gate(
        self,
        before: Knobs,
        after: Knobs,
        percent: float | None = None,
        *,
        base_model: Any = None,
        base_dataset: Any = None,
        seconds: float | None = None,
        against: FilePath | None = None,
        fail_if_different: bool = False,
    ) -> Gate:
        """Compare two sets of knobs, or two versions of your code, against a limit. For CI.

        Args:
            before: The first side's knobs, on top of `config`.
            after: The second side's, likewise.
            percent: The share of speed that may be lost, for a script from start to exit. The gate
                fails only once a larger loss is established. With None, any speed passes.
            base_model: The first side's model, if it is not this workbench's.
            base_dataset: The first side's dataset function, likewise.
            seconds: The longest time to measure for.
            against: The first side's version of your program, as for `compare_with`.
            fail_if_different: Whether it fails unless a script is shown to train the same model.
        """
        session, seconds = self._session, _seconds(seconds)
        before, after = session.accept(before), session.accept(after)
        percent = gating.checked_percent("percent", percent)
        versions = {"model": base_model, "dataset": base_dataset}
        base = {part: value for part, value in versions.items() if value is not None}
        if checked("fail_if_different", OneOf(), fail_if_different) and not session.job.is_judged:
            raise WorkbenchError(f"Only a script's training can be judged. {NO_VERSIONS}")
        if against is not None:
            if before or base:
                raise WorkbenchError(AS_IT_WAS)
            old = session.job.at(against)
            if not (old.version.files or session.knobs | after):
                raise WorkbenchError(f"No file differs from {against}. {gating.NOTHING_TO_COMPARE}")
            found = self._against(old, after, seconds, gating.until_decided(percent))
            return Gate(found, percent, fail_if_different)
        if before == after and not base:
            raise WorkbenchError(gating.NOTHING_TO_COMPARE)

        def measure(context: RunContext) -> Comparison:
            session.refresh(context)
            job = session.job
            old, new = (session.knobs_with(each, context) for each in (before, after))
            result = gating.compare_to_limit(job, base, old, new, percent, seconds, context)
            if fail_if_different and not result.error:
                plans = job.plan(old, context), job.plan(new, context)
                result = replace(
                    result, equivalence=job.review_against(job, *plans, context).equivalence
                )
            return session.keep_compared(result)

        result = session.attempt(measure, functools.partial(self._not_compared, before, after))
        return Gate(result, percent, fail_if_different)

    def measure_longer(
        self, comparison: Comparison | None = None, seconds: float | None = None
    ) -> Comparison:
        """Add pairs to a comparison, and return the new result.

        Args:
            comparison: One that this workbench has measured. By default, the last toggle.
            seconds: The longest time to go on for.
        """
        session, seconds = self._session, _seconds(seconds)
        given = comparison or next(reversed(self.history), None)
        if not isinstance(given, Comparison) or not given._plans:
            raise WorkbenchError("There is no measured comparison to continue. Toggle a knob.")

        def earlier() -> Comparison:
            return comparison or session.history[-1]  # which idle time may have narrowed by now

        def otherwise(failure: Failure | None) -> Comparison:
            old = earlier()
            return not_measured(old.before.config, old.after.config, failure) if failure else old

        return session.attempt(
            lambda context: session.measure_longer(earlier(), seconds, context), otherwise
        )

    def measure_total(self, seconds: float | None = None) -> Comparison:
        """Measure `config` against the start. The history and the report then give that total.

        Args:
            seconds: How long to measure for. By default, about 5.
        """
        session, seconds = self._session, _seconds(seconds)

        def measure(context: RunContext) -> Comparison:
            session.refresh(context)
            return session.measure_total(seconds, context)

        def otherwise(failure: Failure | None) -> Comparison:
            knobs = (session.toggles.start.knobs, session.knobs)
            return not_measured(session.job.config(knobs[0]), session.job.config(knobs[1]), failure)

        return session.attempt(measure, otherwise)

    def run(self, knobs: Knobs | None = None, /, **more: Any) -> Run:
        """Measure and profile the job alone. Changes nothing.

        A script is run from start to exit, or projected if that would take over a minute.

        Args:
            knobs: Values on top of `config`, for names with a dot such as "model.width".
            **more: Values as keywords.
        """
        session, changes = self._session, self._session.accept(knobs, more)

        def measure(context: RunContext) -> Run:
            session.refresh(context)
            plan = session.job.plan(session.knobs_with(changes, context), context)
            return session.keep(run_job(context, plan, session.profiler))

        def otherwise(failure: Failure | None) -> Run:
            run = Run(session.job.config(session.knobs | changes))
            return session.keep(with_cause(run, failure)) if failure else run

        return session.attempt(measure, otherwise)

    def find_lr(self, steps: int = learning_rate.RANGE_STEPS) -> RangeTest:
        """Run the learning-rate range test on a throwaway copy of the model. Changes nothing.

        Args:
            steps: How many rates to try from 1e-5 to 10, one step each. At least 20.
        """
        session, job = self._session, self._session.job
        steps = checked("steps", Integer(20), steps)

        def measure(context: RunContext) -> RangeTest:
            session.look_again(context)
            knobs = session.knobs | held_for(Purpose.RANGE_TEST, session.job.config(session.knobs))
            job.check({**knobs, "lr_finder": True})
            return session.keep(learning_rate.range_test(context, job.plan(knobs, context), steps))

        return session.attempt(measure, lambda failure: with_cause(RangeTest(), failure))

    def sweep(self, knob: Any, values: Any = None, seconds: float | None = None) -> Sweep:
        """Measure a knob at each of several values. Changes nothing.

        Args:
            knob: A knob's name; a dict of two knobs and their values; or "threads", "alignment"
                or "conv_alignment".
            values: The values to try. By default the usual ones, and for batch_size ever larger
                ones until they no longer fit.
            seconds: About how long to measure each value for.
        """
        session, seconds = self._session, _seconds(seconds)

        def measure(context: RunContext) -> Sweep:
            entries = sweep_values.entries_for(session.job, session.knobs, knob, values, context)
            return session.keep(run_sweep(context, entries, seconds, open_ended=values is None))

        return session.on_current_job(measure)

    def race(
        self,
        before: Knobs | None = None,
        after: Knobs | None = None,
        accuracy: float | None = None,
        *,
        seeds: int = 3,
        epochs: int = 20,
        seconds: float | None = None,
        price_per_hour: float | None = None,
        metric: str | None = None,
        against: FilePath | VersionComparison | None = None,
    ) -> Race:
        """Train two sets of knobs to a validation accuracy, and time that. Changes nothing.

        Args:
            before: The first side's knobs, on top of `config`.
            after: The second side's, likewise.
            accuracy: The target, as a share such as 0.5. By default it is chosen from the curves.
            seeds: How many times to run the race, each from other initial weights.
            epochs: The most epochs that a side trains for in one run.
            seconds: The longest that a side trains for in one run.
            price_per_hour: What the machine costs, to give each side's cost as well.
            metric: Any that the job reports, such as "loss" or "mae", in place of the accuracy.
                `accuracy` is then its target. A script without an accuracy is raced on its loss.
            against: The first side's version of your program, as for `compare_with`; or a
                comparison of two versions, for its earlier one.
        """
        session, job = self._session, self._session.job
        sides = session.accept(before), session.accept(after)
        rules = Rules.checked(accuracy, seeds, epochs, seconds, price_per_hour, metric)
        if against is not None and before:
            raise WorkbenchError(AS_IT_WAS)
        earlier = None if against is None else self._earlier_side(against)

        def measure(context: RunContext) -> Race:
            if reason := job.cannot_race():
                raise WorkbenchError(reason)
            plans = [job.plan(session.knobs_with(each, context), context) for each in sides]
            if not earlier:
                return session.keep(run_race(context, plans, rules, job.seed))
            comparing.look_at(earlier, context)
            plans[0] = earlier.job.plan(earlier.knobs, context)
            changes = {"against": (earlier.job.version.name or "its earlier version", job.name)}
            return session.keep(replace(run_race(context, plans, rules, job.seed), changes=changes))

        return session.on_current_job(measure)

    def tune(
        self, seconds: float = 180, *, allow: Any = (), pin: Any = (), exact: bool = False
    ) -> Tuning:
        """Search for faster knobs, and set them as one toggle would.

        A script's patch is kept only if the whole program is faster with it.

        Args:
            seconds: The longest time to take, with the checks at the end.
            allow: Names of knobs that may be tried although they change what the model learns;
                True or "all" for all of them; or a dict of such knobs and the values to try. A
                switch of your own function is flipped only if it is named, also beside "all".
            pin: Names of knobs that keep their values.
            exact: Whether to keep only changes that leave a seeded run's results identical.
        """
        session, job = self._session, self._session.job
        seconds = checked("seconds", Number(), seconds)
        inexact = Trait.NONE
        if checked("exact", OneOf(), exact):
            inexact = Trait.ROUNDS if job.is_judged else Trait.ROUNDS | Trait.REORDERS
        permissions = Permissions.of(job.current_checklist(), allow, pin, inexact)

        def measure(context: RunContext) -> Tuning:
            budget = Budget(seconds, context.monitor.clock.now)
            context.monitor.planned_end = budget.began + seconds
            session.refresh(context)
            job.mark_measured()
            runner = TrialRunner(job, permissions, budget, context, session.save)
            search = Search(job, session.knobs, permissions, runner)
            result = Tuner(job, search, budget, context, permissions.exact).tune()
            if result.changes:
                values = {name: new for name, (_, new) in result.changes.items()}
                session.add_toggle(result.as_one_toggle(), session.settings.changed(values))
            return session.keep(result)

        def otherwise(failure: Failure | None) -> Tuning:
            return session.keep(with_cause(Tuning(job.config(session.knobs)), failure))

        return session.attempt(measure, otherwise)

    def verify(self) -> Verification:
        """Run your script as written and with the edits for `config`, from start to exit.

        Both runs are real, and under the guard, so this takes as long as they do. If the edited
        one is not faster, `patch`, `export` and `apply` refuse those edits from then on, unless
        they are meant to change learning.
        """
        session, job = self._session, self._session.job
        if refusal := job.refusals().get("verify"):
            raise WorkbenchError(refusal)

        def measure(context: RunContext) -> Verification:
            session.refresh(context)
            return session.keep(verify_edits(job, session.knobs, context))

        def otherwise(failure: Failure | None) -> Verification:
            sides = (Run(job.config(knobs)) for knobs in (job.as_written(), session.knobs))
            return session.keep(with_cause(Verification(next(sides), next(sides)), failure))

        return session.attempt(measure, otherwise)

    def scaling(
        self,
        replicas: int | Sequence[int] | None = None,
        *,
        distribute: str | None = None,
        seconds: float | None = None,
        gigabits: float = 10,
    ) -> Scaling:
        """Measure strong and weak scaling on this machine, and project it. Changes nothing.

        Args:
            replicas: The numbers of replicas to compare with one. By default, powers of two up to
                the GPUs or cores here.
            distribute: The strategy: "mirrored", "multi_worker" or "parameter_server". By default
                that of `config`, or else the one that suits this machine.
            seconds: About how long to measure each point for.
            gigabits: The speed of the network, per second, for the projection.
        """
        session = self._session
        counts, strategy = checked_counts(replicas, session.hardware), checked_strategy(distribute)
        limits = _seconds(seconds), checked("gigabits", Number(), gigabits)
        return session.on_current_job(
            lambda context: session.keep(
                measure_scaling(context, session.job, session.knobs, counts, strategy, *limits)
            )
        )

    def add_benchmarks(self, *paths: FilePath) -> Scaling:
        """Add to the study what exported scripts measured, on any hosts.

        Args:
            *paths: Files that hold what the scripts printed under --benchmark.
        """
        result = read_cluster_runs(paths)
        with self._session.working():
            return self._session.keep(result)

    def inference(
        self,
        variants: Knobs | Sequence[Knobs] | str | None = None,
        *,
        batch_size: int = 32,
        train_seconds: float | None = None,
        fine_tune_seconds: float = FINE_TUNE_SECONDS,
        seconds: float | None = None,
        add: bool = False,
    ) -> Inference:
        """Measure smaller and faster variants of the model.

        Args:
            variants: A dict such as {"quantize": "int8"}, a list of those, or "models" to compare
                architectures. By default, one of each kind.
            batch_size: The batch at which throughput is measured. Latency is always at batch 1.
            train_seconds: How long to train the model first. By default 20, or 0 for a .keras
                file or a live model.
            fine_tune_seconds: How long to fine-tune a pruned or quantization-aware variant.
            seconds: About how long to time each variant for.
            add: Whether earlier variants stay in the result, if the model and batch are the same.
        """
        session = self._session
        request = InferenceOptions.checked(
            variants,
            batch_size,
            train_seconds,
            fine_tune_seconds,
            seconds,
            self._session.hardware.python,
        )

        def measure(context: RunContext) -> Inference:
            session.refresh(context)
            return session.keep(
                session.inference.run(session.job, session.knobs, request, context, add)
            )

        return session.attempt(
            measure, lambda failure: session.keep(with_cause(Inference(), failure))
        )

    def script(self) -> str:
        """Return the text of the module that workers run for `config`."""
        session = self._session
        return session.on_current_job(
            lambda context: session.job.plan(session.knobs, context).script.text
        )

    def export(self, path: FilePath) -> Path:
        """Write the script for `config`, made to train on the whole data set without the workbench.

        For a script, that is its edited copy, checked as for `patch`. It is refused if the edits
        span several files.

        Args:
            path: The file to write. A different one that is there is kept as NAME.~N~.
        """
        session, file = self._session, file_path(path)
        session.on_current_job(
            lambda context: context.notify(session.job.export(session.knobs, file, context))
        )
        return file

    def patch(self) -> str:
        """Return the edits for `config`, as a unified diff against your script's own files.

        `git apply` takes it in the working folder, or in the script's if that lies elsewhere. The
        two versions are first run in lockstep. Unless they train the same model, on the same data,
        and leave the same files, the patch is refused.
        """
        session = self._session
        return session.on_current_job(lambda context: session.job.patch(session.knobs, context))

    def edited_cells(self) -> EditedCells:
        """Return the cells of a running notebook with the edits for `config`, ready to train.

        They are checked as for `patch`. The panel's Apply puts them into the notebook.
        """
        session = self._session
        return session.on_current_job(
            lambda context: session.job.edited_cells(session.knobs, context)
        )

    def apply(self) -> None:
        """Make the edits for `config` in your files, and keep each as it was in NAME.~N~.

        It is checked as for `patch`, and refused if a file has changed since it was measured.
        The edited script is then the job, as after an edit of your own: the history goes on, and
        the toggles so far can no longer be undone.
        """
        session = self._session
        if changed := session.job.changed_meanwhile():
            raise outdated(changed[0])
        session.on_current_job(session.apply)

    def report(self, path: FilePath) -> Path:
        """Write the machine, the results and the code diff as one self-contained page.

        Args:
            path: The file to write: HTML, or for a name that ends in .md a summary in Markdown,
                as for a pull request.
        """
        return self.study.report(path)

    def save(self, path: FilePath) -> Path:
        """Write the study, and keep that file current from now on. `wb.load` opens it.

        Args:
            path: The JSON file to write. Another study that is there is kept as NAME.~N~.
        """
        self._session.journal.save_as(self.study, file := file_path(path))
        return file

    def resume(self, study: Study | FilePath | None = None) -> None:
        """Go on with a saved study of this job: its toggles, knobs and results.

        It is refused if the job, its starting knobs or the machine differ. Toggles that were made
        here come back with `redo`.

        Args:
            study: A study, or its file. By default the latest of this job that was saved
                automatically, as before a restart of the kernel.
        """
        saved = study if study is None or isinstance(study, Study) else load(study)
        self._session.on_current_job(functools.partial(self._session.resume, saved))

    def undo(self, *, skip_failed: bool = True) -> None:
        """Take back the last toggle that went through, and any failed ones after it.

        Args:
            skip_failed: If False, only the last row of the history goes, even a failed one.
        """
        self._session.rewind(lambda toggles: toggles.undo(skip_failed))

    def redo(self) -> None:
        """Take back the last `undo` or `reset`, unless there has been a toggle since."""
        self._session.rewind(ToggleLog.redo)

    def reset(self) -> None:
        """Go back to the starting knobs, with an empty history."""
        self._session.rewind(ToggleLog.reset)

    def watch(self, listener: Listener) -> Callable[[], None]:
        """Follow the progress of all work from now on. Returns a function that ends that.

        Args:
            listener: Is called with a `Progress`, on the thread that does the work and between
                its timed blocks, so it should be quick. It may call `stop`.
        """
        if not callable(listener):
            raise WorkbenchError(f"watch takes a function. Received: {listener!r}.")
        listeners = self._session.listeners
        listeners.append(listener)

        def unwatch() -> None:
            with contextlib.suppress(ValueError):
                listeners.remove(listener)

        return unwatch

    def stop(self, discard: bool = False) -> None:
        """End the call in progress with what it knows by now. For a listener, or another thread.

        Args:
            discard: Whether a toggle that has no verdict yet is dropped, with its knobs put back.
        """
        self._session.stop(discard)

    def close(self) -> None:
        """End the workers. The config and the history can still be read."""
        if self._panel:
            self._panel.close()
        self._session.close()

    def __enter__(self) -> "Workbench":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Workbench: {self.overview.title}"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from workbench.views.hosts import in_colab
        from workbench.views.panel.panel import Panel

        self._session.mark_shown()
        if not self._panel:
            if in_colab():  # nothing can be redrawn later, so the job is looked at first
                with contextlib.suppress(WorkbenchError):
                    self._session.config()
            self._panel = Panel(self, in_callback=in_colab())
            self._session.attach_panel()
        # By hand, since widgets have this method only from ipywidgets 8.
        view = {"version_major": 2, "version_minor": 0, "model_id": self._panel.root.model_id}
        return {"application/vnd.jupyter.widget-view+json": view, "text/plain": repr(self)}

    def _compare(
        self,
        before: Knobs,
        after: Knobs,
        context: RunContext,
        seconds: float | None,
        skip_if_unchanged: bool = False,
    ) -> tuple[Comparison, toggling.Settings]:
        session = self._session
        session.refresh(context)
        old, new = session.settings.changed(before), session.settings.changed(after)
        return toggling.compare_settings(
            old, new, session.job, session.profiler, context, seconds, skip_if_unchanged
        )

    def _against(
        self, old: Job, more: Knobs, seconds: float | None, enough: comparing.Enough
    ) -> VersionComparison:
        session, command = self._session, ""
        changes = {"against": (old.version.name, session.job.name)}
        if session.words:
            options = [
                "--against",
                old.version.argument,
                *knob_options("--set", {**session.knobs, **more}),
            ]
            command = command_line("compare", session.words, options)

        def measure(context: RunContext) -> VersionComparison:
            session.refresh(context)
            sides = Side(old, {}), Side(session.job.pinned(), session.knobs_with(more, context))
            comparing.look_at(sides[0], context)
            start = replace(comparing.unmeasured(*sides, changes, context), command=command)
            return session.keep_compared(comparing.measured(start, context, seconds, enough))

        def otherwise(failure: Failure | None) -> VersionComparison:
            blank = VersionComparison(**vars(self._not_compared({}, more, failure)))
            return session.keep_compared(replace(blank, changes=changes, command=command))

        return session.attempt(measure, otherwise)

    def _earlier_side(self, against: FilePath | VersionComparison) -> Side:
        if not isinstance(against, VersionComparison):
            return Side(self._session.job.at(against), {})
        if not against._sides:
            raise WorkbenchError("That comparison's earlier version is no longer at hand. Name it.")
        return against._sides[0]

    def _not_compared(self, before: Knobs, after: Knobs, failure: Failure | None) -> Comparison:
        session = self._session
        old, new = (session.job.config({**session.knobs, **each}) for each in (before, after))
        return not_measured(old, new, failure)


def _seconds(seconds: float | None) -> float | None:
    return optional("seconds", Number(), seconds)
