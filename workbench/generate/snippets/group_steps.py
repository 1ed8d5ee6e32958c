import contextlib
import functools
import inspect
import math
import typing

import keras
import tensorflow as tf


def group_steps(model: keras.Model, steps_per_execution: int) -> keras.Model:
    """Have the next `fit` run up to so many steps in a call. The model's own setting stays."""
    fit = functools.partial(type(model).fit, model)
    methods = ["compile", "fit", "evaluate", "predict"]  # which a callback may call
    methods += ["train_on_batch", "test_on_batch", "predict_on_batch"]

    @contextlib.contextmanager
    def swapped(state: dict) -> typing.Iterator[None]:
        def swap() -> None:
            held = {name: vars(model).pop(name, None) for name in state}
            vars(model).update({name: x for name, x in state.items() if x or name not in methods})
            state.update(held)

        swap()
        try:
            yield
        finally:
            swap()

    def ungrouped(state: dict, name: str, *args: object, **kwargs: object) -> object:
        is_validation = "_use_cached_eval_dataset" in kwargs
        with contextlib.nullcontext() if is_validation else swapped(state):
            if name == "compile":
                state.update(train_function=None, test_function=None)
            return getattr(type(model), name)(model, *args, **kwargs)

    @functools.wraps(fit)
    def grouped_fit(*args: object, **kwargs: object) -> keras.callbacks.History:
        del model.fit
        given = inspect.signature(fit).bind(*args, **kwargs).arguments | kwargs
        count = steps_in_a_call(model, given, steps_per_execution)
        if count == model.steps_per_execution:
            return fit(*args, **kwargs)
        model.make_train_function()  # which holds the traces, until the next compile
        state = vars(model.train_function).setdefault(f"in_groups_of_{count}", {})
        if not state:
            state.update({x: functools.partial(ungrouped, state, x) for x in methods})
            state.update(steps_per_execution=count, train_function=None, test_function=None)
            if not hasattr(model, "_make_function"):  # before Keras 3.7
                state["train_function"] = step_loop(model, model.train_step, count)
                state["test_function"] = step_loop(model, model.test_step, count)
        with swapped(state):
            return fit(*args, **kwargs)

    model.fit = grouped_fit
    return model


def steps_in_a_call(model: keras.Model, given: dict, most: int) -> int:
    """The largest number that runs past no epoch's end, and hides no batch from a callback."""
    callbacks = given.get("callbacks") or []
    for each in tf.nest.flatten(getattr(callbacks, "callbacks", callbacks)):
        hooks = [getattr(each, x) for x in dir(each) if "_batch_" in x and x.startswith("on_")]
        own = any(not str(getattr(x, "__module__", "")).startswith("keras.") for x in hooks)
        periods = {getattr(each, x, 0) or "epoch" for x in ("save_freq", "update_freq")}
        if own or periods != {"epoch"} or getattr(each, "_should_trace", False):
            most = 1
    if model.run_eagerly or model.distribute_strategy.num_replicas_in_sync > 1:
        return 1
    steps = 0
    for data, name in (("x", "steps_per_epoch"), ("validation_data", "validation_steps")):
        length = getattr(given.get(data), "num_batches", None)
        if isinstance(given.get(data), tf.data.Dataset):
            length = int(given[data].cardinality())
        if given.get(name) not in (None, length):
            steps = math.gcd(steps, int(given[name]))
    return max(count for count in range(1, most + 1) if steps % count == 0)


def step_loop(model: keras.Model, step: typing.Callable, count: int) -> typing.Callable:
    """Steps that stop where the data ends. There, older Keras takes a part of one more step."""

    @tf.function(jit_compile=model.jit_compile, reduce_retracing=True)
    @tf.autograph.experimental.do_not_convert
    def one_step_on_data(data: object) -> dict:
        return step(data)

    @tf.function(reduce_retracing=True)
    def steps(iterator: tf.data.Iterator) -> dict:
        logs = one_step_on_data(next(iterator))
        for _ in tf.range(count - 1):
            batch = iterator.get_next_as_optional()
            if not batch.has_value():
                break
            logs = one_step_on_data(batch.get_value())
        return logs

    return steps
