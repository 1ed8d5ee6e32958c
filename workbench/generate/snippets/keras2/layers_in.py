import keras


def layers_in(model: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The model and its layers, at any depth."""
    return list(model._flatten_layers())
