"""Captures scripts one after the other, in a process of its own: the recorder's hooks stay."""

import ast
import functools
import inspect
import linecache
import sys

from workbench.outline.code import Site

state = {}


class Reached(BaseException):
    pass


def start():
    import keras

    from workbench.runtime.capture.recorder import Recorder

    recorder = state["recorder"] = Recorder(lambda file: file == state.get("file"))
    recorder.install()
    original = keras.Model.fit

    @functools.wraps(original)
    def fit(model, *args, **kwargs):
        given = dict(inspect.signature(original).bind(model, *args, **kwargs).arguments)
        del given["self"]
        if state["train"]:
            return original(model, *args, **kwargs)
        raise Reached(recorder.capture_fit(model, given))

    keras.Model.fit = fit


def run(file, text, train):
    import keras
    import tensorflow as tf

    state.update(file=file, train=train)
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    keras.mixed_precision.set_global_policy("float32")
    tf.config.experimental.enable_tensor_float_32_execution(True)
    tf.config.run_functions_eagerly(False)
    sys.argv = [file]
    names = {"__name__": "__main__"}
    exec(compile(text, file, "exec"), names)
    return names


def capture(file, text):
    """A hand-written loop is found by its names: `for epoch in`, and the first loop inside it."""
    try:
        run(file, text, train=False)
    except Reached as reached:
        return reached.args[0]
    loops = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.For)]
    epochs = next(loop for loop in loops if ast.unparse(loop.target) == "epoch")
    steps = next(node for node in epochs.body if isinstance(node, ast.For))
    sites = [Site(file, loop.lineno, 0, loop.end_lineno) for loop in (steps, epochs)]
    return state["recorder"].capture_loop(*sites)


def result(file, text):
    return run(file, text, train=True)["result"]
