"""What workers need of a Keras, beyond the public names that all its versions share."""

import abc
import contextlib
import platform
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from workbench.outline.dialect import Dialect
from workbench.runtime.protocol import Failure

POOL = {"workers": 1, "use_multiprocessing": False, "max_queue_size": 10}  # with Keras's defaults


class Node(NamedTuple):
    """One call of a layer, or of another operation, on symbolic tensors."""

    operation: Any
    inputs: list[Any]
    outputs: list[Any]
    keywords: Mapping[str, Any]


class Compiled(NamedTuple):
    """What a model was compiled with."""

    jit_compile: bool
    run_eagerly: bool
    metrics: list[Any]  # as the user gave them, weighted ones too


def is_keras(thing: Any) -> bool:
    """Tell whether Keras defines a class, a function or an object's class."""
    return str(getattr(thing, "__module__", "")).startswith(("keras.", "tf_keras."))


class Adapter(abc.ABC):
    keras: Any  # the public API
    dialect: Dialect
    runs_generated_jobs: bool
    has_backends: bool  # other than TensorFlow
    signs_of_older_code: str | None = None  # a pattern, for errors that an earlier Keras lacks

    sequence: Any  # the base class of batches that are read by index
    optimizers: tuple[Any, ...]  # their base classes
    variables: tuple[Any, ...]  # Keras's wrappers around tf.Variable
    seed_generator: Any  # the class whose variables are a random state
    counter_makers: tuple[str, ...] = ()  # the functions that make a model's own step counters
    scaling_methods: tuple[str, ...]  # of an optimizer, through which a step scales its loss
    model_files: tuple[str, ...]  # that hold `fit`, `predict`, `save` and the like
    step_functions: tuple[str, ...]  # in those

    def __init__(self, package: Any) -> None:
        self.package = package

    def versions(self) -> dict[str, str]:
        return {
            "python": platform.python_version(),
            "tensorflow": tf.__version__,
            "keras": self.package.__version__,
            "numpy": np.__version__,
        }

    def unsupported(self, what: str) -> Failure:
        return Failure(
            f"The workbench cannot work with Keras {self.package.__version__} on TensorFlow "
            f"{tf.__version__}: {what}. Update the workbench, or use a version in docs/limits.md."
        )

    def private(self, owner: Any, name: str) -> Any:
        try:
            return getattr(owner, name)
        except AttributeError:
            raise self.unsupported(f"{type(owner).__name__} has no {name}") from None

    @abc.abstractmethod
    def prepare(self, seed: int) -> None:
        """Seed this process, and get it ready for a script whose loops will be steered."""

    # Layers.

    def all_layers(self, layer: Any) -> list[Any]:
        """Return the layer, and those inside it at any depth."""
        return list(self.private(layer, "_flatten_layers")())

    def weights(self, layer: Any, trainable: bool = False) -> list[Any]:
        """Return the weights that a layer has so far, with those of the layers inside it."""
        return list(layer.trainable_weights if trainable else layer.weights)

    @abc.abstractmethod
    def own_weights(self, layer: Any) -> list[Any]:
        """Return a layer's weights, without those of the layers inside it."""

    @abc.abstractmethod
    def calls_of(self, layer: Any) -> list[Node]:
        """Return the calls of a layer in any functional model."""

    @abc.abstractmethod
    def graph_of(self, layer: Any) -> list[Node] | None:
        """Return a functional or built Sequential model's calls, in order. None for any other."""

    @abc.abstractmethod
    def draws(self, layer: Any) -> bool:
        """Tell whether the layer itself has a random generator that it uses in training."""

    @abc.abstractmethod
    def supports_jit(self, layer: Any) -> bool: ...

    @abc.abstractmethod
    def sequences_shape(self, recurrent: Any) -> Any:
        """Return the shape that a recurrent layer was built for, batch first, if it is known."""

    # Optimizers.

    @abc.abstractmethod
    def follows_schedule(self, optimizer: Any) -> bool: ...

    def takes_lr(self, optimizer: Any) -> bool:
        """Tell whether `lr=` sets its learning rate."""
        return False

    @abc.abstractmethod
    def count_of_steps(self, optimizer: Any) -> Any:
        """Return the variable in which an optimizer counts its steps, or None until it is built."""

    @abc.abstractmethod
    def updates(self, optimizer: Any) -> Any:
        """Return the same for the updates that it has made, as TensorFlow's own type."""

    @abc.abstractmethod
    def trained_by(self, optimizer: Any) -> list[Any]:
        """Return the variables that an optimizer updates."""

    # Models, and their `fit`.

    @abc.abstractmethod
    def compiled(self, model: Any) -> Compiled | None: ...

    @abc.abstractmethod
    def steps_per_execution(self, model: Any) -> int:
        """Return the number of steps that the next call of a step function will take."""

    def lone_step(self, model: Any) -> contextlib.AbstractContextManager[None]:
        """Return a context in which a step function can be given a single batch."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def metric_results(self, model: Any) -> dict[str, Any]: ...

    @abc.abstractmethod
    def batches_in(self, sequence: Any) -> int | None: ...

    @abc.abstractmethod
    def pool_of(self, sequence: Any, fit: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings in `POOL` under which a `fit` with these arguments reads it."""

    @abc.abstractmethod
    def keeps_iterator(self, data: Any, length: int | None, steps_per_epoch: int | None) -> bool:
        """Tell whether `fit` goes on with one iterator, from one epoch into the next."""

    @abc.abstractmethod
    def validation_batches(self, model: Any) -> int | None:
        """Return the number of validation batches during `fit`, if Keras knows it."""

    @abc.abstractmethod
    def end_pass(self, model: Any, validating: bool = False, keep_place: bool = False) -> None:
        """End a pass from within its step function, which may raise to do so.

        With `keep_place` the next pass goes on where this one stopped, and is as long as it was.
        """

    def forget_batches_ahead(self, data: Any) -> None:  # noqa: B027
        """Keep what workers made ahead, for a pass that is cut short, out of the next one."""
