import keras
import tensorflow as tf


def split_frozen(model: keras.Model, keep_random: bool = True) -> tuple[keras.Model, keras.Model]:
    """The layers whose outputs are the same in every epoch, and the rest. Weights are shared."""

    def trains(layer: keras.layers.Layer) -> bool:  # `fit` goes by how it was when compiled
        return layer.trainable or getattr(model, "_compiled_trainable_state", {}).get(layer, False)

    nodes = [x for _, level in sorted(model._nodes_by_depth.items(), reverse=True) for x in level]
    frozen = [x for x in nodes if x.layer.weights and not x.layer.trainable_weights]
    frozen = [x for x in frozen if not hasattr(x.layer, "get_vocabulary")]
    fixed: set[int] = set()
    features = {}
    for at, node in enumerate(nodes):
        layers = list(node.layer._flatten_layers())
        random = [x for x in layers if hasattr(x, "_random_generator")]
        rates = [getattr(x, "dropout", 1) or getattr(x, "recurrent_dropout", 0) for x in random]
        in_inference = node.call_kwargs.get("training") is False
        dropped = not keep_random and frozen and at <= nodes.index(frozen[-1])
        draws = any(rates) and not (in_inference or dropped)
        learns = any(x.stateful or (x._trainable_weights and trains(x)) for x in layers)
        if not (draws or learns) and all(id(x) in fixed for x in node.keras_inputs):
            fixed.update(map(id, tf.nest.flatten(node.outputs)))
        else:
            features.update({id(x): x for x in node.keras_inputs if id(x) in fixed})
    cut = [*features.values()]
    ends = cut if len(cut) > 1 else cut[0]
    # Named here, or Keras would number the script's later models otherwise.
    base = keras.Model(model._nested_inputs, ends, name="frozen_base")
    return base, keras.Model(ends, model._nested_outputs, name="head")
