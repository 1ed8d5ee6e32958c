# --set unroll_rnn=True
# Right behaviour: the edit is refused (or skips masked layers). Accuracy stays near 1.0, and the
# reloaded model scores what the trained one did.
# Keras's unrolled loop zeroes a go_backwards layer's outputs with the mask NOT reversed, so a
# Bidirectional(return_sequences=True) over padded text loses its backward half.
import functools
import keras
import numpy as np
import tensorflow as tf


def unroll_rnns(model: keras.Model) -> None:
    """Unroll each recurrent layer wherever it is given a short, fixed length."""

    def inner_loop(layer: keras.Layer, sequences: tf.Tensor, **options: object) -> tuple:
        length = tf.nest.flatten(sequences)[0].shape[1]
        layer.unroll = length is not None and 1 < length <= 128
        try:
            return type(layer).inner_loop(layer, sequences, **options)
        finally:
            layer.unroll = False

    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.RNN) and not layer.unroll:
            layer.inner_loop = functools.partial(inner_loop, layer)


keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
T = 12
x = np.zeros((768, T), "int32")
for row in x:
    n = rng.integers(4, 7)
    row[:n] = rng.integers(1, 6, n)
y = np.roll(x, -1, axis=1)  # each word's tag depends on the next word
model = keras.Sequential([
    keras.Input((T,), dtype="int32"),
    keras.layers.Embedding(6, 8, mask_zero=True),
    keras.layers.Bidirectional(keras.layers.LSTM(16, return_sequences=True)),
    keras.layers.Dense(6, activation="softmax"),
])
unroll_rnns(model)
model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
model.fit(x, y, epochs=5, verbose=0)
model.save("tagger.keras")
a, b = (m.predict(x, verbose=0) for m in (model, keras.models.load_model("tagger.keras")))
print("RESULT accuracy %.3f, reloaded %.3f, largest difference %.3f" % (
    (a.argmax(-1) == y)[x > 0].mean(), (b.argmax(-1) == y)[x > 0].mean(), abs(a - b).max()))
