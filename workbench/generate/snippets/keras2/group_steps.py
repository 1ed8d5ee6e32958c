import functools
import inspect

import keras
import tensorflow as tf


def group_steps(model: keras.Model, steps_per_execution: int) -> keras.Model:
    """Have the next `fit` run up to so many steps in a call. The model's own setting stays."""

    @functools.wraps(functools.partial(type(model).fit, model))
    def grouped_fit(*args: object, **kwargs: object) -> keras.callbacks.History:
        del model.fit
        call = inspect.signature(keras.Model.fit).bind(model, *args, **kwargs)
        count, given = model._steps_per_execution, call.arguments
        usual, grouped = int(count), steps_in_a_call(model, given, steps_per_execution)
        if grouped == usual:
            return model.fit(*args, **kwargs)
        # Between passes the number is as usual, since a callback may run the model.
        first, last = keras.callbacks.Callback(), keras.callbacks.Callback()
        first.on_train_begin = first.on_epoch_end = lambda *_: count.assign(usual)
        last.on_epoch_begin = lambda *_: count.assign(grouped)
        given["callbacks"] = [first, given.get("callbacks") or [], last]
        count.assign(grouped)
        for make in (model.make_train_function, model.make_test_function):
            if grouped > 1 and not hasattr(make(), "reads_count"):  # as one made for 1 does not
                make(force=True).reads_count = True
        try:
            return model.fit(*call.args[1:], **call.kwargs)
        finally:
            count.assign(usual)

    model.fit = grouped_fit
    return model


def steps_in_a_call(model: keras.Model, given: dict, most: int) -> int:
    """The number, if Keras can count the batches and no callback must see each of them."""
    for each in tf.nest.flatten(given.get("callbacks") or []):
        hooks = [getattr(each, x) for x in dir(each) if "_batch_" in x and x.startswith("on_")]
        own = any(not str(x.__module__).startswith(("keras.", "tf_keras.")) for x in hooks)
        periods = {getattr(each, x, 0) or "epoch" for x in ("save_freq", "update_freq")}
        if own or periods != {"epoch"} or getattr(each, "_should_trace", False):
            return 1
    for name, steps in (("x", "steps_per_epoch"), ("validation_data", "validation_steps")):
        data = given.get(name)
        is_sized = not hasattr(data, "__next__") or isinstance(data, keras.utils.Sequence)
        if isinstance(data, tf.data.Dataset):
            is_sized = data.cardinality() > 0
        if not (is_sized or (given.get(steps) or 0) > 0):
            return 1
    is_listed = isinstance(given.get("callbacks"), keras.callbacks.CallbackList)
    is_spread = model.distribute_strategy.num_replicas_in_sync > 1
    return 1 if is_listed or is_spread or model.run_eagerly else most
