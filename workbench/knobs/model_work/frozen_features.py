from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.model_work import GROUP
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline import parts
from workbench.outline.code import Call, Obstacle
from workbench.outline.job import FrozenBase, JobFacts, PipelineFacts
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet
from workbench.outline.stages import Pipeline, Stage

if TYPE_CHECKING:  # only the script runs the snippet
    import keras
    import numpy as np
    import tensorflow as tf

FUNCTION = "fit_on_features"
LEAST_SHARE = 0.3  # of the model's arithmetic
HEAD_COST = 0.1  # of an epoch: what is left of it however small the head is
COPIES = 6  # three as they are joined and handed to Keras, in each of two workers
SNIPPET = Snippet(__file__, FUNCTION)
TRAITS = Trait.REORDERS | Trait.REPLACES_INPUTS | Trait.ONE_DEVICE | Trait.ROUNDS


def read(outline: Outline) -> bool:
    return any(call.arguments.get("keep_random", True) for call in calls_around_fit(outline.job))


def calls_around_fit(job: JobFacts) -> Iterator[Call]:
    """Yield the script's calls of the snippet that the captured `fit` ran within."""
    frames = {(site.file, site.line) for site in (job.fit.stack if job.fit else ())}
    calls = job.calls_of(FUNCTION)
    return (call for call in calls if call.site and (call.site.file, call.site.line) in frames)


def check(job: JobFacts) -> None:
    check_base(job, job.model.base)
    for data in (job.train, job.validation):
        if stage := _varying_stage(data, training=data is job.train):
            raise Obstacle(
                "The data may differ from epoch to epoch, and so would its features. "
                "frozen_augmentation=True reuses the features of one pass.",
                stage.site,
            )
    if _reorders_itself(job.train) and not job.model.base.data_reorders:
        raise Obstacle(
            "The Sequence may choose other examples, or group them anew, when an epoch ends. "
            "frozen_augmentation=True reuses the features of one pass.",
            job.train.stages[0].site,
        )


def check_base(job: JobFacts, base: FrozenBase) -> None:
    """Refuse a base whose features cannot be computed in one pass and kept."""
    needs.fit_call(job)
    if base.obstacle:
        raise Obstacle(base.obstacle)
    pipelines = [each for each in (job.train, job.validation) if each.stages]
    if any(each.endless or each.stages[0].kind == "generator" for each in pipelines):
        raise Obstacle(
            "Features are computed in one pass, and this data has no known end. Pass fit a "
            "dataset or a Sequence that ends, without repeat() or steps_per_epoch."
        )
    steps = job.fit.arguments.get("steps_per_epoch") if job.fit else None
    restarts = job.dialect.restarts_sequences and job.train.stages[0].kind == "sequence"
    if restarts and steps not in (None, job.train.batches):
        raise Obstacle(
            "Each epoch reads only a part of this Sequence. Leave steps_per_epoch out.",
            job.loop_site,
        )
    if base.any_shape and any(each.varying_shapes for each in pipelines):
        raise Obstacle("The features would differ in shape from batch to batch.")
    counts = [(x.batches or 0) * (x.batch_size or 0) or x.examples or 0 for x in pipelines]
    if not all(counts):
        raise Obstacle(
            "The data does not say how long it is, so its features may not fit in memory. Add "
            "tf.data.experimental.assert_cardinality."
        )
    fix = "Pool the base's output ahead of any dropout or trainable layer, or use fold_frozen."
    needs.room(job, "The features", base.feature_bytes * sum(counts), fix, copies=COPIES)


def check_value(outline: Outline, value: bool) -> None:
    if outline.endless:
        raise Obstacle("Features are computed in one pass, so the data cannot repeat.")


def _rerun_stages(data: PipelineFacts) -> Pipeline:
    """Return the stages that run in every epoch, which are those from the last cache on."""
    caches = [at for at, x in enumerate(data.stages) if x.kind == "cache" and not x.name]
    return data.stages[max(caches, default=0) :]


def _varying_stage(data: PipelineFacts, training: bool) -> Stage | None:
    """Return the stage for which one pass does not stand for all. Any sample will validate."""
    reordered = False
    for stage in _rerun_stages(data):
        size = stage.arguments.get("batch_size")
        divides = size and data.examples and data.examples % size == 0
        leaves_out = stage.arguments.get("drop_remainder") and not divides
        picks = training and reordered and (leaves_out or stage.kind in ("take", "skip"))
        if stage.varies not in ("", "order") or picks:
            return stage
        reordered = reordered or stage.varies == "order"
    return None


def _reorders_itself(data: PipelineFacts) -> bool:
    """Tell whether it is a Sequence whose batches change when an epoch ends."""
    return any(stage.kind == "sequence" and stage.varies == "order" for stage in data.stages)


def apply(outline: Outline, value: bool) -> Outline:
    statement = Statement("fit", FUNCTION, (SNIPPET,), key=FUNCTION)
    if reorders := outline.job.model.steady_base.data_reorders:
        outline = outline.with_fit(reshuffle=reorders)
    return outline.with_statement(statement)


def saving(base: FrozenBase, outline: Outline, found: Findings) -> float:
    """Estimate the share saved of each later epoch, with its input."""
    epochs = outline.fit.get("epochs", 1) - outline.fit.get("initial_epoch", 0)
    if base.share < LEAST_SHARE or epochs < 2:
        return 0.0
    shares = found.epoch_shares or {parts.STEPS: found.step_cost, parts.INPUT: found.input_cost}
    in_model = sum(shares.get(part, 0.0) for part in (parts.STEPS, parts.VALIDATION))
    gone = (parts.INPUT, parts.EPOCH_START)
    return (1 - HEAD_COST) * (base.share * in_model + sum(shares.get(x, 0.0) for x in gone))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if not KNOB.obstacle(outline.job) and (share := saving(outline.job.model.base, outline, found)):
        reason = (
            "The frozen base computes the same features in every epoch; this knob computes them "
            "once, and trains the head on them."
        )
        yield Proposal({"frozen_features": True}, share, reason)


KNOB = Knob(
    "frozen_features",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Runs a frozen base once per example, and trains the head on its features. Callbacks, "
            "checkpoints and later code still get the whole model."
        ),
        helps="Transfer learning for several epochs, with nothing random ahead of the head.",
        backfires=(
            "All features are computed before the first step, even when measuring, and held in "
            "memory."
        ),
    ),
    read=read,
    check=check,
    apply=apply,
    check_value=check_value,
    propose=propose,
    traits=TRAITS,
    position=1,
)


# --- Snippet: fit_on_features ---


def fit_on_features(
    model: keras.Model,
    *args: object,
    keep_random: bool = True,
    reshuffle: str = "",  # "examples" or "batches", for a Sequence that shuffles them itself
    **kwargs: object,
) -> keras.callbacks.History:
    """Like `model.fit`, but the frozen base sees each example once. The model stays whole."""
    given = inspect.signature(model.fit).bind(*args, **kwargs).arguments
    size = given.get("batch_size") or 32
    if not model.built:
        model(next(batches_of(given["x"], size))[0])
    base, head = split_frozen(model, keep_random)
    if not base.weights:  # it has been unfrozen
        return model.fit(**given)
    run_base = tf.function(lambda x: base(x, training=False), autograph=False)

    def features_of(data: object, shuffles: str = "") -> typing.Any:
        """Arrays for arrays, and else a dataset that is batched and shuffled as the data is."""
        done = []
        for x, *rest in batches_of(data, size):
            x = tf.nest.map_structure(tf.convert_to_tensor, x)
            spec = tf.nest.map_structure(lambda t: tf.TensorSpec([None, *t.shape[1:]], t.dtype), x)
            features = run_base.get_concrete_function(spec)(x)  # one trace for all batch sizes
            done.append(tf.nest.map_structure(np.asarray, ({"frozen_features": features}, *rest)))
        whole = tf.nest.map_structure(lambda *each: np.concatenate(each), *done)
        if len(whole) == 1:
            return whole[0]
        with tf.device("CPU:0"):  # or all of them would be copied to a GPU
            whole = tf.nest.map_structure(tf.constant, whole)
            rows = rows_like(data, [len(tf.nest.flatten(each)[0]) for each in done], shuffles)
            return rows.map(lambda at: tf.nest.map_structure(lambda x: tf.gather(x, at), whole))

    by_keras = "batches" if given.get("shuffle", True) else ""
    given["x"] = features_of(given["x"], reshuffle or by_keras)
    if isinstance(given["x"], tf.data.Dataset):
        given["shuffle"] = False
    if isinstance(held_out := given.get("validation_data"), tuple | list):
        given["validation_data"] = (features_of(held_out[0]), *held_out[1:])
    elif held_out is not None:
        given["validation_data"] = features_of(held_out)

    class HeadOnly:
        """The model as its steps see it. A callback may still evaluate it on images."""

        def __getattr__(self, name: str) -> object:
            return getattr(model, name)

        def __call__(self, x: object, **options: object) -> object:
            if isinstance(x, dict) and "frozen_features" in x:
                return head(x["frozen_features"], **options)
            return model(x, **options)

    model.train_step = functools.partial(type(model).train_step, HeadOnly())
    model.test_step = functools.partial(type(model).test_step, HeadOnly())
    model.train_function = model.test_function = None
    try:
        return model.fit(**given)
    finally:
        del model.train_step, model.test_step
        model.train_function = model.test_function = None


def split_frozen(model: keras.Model, keep_random: bool = True) -> tuple[keras.Model, keras.Model]:
    """The layers whose outputs are the same in every epoch, and the rest. Weights are shared."""
    graph = getattr(model, "_functional", model)
    nodes = [x for _, level in sorted(graph._nodes_by_depth.items(), reverse=True) for x in level]
    frozen = [x for x in nodes if getattr(x.operation, "weights", None)]
    frozen = [x for x in frozen if not x.operation.trainable_weights]
    fixed: set[int] = set()
    features = {}
    for at, node in enumerate(nodes):
        layers = node.operation._flatten_layers() if hasattr(node.operation, "weights") else []
        in_inference = len(layers) > 1 and node.arguments.kwargs.get("training") is False
        dropped = not keep_random and frozen and at <= nodes.index(frozen[-1])
        draws = any(x._seed_generators for x in layers) and not (in_inference or dropped)
        learns = any(x.trainable_weights or getattr(x, "stateful", False) for x in layers[:1])
        if not (draws or learns) and all(id(x) in fixed for x in node.input_tensors):
            fixed.update(map(id, node.outputs))
        else:
            features.update({id(x): x for x in node.input_tensors if id(x) in fixed})
    cut = [*features.values()]
    ends = cut if len(cut) > 1 else cut[0]
    base, head = keras.Model(graph.input, ends), keras.Model(ends, graph.output)
    if any(x.arguments.kwargs.get("training") is False for x in nodes if id(x.outputs[0]) in fixed):
        # Some versions of Keras pass that on to all later layers, so the head must hear it too.
        inputs = [keras.Input(x.shape[1:], dtype=x.dtype) for x in cut]
        first = keras.layers.Dropout(0.0, autocast=False)(inputs[0], training=False)
        outputs = head([first, *inputs[1:]] if inputs[1:] else first)
        head = keras.Model(inputs if inputs[1:] else inputs[0], outputs)
    return base, head


def rows_like(data: typing.Any, sizes: list[int], shuffles: str) -> tf.data.Dataset:
    """The row numbers of each batch, shuffled as far as the data's examples and batches are."""
    counts, unit = {"examples": sum(sizes), "batches": len(sizes)}, "batches"
    is_dataset = isinstance(data, tf.data.Dataset)
    buffers = {x: count if x == shuffles and not is_dataset else 0 for x, count in counts.items()}
    while is_dataset and data._inputs() and "Cache" not in (kind := type(data).__name__):
        unit = "examples" if "batch" in kind.lower() else unit
        if "Shuffle" in kind and data._reshuffle_each_iteration is not False:
            length = len(data) if data.cardinality() > 0 else counts[unit]  # they may be files
            buffer = int(data._buffer_size) * counts[unit] // length
            buffers[unit] += buffer if buffer > 0 else counts[unit]
        data = data._inputs()[0]
    if buffers["examples"]:
        rows = tf.data.Dataset.range(sum(sizes)).shuffle(buffers["examples"]).batch(max(sizes))
    else:
        ends = np.cumsum(sizes)
        rows = tf.data.Dataset.from_tensor_slices((ends - sizes, ends)).map(tf.range)
    return rows.shuffle(buffers["batches"]) if buffers["batches"] else rows


def batches_of(data: typing.Any, size: int) -> typing.Iterator[tuple]:
    """One pass over a dataset, a Sequence or arrays, as tuples that begin with the inputs."""
    if isinstance(data, tf.data.Dataset):
        yield from data
    elif isinstance(data, keras.utils.PyDataset):
        yield from (data[index] for index in range(data.num_batches))
    else:
        arrays = [np.asarray(each) for each in tf.nest.flatten(data)]
        for start in range(0, len(arrays[0]), size):
            yield (tf.nest.pack_sequence_as(data, [x[start : start + size] for x in arrays]),)
