"""Edits that only a person makes, and the by-hand versions of the sample programs."""

import pytest

import workbench as wb
from benchmarks import versions
from tests.meaning.conftest import judged, objections  # noqa: F401
from tests.script_jobs.conftest import HEAD

PADDED = """
import keras, numpy as np, tensorflow as tf
lengths = np.random.randint(2, 6, 200)
lengths[[7, 150]] = 12
rows, y = [np.random.randint(1, 50, n) for n in lengths], np.random.randint(0, 2, 200)
ds = tf.data.Dataset.from_tensor_slices((keras.utils.pad_sequences(rows), y)).batch(20)
model = keras.Sequential([
    keras.layers.Embedding(50, 4, mask_zero=True),
    keras.layers.GlobalAveragePooling1D(),
    keras.layers.Dense(1),
])
model.compile("sgd", "mse")
model.fit(ds, epochs=2)
"""
RAGGED = [
    ("keras.utils.pad_sequences(rows)", "tf.ragged.constant(rows)"),
    (".batch(20)", ".batch(20).map(lambda t, y: (t.to_tensor(), y))"),
]
VALIDATED = """
val = tf.data.Dataset.from_tensor_slices((x[:40], y[:40])).batch(16).repeat()
build().fit(x, y, batch_size=256, epochs=2, validation_data=val, validation_steps=12)
"""
STEPWISE = """
model = build()
for start in range(0, 256, 32):
    model.fit(x[start : start + 32], y[start : start + 32], verbose=0)
"""
SETTINGS = """
scale = tf.Variable(1.0, trainable=False)
model = build()
model.compile(keras.optimizers.SGD(0.01), lambda y, p: scale * tf.reduce_mean(p**2))
model.fit(x, y, epochs=2, callbacks=[keras.callbacks.EarlyStopping("loss", patience=9)])
"""
BY_HAND = [("model.fit(", "model.train_on_batch("), (", verbose=0", "")]
LONG = pytest.mark.long


@pytest.mark.parametrize(
    ("text", "swaps", "said"),
    [
        (PADDED, RAGGED, ""),
        (PADDED, [("(rows)", "(rows, maxlen=5)")], "2 of 200 training inputs are cut short"),
        pytest.param(
            PADDED.replace(", mask_zero=True", ""),
            RAGGED,
            "computes something different",
            marks=LONG,
        ),
        (HEAD + VALIDATED, [("steps=12", "steps=3"), ("epochs=2", "epochs=2, shuffle=False")], ""),
        pytest.param(
            HEAD + VALIDATED, [("steps=12", "steps=2")], "number 32, and not 40", marks=LONG
        ),
        (HEAD + STEPWISE, BY_HAND, ""),
        pytest.param(
            HEAD + STEPWISE,
            [*BY_HAND, ("0, 256", "0, 128")],
            "get 4 updates, and not 8",
            marks=LONG,
        ),
        (HEAD + STEPWISE, [*BY_HAND, ('"sgd"', '"adam"')], "the optimizer is Adam, and not SGD"),
    ],
    ids=[
        "padded",
        "cut",
        "unmasked",
        "validated once",
        "validated less",
        "by hand",
        "fewer",
        "adam",
    ],
)
def test_another_form_of_the_same_work_passes_and_other_work_does_not(judged, text, swaps, said):  # noqa: F811
    found = objections(judged(text, *swaps))
    assert said in found and bool(found) == bool(said)


@pytest.mark.parametrize(
    ("swap", "said"),
    [
        (("0.01", "0.011"), "learning rate is 0.011"),
        (("1.0,", "1.1,"), "starts from different values"),
        (("=9", "=5"), "patience=5, and not 9"),
    ],
)
def test_a_setting_that_no_short_run_shows_is_compared(judged, swap, said):  # noqa: F811
    assert said in objections(judged(HEAD + SETTINGS, swap))


@pytest.mark.long
@pytest.mark.parametrize("name", versions.EVERY)
def test_the_versions_by_hand(name, outside_data, monkeypatch):
    with versions.two_versions(name, versions.edit_by_hand) as (written, edited):
        monkeypatch.chdir(edited.folder)
        with wb.Workbench(**edited.job) as bench:
            result = bench.compare_with(written.folder, seconds=8)
    assert result.equivalence.verdict == ("differs" if name in versions.DIFFER else "same")
