"""The adapter for Keras 2: the `keras` of TensorFlow 2.10 to 2.15, and `tf_keras`."""

import contextlib
import importlib
import random
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.common.interpreter import release
from workbench.outline.dialect import Dialect
from workbench.runtime.adapter.interface import POOL, Adapter, Compiled, Node
from workbench.runtime.capture import hooks
from workbench.runtime.tf_compat import asks_for_tf_keras

_SPELLINGS = (
    (r"\bkeras\.Layer\b", "keras.layers.Layer"),
    (r"\bkeras\.Optimizer\b", "keras.optimizers.Optimizer"),
    (r"\bkeras\.utils\.PyDataset\b", "keras.utils.Sequence"),
    (r"\bkeras\.ops\.depthwise_conv\b", "keras.backend.depthwise_conv2d"),
    (r"\bkeras\.optimizers\.(?=LossScaleOptimizer)", "keras.mixed_precision."),
    (r"\bconv\.kernel\b", "conv.weights[0]"),  # a depthwise one has another name
    (r"\bscale_loss\b", "get_scaled_loss"),
    (r"\b(\w+)\.num_batches\b", r"len(\1)"),
    (r"\bworkers=\w+\.workers\b", ""),  # `fit` has them
)
# From 2.11, tf.data asks a Sequence's workers for one batch more than a pass has. Ending the pass
# then waits until that request times out.
_QUEUE_TIMEOUT = 5.0
_LEGACY, _NEWER = "OptimizerV2", "_BaseOptimizer"
_WITHOUT_XLA = (
    "RandomRotation", "RandomTranslation", "RandomZoom", "RandomHeight", "RandomWidth",
    "TextVectorization", "StringLookup", "IntegerLookup", "Hashing", "HashedCrossing",
)  # fmt: skip


class _PassCut(Exception):
    """Ends one pass. Keras would take the end of its data for the end of the whole `fit`."""


class Keras2(Adapter):
    runs_generated_jobs = has_backends = False
    variables = ()
    counter_makers = ("_init_batch_counters", "_configure_steps_per_execution")
    scaling_methods = ("get_scaled_loss", "minimize")
    model_files = ("/engine/training.py", "/saving/save.py", "/saving/saving_api.py")
    step_functions = ("step_function",)

    def __init__(self, package: Any) -> None:
        super().__init__(package)
        version = release(package.__version__)
        # Before 2.13 the package's own names are not the public API, and some differ from it.
        is_public = version >= (2, 13)
        self.keras = keras = package if is_public else importlib.import_module("tensorflow.keras")
        self._engine: Any = sys.modules[keras.Model.__module__]
        self._trained: weakref.WeakKeyDictionary[Any, dict[int, Any]] = weakref.WeakKeyDictionary()

        self.sequence = keras.utils.Sequence
        self.seed_generator = self._engine.backend.RandomGenerator
        kinds = (keras.optimizers.legacy.Optimizer, keras.optimizers.experimental.Optimizer)
        bases = {base.__name__: base for kind in kinds for base in kind.__mro__}
        self.optimizers = (bases[_LEGACY], bases[_NEWER])
        is_bundled = asks_for_tf_keras() == (package.__name__ == "tf_keras")
        modules = {"tensorflow.keras": is_bundled, package.__name__: is_public}
        self.dialect = Dialect(
            "Keras 2",
            tuple(name for name, is_it in modules.items() if is_it),
            _SPELLINGS,
            snippets="keras2",
            usual_jit=False,
            assigns_jit=hasattr(keras.Model, "jit_compile"),
            unscale="get_unscaled_gradients",
            workers_in_fit=True,
            worker_wait=_QUEUE_TIMEOUT if version >= (2, 11) else 0.0,
            fetches_in_graph=True,
            restarts_sequences=True,
            batch_logs=True,
            fuses_batch_norm=True,
            rebatches=hasattr(tf.data.Dataset, "rebatch"),
            groups_sized_data=True,
        )

    def prepare(self, seed: int) -> None:
        # Not set_random_seed, after which layers would ignore the script's own random.seed.
        for set_seed in (random.seed, np.random.seed, tf.random.set_seed):
            set_seed(seed)
        hooks.around(self._engine.data_adapter.DataHandler, "catch_stop_iteration", _catching_cuts)
        for kind in self.optimizers:
            hooks.around(kind, "apply_gradients", self._apply_gradients)
        if hasattr(self.keras.Model, "_get_test_function_runner"):  # from 2.13
            hooks.around(self.keras.Model, "_get_test_function_runner", _with_latest_function)

    def weights(self, layer: Any, trainable: bool = False) -> list[Any]:
        with contextlib.suppress(ValueError):  # a model that is not built yet
            return _variables(super().weights(layer, trainable))
        layers = (x for x in self.all_layers(layer) if x.trainable or not trainable)
        found = [x for each in layers for x in self.own_weights(each)]
        return [x for x in found if x.trainable or not trainable]

    def own_weights(self, layer: Any) -> list[Any]:
        names = ("_trainable_weights", "_non_trainable_weights")
        return _variables([each for name in names for each in self.private(layer, name)])

    def calls_of(self, layer: Any) -> list[Node]:
        return list(map(_node, self.private(layer, "_inbound_nodes")))

    def graph_of(self, layer: Any) -> list[Node] | None:
        if not getattr(layer, "_is_graph_network", False):
            return None
        levels = sorted(self.private(layer, "_nodes_by_depth").items(), reverse=True)
        return [_node(node) for _, level in levels for node in level]

    def draws(self, layer: Any) -> bool:
        rates = [getattr(layer, x) for x in ("dropout", "recurrent_dropout") if hasattr(layer, x)]
        return hasattr(layer, "_random_generator") and any(rates or [True])

    def supports_jit(self, layer: Any) -> bool:
        return type(layer).__name__ not in _WITHOUT_XLA

    def sequences_shape(self, recurrent: Any) -> Any:
        shape = getattr(recurrent, "_build_input_shape", None)
        if not isinstance(shape, tf.TensorShape | tuple) or recurrent.time_major:
            return None
        return tuple(shape)

    def follows_schedule(self, optimizer: Any) -> bool:
        if self.takes_lr(optimizer):
            return callable(self.private(optimizer, "_hyper").get("learning_rate", callable))
        return not isinstance(getattr(optimizer, "_learning_rate", None), tf.Variable)

    def takes_lr(self, optimizer: Any) -> bool:
        return isinstance(optimizer, self.optimizers[0])

    def count_of_steps(self, optimizer: Any) -> Any:
        return getattr(_inner(optimizer), "_iterations", None)

    updates = count_of_steps

    def trained_by(self, optimizer: Any) -> list[Any]:
        return list(self._trained.get(_inner(optimizer), {}).values()) if optimizer else []

    def compiled(self, model: Any) -> Compiled | None:
        if not self.private(model, "_is_compiled"):
            return None
        given = model.compiled_metrics
        metrics = [getattr(given, f"_user_{x}", None) for x in ("metrics", "weighted_metrics")]
        return Compiled(bool(model._jit_compile), bool(model.run_eagerly), tf.nest.flatten(metrics))

    def steps_per_execution(self, model: Any) -> int:
        count = self.private(model, "_steps_per_execution")
        return 1 if count is None else int(count.numpy())

    @contextlib.contextmanager
    def lone_step(self, model: Any) -> Iterator[None]:
        count = self.steps_per_execution(model)
        model._steps_per_execution.assign(1)
        try:
            yield
        finally:
            model._steps_per_execution.assign(count)

    def metric_results(self, model: Any) -> dict[str, Any]:
        results: dict[str, Any] = {}
        for metric in model.metrics:
            result = metric.result()
            results |= result if isinstance(result, dict) else {metric.name: result}
        return results

    def batches_in(self, sequence: Any) -> int | None:
        return len(sequence)

    def pool_of(self, sequence: Any, fit: Mapping[str, Any]) -> dict[str, Any]:
        return {name: fit.get(name, usual) for name, usual in POOL.items()}

    def keeps_iterator(self, data: Any, length: int | None, steps_per_epoch: int | None) -> bool:
        if isinstance(data, tf.data.Dataset):
            return steps_per_epoch not in (None, length)
        return not isinstance(data, self.sequence)

    def validation_batches(self, model: Any) -> int | None:
        return getattr(getattr(model, "_eval_data_handler", None), "inferred_steps", None)

    def end_pass(self, model: Any, validating: bool = False, keep_place: bool = False) -> None:
        raise _PassCut

    def _apply_gradients(
        self, apply: Any, optimizer: Any, /, grads_and_vars: Any, *args: Any, **kwargs: Any
    ) -> Any:
        pairs = list(grads_and_vars)
        self._trained.setdefault(optimizer, {}).update((id(x), x) for _, x in pairs)
        return apply(optimizer, pairs, *args, **kwargs)


def _node(node: Any) -> Node:
    return Node(node.layer, node.keras_inputs, tf.nest.flatten(node.outputs), node.call_kwargs)


def _variables(weights: list[Any]) -> list[Any]:
    """Leave out what stands among the weights for a vocabulary."""
    return [each for each in weights if isinstance(each, tf.Variable)]


def _inner(optimizer: Any) -> Any:
    return getattr(optimizer, "inner_optimizer", optimizer)


@contextlib.contextmanager
def _catching_cuts(catching: Callable[[Any], Any], handler: Any) -> Iterator[None]:
    in_a_call = handler._steps_per_execution.numpy()  # Keras lowers it for a pass's last steps
    with catching(handler), contextlib.suppress(_PassCut):
        yield
    handler._steps_per_execution.assign(in_a_call)


def _with_latest_function(make: Any, model: Any, *args: Any) -> Any:
    """Have `evaluate` look its step function up in each step, as other versions do."""
    runner = make(model, *args)
    runner._function = lambda *given: model.test_function(*given)
    return runner
