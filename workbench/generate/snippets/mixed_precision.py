import keras


def use_mixed_precision(layer: keras.Layer, policy: str) -> None:
    """Switch a built model to 16-bit compute. Its weights and last layer stay float32."""
    inner = layer._flatten_layers(include_self=False)
    for part in [layer, *inner]:
        if part.variable_dtype == "float32" and not isinstance(part, keras.layers.InputLayer):
            part.dtype_policy = policy
    keep_outputs_float32(layer)


def keep_outputs_float32(layer: keras.Layer) -> None:
    if not isinstance(layer, keras.Model):
        layer.dtype_policy = "float32"
    elif layer.layers:
        names = getattr(layer, "output_names", [])
        for last in [part for part in layer.layers if part.name in names] or layer.layers[-1:]:
            keep_outputs_float32(last)
