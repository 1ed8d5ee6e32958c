"""The adapter for Keras 3, and the private parts of it that only generated jobs use."""

import inspect
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from workbench.common.interpreter import release
from workbench.outline.dialect import Dialect
from workbench.runtime.adapter.interface import POOL, Adapter, Compiled, Node
from workbench.runtime.capture import hooks
from workbench.runtime.tf_compat import asks_for_tf_keras

# In early versions, keras.Variable is a subclass of what layers and optimizers really make.
_VARIABLE = keras.src.backend.Variable
_SIGNS_OF_KERAS_2 = (
    r"No module named '(tf_keras|keras_preprocessing|tensorflow_addons"
    r"|(tensorflow\.)?keras\.(engine|wrappers|preprocessing\.text|(layers|utils|backend)\.\w+))'"
    r"|cannot import name '\w+' from '(tensorflow\.)?keras"
    r"|has no attribute '((fit|evaluate|predict)_generator|reset_states)'"
    r"|'(SGD|RMSprop|Ada\w+|Nadam)' object has no attribute 'lr'"
    r"|module '(tensorflow\.)?keras[\w.]*(backend|layers|preprocessing\.image)' has no attribute"
    r"|(Trainer\.\w+|ModelCheckpoint\.__init__)\(\) got an unexpected keyword argument "
    r"'(workers|use_multiprocessing|max_queue_size|period)'"
    r"|Argument\(s\) not recognized: \{'lr'|optimizers\.legacy|A KerasTensor cannot be used"
    r"|must end in `\.(weights\.h5|keras)`|Invalid filepath extension|`save_format` argument"
    r"|Keras 3 only supports|Only instances of `keras\.Layer`"
)


class Keras3(Adapter):
    runs_generated_jobs = has_backends = True
    signs_of_older_code = _SIGNS_OF_KERAS_2
    sequence = keras.utils.PyDataset
    optimizers = (keras.optimizers.Optimizer,)
    variables = (_VARIABLE,)
    seed_generator = keras.random.SeedGenerator
    scaling_methods = ("scale_loss",)
    model_files = (
        "keras/src/backend/tensorflow/trainer.py",
        "keras/src/models/model.py",
        "keras/src/saving/saving_api.py",
    )
    step_functions = ("one_step_on_data", "one_step_on_data_distributed")

    def __init__(self, package: Any) -> None:
        super().__init__(package)
        self.keras, self._cut = package, set[int]()
        version = release(package.__version__)
        self._needs_logs = version < (3, 5)  # `evaluate` fails if no step has given it any
        on_batch = inspect.unwrap(keras.Model.train_on_batch).__code__
        self.dialect = Dialect(
            modules=("keras",) if asks_for_tf_keras() else Dialect.modules,
            batch_logs="reset_metrics" in on_batch.co_names,
            groups_any_data=version >= (3, 7),  # earlier, it takes a part of one more step
            fetches_in_graph=version < (3, 16),
            regroups=version >= (3, 16),
        )

    def prepare(self, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        enqueuer = keras.src.trainers.data_adapters.py_dataset_adapter.PyDatasetEnqueuer
        hooks.before(enqueuer, "start", self._on_start)

    def own_weights(self, layer: Any) -> list[Any]:
        names = ("_trainable_variables", "_non_trainable_variables")
        return [each for name in names for each in self.private(layer, name)]

    def calls_of(self, layer: Any) -> list[Node]:
        return list(map(_node, self.private(layer, "_inbound_nodes")))

    def graph_of(self, layer: Any) -> list[Node] | None:
        if not isinstance(graph := functional_form(layer), keras.Function):
            return None
        levels = sorted(self.private(graph, "_nodes_by_depth").items(), reverse=True)
        return [_node(node) for _, level in levels for node in level]

    def draws(self, layer: Any) -> bool:
        return bool(self.private(layer, "_seed_generators"))

    def supports_jit(self, layer: Any) -> bool:
        return getattr(layer, "supports_jit", True)

    def sequences_shape(self, recurrent: Any) -> Any:
        return (self.private(recurrent, "_build_shapes_dict") or {}).get("sequences_shape")

    def follows_schedule(self, optimizer: Any) -> bool:
        return not isinstance(getattr(optimizer, "_learning_rate", None), _VARIABLE)

    def count_of_steps(self, optimizer: Any) -> Any:
        if not optimizer.built:
            return None
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        return getattr(optimizer, "_iterations", optimizer.iterations)  # that name is from 3.6

    def updates(self, optimizer: Any) -> Any:
        count = optimizer.iterations if optimizer.built else None
        return getattr(count, "value", count)

    def trained_by(self, optimizer: Any) -> list[Any]:
        return list(getattr(optimizer, "_trainable_variables", ()))

    def compiled(self, model: Any) -> Compiled | None:
        if not model.compiled:
            return None
        given = getattr(model, "_compile_metrics", None)
        metrics = [getattr(given, f"_user_{x}", None) for x in ("metrics", "weighted_metrics")]
        return Compiled(bool(model.jit_compile), bool(model.run_eagerly), tf.nest.flatten(metrics))

    def steps_per_execution(self, model: Any) -> int:
        return getattr(model, "steps_per_execution", 1)

    def metric_results(self, model: Any) -> dict[str, Any]:
        return model.get_metrics_result()

    def batches_in(self, sequence: Any) -> int | None:
        try:
            return sequence.num_batches
        except (NotImplementedError, TypeError):
            return None

    def pool_of(self, sequence: Any, fit: Mapping[str, Any]) -> dict[str, Any]:
        return {name: getattr(sequence, f"_{name}", usual) for name, usual in POOL.items()}

    def keeps_iterator(self, data: Any, length: int | None, steps_per_epoch: int | None) -> bool:
        return bool(steps_per_epoch and (length is None or length >= 2 * steps_per_epoch))

    def validation_batches(self, model: Any) -> int | None:
        return getattr(getattr(model, "_eval_epoch_iterator", None), "num_batches", None)

    def end_pass(self, model: Any, validating: bool = False, keep_place: bool = False) -> None:
        if not (keep_place or (validating and self._needs_logs)):
            # As if the data had run out, so that Keras ends the pass as it always does.
            raise tf.errors.OutOfRangeError(None, None, "End of sequence")
        setattr(model, "stop_evaluating" if validating else "stop_training", True)

    def forget_batches_ahead(self, data: Any) -> None:
        self._cut.add(id(data))

    def _on_start(self, enqueuer: Any, *args: Any, **kwargs: Any) -> None:
        if id(enqueuer.py_dataset) in self._cut:
            self._cut.remove(id(enqueuer.py_dataset))
            if waiting := getattr(enqueuer, "ready_queue", None):  # from 3.6, it outlives a pass
                waiting.queue.clear()


def _node(node: Any) -> Node:
    return Node(node.operation, node.input_tensors, node.outputs, node.arguments.kwargs)


def functional_form(model: Any) -> Any:
    return model._functional if isinstance(model, keras.Sequential) else model


def nodes_of(graph: Any) -> list[Any]:
    """Return each call of a layer in a functional model, as Keras holds it."""
    return [node for depth in graph._nodes_by_depth.values() for node in depth]


def users_of(layer: Any) -> list[Any]:
    """Return the operations that take a layer's output."""
    return [node.operation for node in layer._outbound_nodes]


def maker_of(tensor: Any) -> Any:
    return tensor._keras_history.operation
