import keras
import tensorflow as tf


def use_mixed_precision(layer: keras.layers.Layer, policy: str) -> None:
    """Switch a built model to 16-bit compute. Its weights and last layer stay float32."""
    probe = keras.layers.Layer(dtype=policy, name="probe")
    autocast = type(probe.add_weight(name="probe", shape=(), initializer="zeros"))
    for part in layer._flatten_layers():
        kind = type(part).__name__
        # These hold a graph or constants that are float32 for good, as TensorFlow Hub's do.
        if (
            part.dtype != "float32"
            or kind in ("InputLayer", "KerasLayer")
            or hasattr(part, "adapt")
        ):
            continue
        part._set_dtype_policy(policy)
        if not kind.endswith(("BatchNormalization", "LayerNormalization", "Embedding")):
            weights = {k: x for k, x in vars(part).items() if isinstance(x, tf.Variable)}
            vars(part).update({k: autocast(x) for k, x in weights.items() if x.dtype == "float32"})
    keep_outputs_float32(layer)


def keep_outputs_float32(layer: keras.layers.Layer) -> None:
    if not isinstance(layer, keras.Model):
        layer._set_dtype_policy("float32")
    elif layer.layers:
        names = layer.output_names or []
        for last in [part for part in layer.layers if part.name in names] or layer.layers[-1:]:
            keep_outputs_float32(last)
