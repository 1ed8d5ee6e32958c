"""Makes a step's random numbers the same eagerly, in a graph and under XLA.

The three have generators of their own, and agree only on Philox's integers. So each draw in a step
is made from those. NumPy's and Python's draws are left to their seeds, and a pipeline's to the
script's own.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import random_seed
from tensorflow.python.ops import control_flow_util
from tensorflow.python.ops import gen_random_ops as stateful
from tensorflow.python.ops import gen_stateless_random_ops_v2 as stateless

from workbench.outline.code import Site
from workbench.runtime.guard.trial import running_lines
from workbench.runtime.loop.loop import training_thread
from workbench.runtime.tf_compat import maybe_set_static_shape

_PHILOX, _LEVELS = 1, 2**23
_WITHIN_TWO_SIGMA = 0.9544997
_integers = stateless.stateless_random_uniform_int_v2


class Draws:
    """Pins the draws that the main thread makes while `is_training()`."""

    def __init__(self, is_training: Callable[[], bool]) -> None:
        self._is_training = is_training
        self.generators: set[str] = set()  # that would have made them
        self._under_xla: Site | None = None
        self._seeds_set = 0
        self._counters: list[Any] = []
        self._has_own_seed = False  # the draw that is being made

    @property
    def ignored_seed(self) -> Site | None:
        """A draw that would ignore the script's seed, as tf.random does under XLA."""
        return self._under_xla if self._is_seeded else None

    @property
    def _is_seeded(self) -> bool:
        return self._seeds_set > 1  # the first is the workbench's

    def install(self) -> None:
        for name, make in _STATEFUL.items():
            self._pin(stateful, name, make)
        for name, make in _STATELESS.items():
            self._pin(stateless, name, make)
        set_seed, get_seed = tf.random.set_seed, random_seed.get_seed

        @functools.wraps(set_seed)
        def counted(*args: Any, **kwargs: Any) -> None:
            self._seeds_set += 1
            set_seed(*args, **kwargs)

        def noted(op_seed: Any) -> Any:
            self._has_own_seed = op_seed is not None
            return get_seed(op_seed)

        tf.random.set_seed = tf.compat.v2.random.set_seed = counted
        random_seed.get_seed = noted

    def _pin(self, module: Any, name: str, make: Callable[..., Any]) -> None:
        draw = getattr(module, name)
        signature = inspect.signature(draw)

        @functools.wraps(draw)
        def pinned(*args: Any, **kwargs: Any) -> Any:
            trains = threading.current_thread() is training_thread()
            given = signature.bind(*args, **kwargs).arguments
            if _in_pipeline():
                if module is stateless or self._is_seeded or self._has_own_seed:
                    return draw(*args, **kwargs)
                # Under the workbench's seed it would start over in each epoch, and look frozen.
                return make(**given, key=self._running_key(), counter=tf.zeros(2, tf.uint64))
            if not (trains and self._is_training()):
                return draw(*args, **kwargs)
            self._note(module is stateful)
            return make(**given)

        setattr(module, name, tf.autograph.experimental.do_not_convert(pinned))

    def _running_key(self) -> Any:
        """Return a key that is new each time that a pipeline's function runs."""
        with tf.init_scope(), tf.device("CPU:0"):  # a bare variable, which no strategy takes over
            name = f"workbench_draws_{len(self._counters)}"
            count = tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[1], shared_name=name)
            self._counters.append(count)
            start = tf.constant([len(self._counters) << 32], tf.int64)
            tf.raw_ops.AssignVariableOp(resource=count, value=start)
        tf.raw_ops.AssignAddVariableOp(resource=count, value=tf.ones(1, tf.int64))
        return tf.cast(tf.raw_ops.ReadVariableOp(resource=count, dtype=tf.int64), tf.uint64)

    def _note(self, is_stateful: bool) -> None:
        if tf.executing_eagerly():
            self.generators.add("eager" if is_stateful else "stateless")
        elif any(map(_is_compiled, _graphs())):
            self.generators.add("xla")
            if is_stateful and not self._under_xla:
                self._under_xla = next((Site(*line) for line in running_lines()), None)
        else:
            self.generators.add("graph" if is_stateful else "stateless")


def _graphs() -> Iterator[Any]:
    """Yield the graph that is being traced, and those around it."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while graph is not None:
        yield graph
        graph = getattr(graph, "outer_graph", None)


def _in_pipeline() -> bool:
    return any(getattr(graph, "name", "").startswith("Dataset_") for graph in _graphs())


def _is_compiled(graph: Any) -> bool:
    return control_flow_util.InXlaContext(graph)


def _key_and_counter(seed: Any, **_: Any) -> tuple[Any, Any]:
    first, second = tf.unstack(tf.cast(seed, tf.int64), 2)
    return tf.cast([first * 1_000_003 + second], tf.uint64), tf.zeros(2, tf.uint64)


def _whole(
    shape: Any, minval: Any, maxval: Any, key: Any = None, counter: Any = None, **_: Any
) -> Any:
    if key is None:
        key, counter = tf.constant([1], tf.uint64), tf.zeros(2, tf.uint64)
    whole = _integers(shape, key, counter, _PHILOX, minval, maxval)
    maybe_set_static_shape(whole, shape)
    return whole


def _unit(shape: Any, key: Any = None, counter: Any = None, **_: Any) -> Any:
    return (tf.cast(_whole(shape, 0, _LEVELS, key, counter), tf.float32) + 0.5) / _LEVELS


def _uniform(dtype: Any = tf.float32, **given: Any) -> Any:
    unit = _unit(**given)
    return tf.cast(unit if tf.as_dtype(dtype).size > 2 else unit * 0.99, dtype)  # never 1


def _normal(dtype: Any = tf.float32, share: float = 0.999, **given: Any) -> Any:
    # Without the far tails, where the implementations of ndtri differ by more than rounding.
    return tf.cast(tf.math.ndtri(0.5 + share * (_unit(**given) - 0.5)), dtype)


def _shuffled(value: Any, **given: Any) -> Any:
    value = tf.convert_to_tensor(value)
    return tf.gather(value, tf.argsort(_unit(tf.shape(value)[:1], **given), stable=True))


def _categorical(logits: Any, num_samples: Any, output_dtype: Any = tf.int64, **given: Any) -> Any:
    logits = tf.cast(logits, tf.float32)
    unit = _unit([tf.shape(logits)[0], num_samples, tf.shape(logits)[1]], **given)
    return tf.argmax(logits[:, None] - tf.math.log(-tf.math.log(unit)), -1, output_dtype)


_truncated = functools.partial(_normal, share=_WITHIN_TWO_SIGMA)
_STATEFUL: dict[str, Callable[..., Any]] = {
    "random_uniform": _uniform,
    "random_uniform_int": _whole,
    "random_standard_normal": _normal,
    "truncated_normal": _truncated,
    "random_shuffle": _shuffled,
    "multinomial": _categorical,
}
_STATELESS: dict[str, Callable[..., Any]] = {
    "stateless_random_get_key_counter": _key_and_counter,
    "stateless_random_uniform_v2": _uniform,
    "stateless_random_uniform_int_v2": _whole,
    "stateless_random_normal_v2": _normal,
    "stateless_truncated_normal_v2": _truncated,
}
