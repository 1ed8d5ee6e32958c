"""The script that a worker has run, and what it built from it."""

import contextlib
import gc
import json
import os
from pathlib import Path
from typing import Any

import tensorflow as tf

from workbench.outline.script import Script
from workbench.runtime import devices, synthetic
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.fitting import Fit
from workbench.runtime.guard.imported_files import importing_users_files
from workbench.runtime.guard_settings import GuardSettings


class LoadedJob:
    """The model, the dataset and the `fit` that a worker keeps between requests."""

    def __init__(self, folder: Path, guard: GuardSettings) -> None:
        self.folder, self._guard = folder, guard
        self.model: Any = None
        self.dataset: Any = None
        self.fit: Fit | None = None
        self.serving: dict[str, Any] = {}  # the globals of the lines that run a variant
        self.lap: Any = None  # the state of a race
        self.step_seconds: float | None = None  # set where workers must take equally many steps
        self.build_seconds = 0.0
        self.compile_seconds: float | None = None
        self.cache_fill_seconds: float | None = None
        self.epoch_start: float | None = None  # the wait for each epoch's first batch, if long
        self.description: dict[str, Any] = {}
        self.placement_notes: list[str] = []
        self.setup: dict[str, Any] = {}
        self._callbacks: list[Any] = []
        self._shapes: set[tuple[Any, ...]] = set()
        self._data_key: str | None = None
        self._initial: dict[int, tuple[Any, Any]] = {}
        if "TF_CONFIG" in os.environ:
            _allow_suspension()

    def run_sections(self, script: Script, *names: str, **constants: Any) -> dict[str, Any]:
        """Run sections on top of the process set-up, and return their globals."""
        file = self.folder / f"script-{script.key}" / "train.py"
        if not file.exists():  # AutoGraph and tracebacks read the source
            file.parent.mkdir()
            file.write_text(script.text)

        def execute(sections: tuple[str, ...], namespace: dict[str, Any]) -> dict[str, Any]:
            for part in ("head", *sections):
                exec(compile(script.section_in_place(part), file, "exec"), namespace)
            return namespace

        if not self.setup:
            with importing_users_files(script.setup, self.folder, self._guard):
                self.setup = execute(("setup",), {"__name__": "train"})
            if not script.may_use_every_gpu:
                devices.keep_to_first_gpu()
        return execute(names, self.setup | constants)

    @property
    def strategy(self) -> Any:
        return self.setup.get("STRATEGY")

    def gradient_waits(self) -> list[float]:
        """Return the seconds so far that each local replica waited for the summed gradients."""
        if "WAITED" not in self.setup:
            return []
        return [
            float(own) for own in self.strategy.experimental_local_results(self.setup["WAITED"])
        ]

    def build_model(self, script: Script) -> bool:
        """Build the model unless there is one, and return whether it was built."""
        if self.model is not None:
            return False
        section = self.run_sections(script, "model")
        self.model, self._callbacks = section["make_model"](), section.get("make_callbacks", list)()
        self._to_inputs = section.get("to_inputs")  # where the step scales its own input
        return True

    def build_dataset(self, script: Script) -> None:
        if self._data_key != script.key:
            self.dataset = self.cache_fill_seconds = self.epoch_start = None
            self.dataset = dataset_of(self.run_sections(script, "data"))
            if script.synthetic:
                batch, spec = next(iter(self.dataset)), self.dataset.element_spec
                self.dataset = synthetic.repeated(batch, spec, stage=not self.strategy)
            self._data_key = script.key

    def fresh_dataset(self, script: Script) -> Any:
        """Return a new dataset, with the same batches each time if the pipeline can."""
        keras.utils.set_random_seed(self.setup["SEED"])
        return dataset_of(self.run_sections(script, "data"))

    def new_fit(self, dataset: Any) -> Fit:
        """Train on the dataset without end."""
        # The script repeats ahead of prefetch_to_device, since nothing may follow that.
        staged = any("ToDevice" in type(stage).__name__ for stage in dataset._inputs())
        if not staged and dataset.cardinality() != tf.data.INFINITE_CARDINALITY:
            dataset = dataset.repeat()
        self.fit = Fit(self.model, dataset, self._callbacks, self._shapes)
        self.fit.ends = staged and dataset.cardinality() != tf.data.INFINITE_CARDINALITY
        return self.fit

    def create_variables(self) -> None:
        """Make the optimizer's and metrics' variables, or Keras would trace the step twice."""
        if type(self.model).train_step is keras.Model.train_step and not self.strategy:
            with contextlib.suppress(Exception):  # `fit` will raise it again, in context
                specs = self.dataset.element_spec
                if self._to_inputs:
                    traced = tf.function(self._to_inputs).get_concrete_function(*specs)
                    specs = traced.structured_outputs
                batch = tf.nest.map_structure(_symbolic, specs)
                adapter.private(self.model, "_symbolic_build")(data_batch=batch)
        self.remember_new_variables()

    def remember_new_variables(self) -> None:
        for variable in [*self.model.variables, *self.model.optimizer.variables]:
            if id(variable) not in self._initial:
                self._initial[id(variable)] = (variable, variable.numpy())

    def reset_variables(self) -> None:
        for variable, value in self._initial.values():
            variable.value.assign(value)

    def finish_tracing(self) -> None:
        self.remember_new_variables()
        # The graph lives as long as the worker, so later collections need not walk it.
        gc.freeze()


def dataset_of(section: dict[str, Any], **arguments: Any) -> Any:
    dataset = section["make_dataset"](**arguments)
    dataset.script_globals = section  # a disk cache's folder lasts only as long as they do
    return dataset


def _allow_suspension() -> None:
    """Turn off a cluster's heartbeat limit, which would declare a suspended worker dead."""
    from tensorflow.core.protobuf import config_pb2
    from tensorflow.python.eager import context

    cluster = json.loads(os.environ["TF_CONFIG"])["cluster"]
    if "ps" not in cluster:
        jobs = config_pb2.ConfigProto().experimental.coordination_config.coordinated_job_list
        jobs.add(name="worker", num_tasks=len(cluster["worker"]))
        context.context().configure_coordination_service(
            service_type="standalone",
            service_leader="/job:worker/replica:0/task:0",
            heartbeat_timeout_in_ms=2**31 - 1,
            coordinated_jobs=list(jobs),
        )


def _symbolic(spec: Any) -> Any:
    return keras.KerasTensor(tuple(spec.shape), spec.dtype.name) if spec.shape.rank else spec
