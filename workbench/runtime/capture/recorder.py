"""Listens while the user's script runs, and describes its job once it reaches a training loop."""

import dataclasses
import shutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from workbench.common import machine
from workbench.outline.code import Call, Site
from workbench.outline.job import KERAS_BATCH_SIZE, JobFacts
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture import contents, hooks, models
from workbench.runtime.capture.calls import Calls
from workbench.runtime.capture.pipelines import describe_arrays, describe_data
from workbench.runtime.capture.steps import StepWatcher
from workbench.runtime.capture.untaken import Untaken
from workbench.runtime.model_work import with_bases


class Recorder:
    """Records the calls made from files that `is_own` accepts. Its hooks stay for good."""

    def __init__(self, is_own: Callable[[str], bool]) -> None:
        self.calls = Calls(is_own)
        self._steps = StepWatcher(self.calls)
        self._compiled: dict[int, Call] = {}
        self._models: list[Any] = []
        self._fit = keras.Model.fit
        self._fit_generator: Call | None = None  # while one is running

    def install(self) -> None:
        """Install the hooks, before the script runs. TensorFlow's runtime is not started."""
        hooks.before(
            tf.data.Dataset, "__init__", lambda made, *_, **__: self.calls.record_dataset(made)
        )
        hooks.on_creation(keras.layers.Layer, self._on_layer)
        for owner in (adapter.sequence, *adapter.optimizers, keras.callbacks.Callback):
            hooks.on_creation(owner, self.calls.record)
        hooks.around(keras.Model, "compile", self._compile)
        if hasattr(keras.Model, "fit_generator"):
            hooks.around(keras.Model, "fit_generator", self._around_fit)
        self._steps.install()

    def capture_fit(self, model: Any, arguments: Mapping[str, Any]) -> JobFacts:
        """Describe a call of `fit` from within it, given its explicit arguments by name."""
        fit = self._fit_generator or self.calls.call("fit", self._fit, (), arguments)
        size = arguments.get("batch_size") or KERAS_BATCH_SIZE
        held_out_size = arguments.get("validation_batch_size") or size
        untaken = Untaken(self.calls, fit.stack)
        train = describe_data(arguments.get("x"), self.calls, size, untaken, arguments)
        validation = describe_data(
            arguments.get("validation_data"), self.calls, held_out_size, untaken, arguments
        )
        if arguments.get("validation_split") and train.examples and not validation.stages:
            kept = int(train.examples * (1 - arguments["validation_split"]))
            validation = describe_arrays(train.examples - kept, held_out_size)
            train = describe_arrays(kept, size)
        train = contents.with_contents(train, model, arguments.get("x"), arguments.get("y"))
        given = tuple(arguments.get(name) for name in ("x", "y", "sample_weight"))
        train = contents.with_holders(train, given)
        validation = contents.with_holders(validation, arguments.get("validation_data"))
        callbacks = models.describe_callbacks(arguments.get("callbacks"), self.calls)
        job = JobFacts(train=train, validation=validation, fit=fit, callbacks=callbacks)
        job = self._completed(job, model, getattr(model, "optimizer", None))
        job = dataclasses.replace(job, model=with_bases(job.model, model, arguments.get("x")))
        # Last, since it builds the model.
        return dataclasses.replace(job, train=contents.with_trim(train, model, arguments.get("x")))

    def capture_loop(self, step_loop: Site, epoch_loop: Site | None) -> JobFacts:
        """Describe a hand-written loop that has taken some steps. Sites span the whole loops."""
        step = self._steps.step(step_loop, epoch_loop)
        dataset, site = self._steps.dataset(step_loop)
        held_out, held_out_site = None, None
        if epoch_loop:
            held_out, held_out_site = self._steps.dataset(epoch_loop, outside=step_loop)
        untaken = Untaken(self.calls, (site, *self.calls.stack()) if site else ())
        if dataset is None:
            train = describe_arrays(None, self._steps.batch_size(step_loop))
        else:
            train = dataclasses.replace(
                describe_data(dataset, self.calls, None, untaken), loop=site
            )
        held_out = None if held_out is dataset else held_out
        untaken.use = (held_out_site,) if held_out_site else ()
        validation = describe_data(held_out, self.calls, None, untaken)
        validation = dataclasses.replace(validation, loop=held_out_site)
        if step.on_batch:
            model = self._steps.on_batch_model
        else:
            model = self._owner(self._steps.trained_variables(step_loop))
        optimizer = getattr(model, "optimizer", None) if step.on_batch else self._steps.optimizer
        return self._completed(
            JobFacts(train=train, validation=validation, step=step), model, optimizer
        )

    def _completed(self, job: JobFacts, model: Any, optimizer: Any) -> JobFacts:
        facts = models.describe_model(model, self.calls, optimizer)
        threading = tf.config.threading
        return dataclasses.replace(
            job,
            kind="script",
            model=facts if facts.optimizer else dataclasses.replace(facts, learning_rate=None),
            compile=self._compiled.get(id(model)),
            tf_config={
                "intra_op_parallelism": threading.get_intra_op_parallelism_threads(),
                "inter_op_parallelism": threading.get_inter_op_parallelism_threads(),
                "tensor_float_32": tf.config.experimental.tensor_float_32_execution_enabled(),
            },
            runs_functions_eagerly=tf.config.functions_run_eagerly(),
            dialect=adapter.dialect,
            argv=tuple(map(str, sys.argv[1:])),
            free_memory=machine.available_memory(),
            free_disk=shutil.disk_usage(".").free,
        )

    def _on_layer(self, layer: Any, constructor: tuple[tuple, dict]) -> None:
        self.calls.record(layer, constructor)
        if isinstance(layer, keras.Model):
            self._models.append(layer)

    def _compile(self, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(2).f_code.co_filename  # above the wrapper
        if self.calls.is_own(caller):  # and not load_model, say
            self._compiled[id(model)] = self.calls.call("compile", original, args, kwargs)
        return original(model, *args, **kwargs)

    def _around_fit(self, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Note a call of `fit_generator`, with its first argument under the name that `fit` has."""
        call = self.calls.call("fit_generator", original, args, kwargs)
        arguments = {"x" if k == "generator" else k: v for k, v in call.arguments.items()}
        parameters = ("x", *call.parameters[1:])
        self._fit_generator = dataclasses.replace(call, arguments=arguments, parameters=parameters)
        try:
            return original(model, *args, **kwargs)
        finally:
            self._fit_generator = None

    def _owner(self, variables: list[Any]) -> Any:
        """Return the last model made that holds the most of these variables."""
        wanted = {id(each) for each in variables}

        def held(model: Any) -> tuple[int, int]:
            own = [each for each in adapter.weights(model) if wanted & {id(each), id(each.value)}]
            return len(own), len(adapter.all_layers(model)) if own else 0

        whole = [
            model for model in self._models if hasattr(model, "_trainable")
        ]  # or its __init__ failed
        best = max(reversed(whole), key=held, default=None)
        return best if best is not None and held(best)[0] else None
