"""Writes the facts of a composed script's run to facts.json. It runs in that script's process.

The oracle adds the calls of this module after the hand-over, so the workbench never sees them. Each
batch that reaches a loss is copied into variables, which works eagerly, in a graph and under XLA.
"""

import collections
import json
import re
import zipfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

MOST_ROWS, INPUT_WIDTH, LABEL_WIDTH = 512, 192, 64
KERNELS = ("Conv2D", "MatMul", "FusedBatchNormV3", "While", "StatelessWhile")


class Steps:
    """Keeps what the model and the loss are given: one row for each example."""

    def __init__(self):
        self.rows = tf.Variable(tf.zeros([MOST_ROWS, 3 + INPUT_WIDTH + LABEL_WIDTH]))
        self.filled = tf.Variable(0, dtype=tf.int64)
        self.inputs, self.training, self.depth = None, False, 0
        self.under_xla = False
        self._watch_models()
        self._watch_losses()

    def _watch_models(self):
        call = keras.Model.__call__

        @tf.autograph.experimental.do_not_convert
        def watched(model, inputs, *args, **kwargs):
            augments = model.name == "augment"
            if not (self.depth or augments):
                self.inputs, self.training = inputs, bool(kwargs.get("training"))
            self.depth += 1
            try:
                outputs = call(model, inputs, *args, **kwargs)
            finally:
                self.depth -= 1
            if self.depth and augments:
                self.inputs = outputs
            return outputs

        keras.Model.__call__ = watched

    def _watch_losses(self):
        call = keras.losses.Loss.__call__

        @tf.autograph.experimental.do_not_convert
        def watched(loss, y_true, y_pred, sample_weight=None):
            if self.inputs is not None:
                self._keep(tf.nest.flatten(self.inputs)[0], y_true, sample_weight)
                self.inputs = None
            return call(loss, y_true, y_pred, sample_weight)

        keras.losses.Loss.__call__ = watched

    def _keep(self, inputs, labels, weights):
        self.under_xla |= tf.__internal__.get_enclosing_xla_context() is not None
        size = tf.shape(inputs)[0]

        def columns(values, width):
            flat = tf.reshape(tf.cast(values, tf.float32), [size, -1])
            return tf.pad(flat, [[0, 0], [0, width - tf.shape(flat)[1]]])

        start = self.filled.read_value()
        ones = tf.ones([size, 1])
        row = [
            ones * tf.cast(start, tf.float32),  # the same for a whole batch
            ones * float(self.training),
            ones if weights is None else columns(weights, 1),
            columns(inputs, INPUT_WIDTH),
            columns(labels, LABEL_WIDTH),
        ]
        places = start + tf.cast(tf.range(size), tf.int64)
        self.rows.scatter_nd_update(places[:, None], tf.concat(row, axis=1))
        self.filled.assign_add(tf.cast(size, tf.int64))

    def take(self):
        """Return the rows that have come since the last call."""
        rows = self.rows.numpy()[: int(self.filled)].astype("float64")
        self.filled.assign(0)
        return rows


def _padded(values, width):
    flat = np.reshape(values, (len(values), -1)).astype("float64")
    return np.pad(flat, [(0, 0), (0, width - flat.shape[1])])


def _unit(rows):
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)


class Examples:
    """Tells which of the script's examples a row is: the one that it correlates with best."""

    def __init__(self, x, y, base):
        self.count = len(x)
        x = x.astype("float32") / 255 if x.dtype == "uint8" else x
        flips = [(), (1,), (2,), (1, 2)] if x.ndim == 4 else [()]
        labels = [np.flip(y, axes) if y.ndim == 4 else y for axes in flips]
        self.labels = _padded(np.concatenate(labels), LABEL_WIDTH)
        views = [np.concatenate([np.flip(x, axes) for axes in flips])]
        if base is not None:  # the steps may be given the frozen base's features
            views.append(np.asarray(base(x, training=False)))
        self.views = [_padded(each, INPUT_WIDTH) for each in views]
        self.probe = np.random.default_rng(0).normal(size=INPUT_WIDTH)

    def describe(self, rows):
        """Return the rows as batches, each a list of facts about its examples."""
        batches = collections.defaultdict(list)
        units = [_unit(view) for view in self.views]
        for row in rows:
            start, _, weight = row[:3]
            inputs, labels = row[3 : 3 + INPUT_WIDTH], row[3 + INPUT_WIDTH :]
            scores = [unit @ _unit(inputs[None])[0] for unit in units]
            view = int(np.argmax([each.max() for each in scores]))
            match = int(scores[view].argmax())
            number = match % self.count
            change = inputs - self.views[view][number]
            batches[start].append({
                "id": number if scores[view][match] > 0.8 else -1,
                "paired": bool(np.allclose(labels, self.labels[match], atol=1e-3)),
                "label": float(labels[0]),
                "weight": round(float(weight), 4),
                # One number for the augmentation that it got, and 0 for none.
                "draw": float(change @ self.probe) if abs(change).max() > 1e-4 else 0.0,
            })  # fmt: skip
        return list(batches.values())


class Run:
    """Gathers the facts, from the script's global variables."""

    def __init__(self, script):
        self.script, self.model = script, script["model"]
        self.examples = Examples(script["x"], script["y"], script.get("base"))
        self.steps = Steps()
        self.phases, self.epochs = [], []
        self.weights_by_epoch = []
        self.weights_before = self.model.get_weights()
        add_to_history = keras.callbacks.History.on_epoch_end

        def on_epoch_end(history, epoch, logs=None):
            add_to_history(history, epoch, logs)
            self.end_epoch(logs)

        keras.callbacks.History.on_epoch_end = on_epoch_end

    def end_epoch(self, logs):
        rows = self.steps.take()
        optimizer = self.script.get("optimizer") or self.model.optimizer
        self.epochs.append({
            "logs": {name: float(value) for name, value in logs.items()},
            "steps": int(optimizer.iterations),
            "rate": float(optimizer.learning_rate),
            "train": self.examples.describe(rows[rows[:, 1] == 1]),
            "validation": self.examples.describe(rows[rows[:, 1] == 0]),
        })  # fmt: skip
        self.weights_by_epoch.append(self.model.get_weights())

    def end_phase(self):
        before, after = self.weights_before, self.model.get_weights()
        history = self.script["history"].history if "history" in self.script else {}
        self.phases.append({
            "epochs": self.epochs,
            "moved": [not np.array_equal(a, b) for a, b in zip(before, after, strict=True)],
            "weights": [each.ravel().tolist() for each in after],
            "history": {name: len(values) for name, values in history.items()},
            "files": _files(),
        })  # fmt: skip
        self.epochs, self.weights_before = [], after

    def finish(self):
        evaluated = self.examples.describe(self.steps.take())
        outputs = np.asarray(self.script["predictions"])
        dropout = any(isinstance(x, keras.layers.Dropout) for x in self.model.layers)
        facts = {
            "phases": self.phases,
            "dropout under XLA": dropout and self.steps.under_xla,
            "evaluated": [row["id"] for batch in evaluated for row in batch],
            "scores": self.script.get("scores", []),
            "predictions": outputs.reshape(len(outputs), -1).tolist(),
            "batch callback calls": len(self.script.get("batch_losses", ())),
            "contents": {name: self._contents(name, outputs) for name in _files()},
        }
        Path("facts.json").write_text(json.dumps(facts))

    def _contents(self, name, predictions):
        """Describe a file by what must not depend on the draws."""
        if name == "log.csv":
            header, *lines = Path(name).read_text().splitlines()
            return {"header": header, "lines": len(lines)}
        if name == "served":
            return self._exported(name, predictions)
        if name.endswith(".weights.h5"):
            self.model.load_weights(name)
            return {"holds": self._epoch_of(self.model, name)}
        if name.endswith(".keras"):
            loaded = keras.models.load_model(name)
            facts = {"holds": self._epoch_of(loaded, name), **_saved_settings(name)}
            if name == "model.keras":
                outputs = loaded(self.script["x_val"], training=False)
                facts["predicts as trained"] = _agree(outputs, predictions)
            return facts
        return {}

    def _epoch_of(self, model, name):
        """Say which epoch's weights a loaded model has."""
        loaded = model.get_weights()
        epochs = [
            epoch
            for epoch, weights in enumerate(self.weights_by_epoch)
            if all(np.array_equal(a, b) for a, b in zip(loaded, weights, strict=True))
        ]
        logs = [epoch["logs"] for epoch in self.phases[0]["epochs"]]
        best = np.argmin([each.get("val_loss", each.get("loss", 0)) for each in logs])
        return "the best epoch" if name == "best.keras" and best in epochs else f"epochs {epochs}"

    def _exported(self, name, predictions):
        saved = SavedModel.FromString(Path(name, "saved_model.pb").read_bytes())
        functions = saved.meta_graphs[0].graph_def.library.function
        kernels = collections.Counter(node.op for each in functions for node in each.node_def)
        served = tf.saved_model.load(name)
        return {
            "kernels": {kernel: kernels[kernel] for kernel in KERNELS},
            "predicts as trained": _agree(served.serve(self.script["x_val"]), predictions),
        }


def _agree(outputs, predictions):
    return bool(np.allclose(outputs, predictions[: len(outputs)], atol=1e-3))


def _saved_settings(name):
    """Return a .keras file's layers and compile settings, without the numbers in Keras's names."""
    with zipfile.ZipFile(name) as archive:
        text = re.sub(r'_\d+"', '"', archive.read("config.json").decode())
    saved = json.loads(re.sub(r'"shared_object_id": \d+', '"shared_object_id": 0', text))
    settings = saved.pop("compile_config", None) or {}
    if name == "best.keras":  # which epoch is best depends on the draws, and so does its rate
        settings["optimizer"]["config"].pop("learning_rate")
    return {"model": saved, "compile": settings}


def _files():
    own = ("train.py", "recording.py", "__pycache__")
    return sorted(path.name for path in Path().iterdir() if path.name not in own)
