"""The judge passes a harmless edit, and stops a harmful one, on scripts of many shapes."""

import textwrap

import pytest

from tests.meaning.conftest import objections
from tests.script_jobs.conftest import HEAD
from workbench.equivalence.findings import verdict_of

pytestmark = pytest.mark.long

TRACED = ("def step", "@tf.function\ndef step")
COMPILED = ("jit_compile=False", "jit_compile=True")
# Each has its text, a harmless swap, and a harmful one.
SHAPES = {
    "gan": (
        """
        def net(n): return keras.Sequential([keras.Input((4,)), keras.layers.Dense(16, "relu"),
                                             keras.layers.Dropout(0.1), keras.layers.Dense(n)])
        maker, critic = net(4), net(1)
        first, second = keras.optimizers.Adam(), keras.optimizers.Adam()
        def step(real, both):
            noise = tf.random.normal([32, 4])
            with tf.GradientTape(persistent=True) as tape:
                fake = tf.reduce_mean(critic(maker(noise, training=True), training=True))
                losses = fake - tf.reduce_mean(critic(real, training=True)), -fake
            first.apply(tape.gradient(losses[0], critic.trainable_weights), critic.trainable_weights)
            if both:
                second.apply(tape.gradient(losses[1], maker.trainable_weights), maker.trainable_weights)
        second.build(maker.trainable_weights)
        for epoch in range(3):
            for n, real in enumerate(tf.data.Dataset.from_tensor_slices(x).shuffle(99).batch(32)):
                step(real, n % 3 == 2)
        """,
        TRACED,
        ("n % 3 == 2", "False"),
    ),
    "plain variables": (
        """
        w, mean = tf.Variable(tf.random.normal([4, 1])), keras.metrics.Mean()
        def step(a):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((a @ w - 1) ** 2)
            w.assign_sub(0.1 * tape.gradient(loss, w))
            mean.update_state(loss)
        for epoch in range(3):
            order = np.random.permutation(256)
            for start in range(0, 256, 32):
                step(x[order[start : start + 32]])
        """,
        TRACED,
        ("mean.update_state(loss)", "pass"),
    ),
    "vae": (
        """
        class Vae(keras.Model):
            def __init__(self):
                super().__init__()
                self.down, self.up = keras.layers.Dense(2), keras.layers.Dense(4)
            def call(self, a):
                mean = self.down(a)
                return self.up(mean + keras.random.normal(keras.ops.shape(mean)))
            def train_step(self, a):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean((self(a) - a) ** 2)
                self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
                return {"error": loss}
        model = Vae()
        model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.01, 800)),
                      jit_compile=False)
        model.fit(x, epochs=100, verbose=0)
        model.predict(x, verbose=0)
        """,
        COMPILED,
        ("0.01, 800", "0.01, 900"),
    ),
    "text and dicts": (
        """
        words = np.array([" ".join(np.random.choice(list("abcdef"), 5)) for _ in y], object)
        tokens = keras.layers.TextVectorization(output_sequence_length=5)
        tokens.adapt(words)
        given = {"text": keras.Input((), dtype="string"), "row": keras.Input((4,))}
        joined = keras.layers.concatenate([given["row"], keras.layers.Flatten()(
            keras.layers.Embedding(9, 3)(tokens(given["text"])))])
        model = keras.Model(given, {k: keras.layers.Dense(1, name=k)(joined) for k in "ab"})
        model.compile("adam", {"a": "mse", "b": "mae"})
        rows = tf.data.Dataset.from_tensor_slices(({"text": words, "row": x}, {"a": y, "b": -y}))
        model.fit(rows.shuffle(256).batch(50), validation_data=rows.batch(50), epochs=3)
        model.predict(rows.shuffle(9).batch(50))
        """,
        ("shuffle(256)", "cache().shuffle(256, seed=1)"),
        ('"text": words', '"text": words[::-1]'),
    ),
    "generator": (
        """
        def endless():
            while True:
                rows = np.random.choice(256, 16)
                yield x[rows] + np.random.normal(size=(16, 4)), y[rows]
        build().fit(endless(), steps_per_epoch=20, epochs=30, validation_data=endless(),
                    validation_steps=2, verbose=2)
        """,
        ("verbose=2", "verbose=0"),
        ("x[rows] + np.random.normal(size=(16, 4))", "x[rows]"),
    ),
    "fit for each epoch": (
        """
        import pandas as pd
        model, table = build(), pd.DataFrame(x)
        for epoch in range(12):
            model.optimizer.learning_rate = 0.1 / (1 + epoch)
            model.fit(table, pd.Series(y), validation_split=0.25, verbose=0)
        print(model.evaluate(table, pd.Series(y)))
        """,
        ("verbose=0", "verbose=0, validation_batch_size=64"),
        ("(1 + epoch)", "(1 + min(epoch, 10))"),
    ),
    "train_on_batch": (
        """
        model, done = build(), 0
        while done < 60:
            rows = np.random.choice(256, 16)
            model.train_on_batch(x[rows], y[rows])
            done += 1
        model.save("model.h5")
        """,
        ("done += 1", "done = done + 1"),
        ("y[rows]", "1 - y[rows]"),
    ),
    "stateful": (
        """
        model = keras.Sequential([keras.Input((2, 2), batch_size=16),
                                  keras.layers.GRU(3, stateful=True), keras.layers.Dense(1)])
        model.compile("rmsprop", "mse", jit_compile=False)
        model.fit(x.reshape(-1, 2, 2), y, batch_size=16, shuffle=False, epochs=3, verbose=0)
        """,
        COMPILED,
        ("shuffle=False", "shuffle=True"),
    ),
    "padded batches": (
        """
        lengths = np.random.randint(2, 9, 256)
        rows = tf.data.Dataset.from_tensor_slices((lengths, y)).map(lambda n, b: (tf.range(1, n), b))
        model = keras.Sequential([keras.layers.Embedding(9, 4, mask_zero=True),
                                  keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        model.fit(rows.filter(lambda a, b: a[0] > 0).shuffle(256).padded_batch(32), epochs=4)
        """,
        ("shuffle(256)", "cache().shuffle(256, seed=5)"),
        ("mask_zero=True", "mask_zero=False"),
    ),
    "untrained mobilenet": (
        """
        pictures = np.random.uniform(size=(32, 32, 32, 3)).astype("float32")
        full = keras.applications.MobileNetV2((32, 32, 3), 0.35, weights=None, classes=2)
        last = keras.layers.GlobalAveragePooling2D()(full.get_layer("block_5_add").output)
        model = keras.Model(full.input, keras.layers.Dense(1)(last))
        model.compile(keras.optimizers.Adam(0.001), "mse", jit_compile=False)
        model.fit(pictures, y[:32], batch_size=8, epochs=3, verbose=0)
        """,
        COMPILED,
        ("Adam(0.001)", "Adam(0.001, beta_1=0.5)"),
    ),
    "bfloat16": (
        """
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(32, "gelu"),
                                  keras.layers.Dense(1, dtype="float32")])
        model.compile("sgd", "mse", jit_compile=False)
        model.fit(x, y, epochs=3, verbose=0)
        """,
        COMPILED,
        ('"mse"', '"mae"'),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_harmless_and_harmful_edits_are_told_apart(judged, shape):
    body, harmless, harmful = SHAPES[shape]
    text = HEAD + textwrap.dedent(body)
    found = judged(text, harmless)
    assert verdict_of(found.findings) == "same", [each.text for each in found.findings]
    found = judged(text, harmful)
    assert verdict_of(found.findings) == "differs" and "the script fails" not in objections(
        found
    ), found.findings
