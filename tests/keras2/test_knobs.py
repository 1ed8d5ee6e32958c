"""Each knob edits a Keras 2 script in its dialect, the edit runs, and the judge lets it through."""

import pytest

import workbench as wb
from tests.keras2.conftest import PROGRAMS

pytestmark = pytest.mark.long

# A program, its knobs, and what the patch then holds.
EDITS = [
    ("pipeline", {"tfrecords": True}, "TFRecordDataset"),
    ("pipeline", {"prefetch": True, "num_parallel_calls": True, "cache": True}, ".cache()"),
    ("pipeline", {"cache": "disk", "deterministic": False}, "cache_file()"),
    ("pipeline", {"amp": "bfloat16"}, "set_global_policy"),
    ("pipeline", {"amp": "float16"}, "mixed_float16"),
    ("pipeline", {"batch_size": 20}, ".batch(20)"),
    ("pipeline", {"multiple_of_8": True}, ".batch("),
    ("pipeline", {"tf_function": False}, "run_eagerly"),
    ("pipeline", {"xla": True}, "jit_compile"),
    ("pipeline", {"learning_rate": 0.05}, "keras.optimizers.Adam(learning_rate=0.05)"),
    ("pipeline", {"continuous_epochs": True, "steps_per_execution": 4}, "group_steps(model"),
    ("pipeline", {"pointwise_matmul": True, "fused_optimizer": True}, "apply_gradients"),
    ("pipeline", {"onednn": False, "intra_op_threads": 1, "data_threads": 1}, "threading"),
    ("pipeline", {"early_stopping": True}, "keras.callbacks.EarlyStopping"),
    ("generator", {"cache": True}, "cache_images("),
    ("generator", {"generator_workers": 2}, "workers=2"),
    ("generator", {"learning_rate": 0.05}, "SGD(lr=0.05"),
    ("generator", {"batch_size": 20}, "BATCH_SIZE = 20"),
    ("generator", {"steps_per_execution": 4, "fused_optimizer": True}, "group_steps(model"),
    ("hub", {"frozen_features": True}, "fit_on_features(model"),
    ("hub", {"generator_workers": 3}, "workers=3"),
    ("hub", {"amp": "bfloat16"}, "use_mixed_precision(model"),
    ("frozen", {"frozen_features": True, "steps_per_execution": 2}, "fit_on_features(model"),
    ("frozen", {"fold_frozen": True}, "keras.backend.depthwise_conv2d"),
    ("frozen", {"amp": "bfloat16"}, "use_mixed_precision(model"),
    ("frozen", {"array_datasets": True, "validation_batch_size": 16}, "from_tensor_slices"),
    ("recurrent", {"unroll_rnn": True}, "unroll_rnns(model"),
    ("recurrent", {"sparse_loss": True, "predict_on_batch": True}, "predict_on_batch"),
    ("tape", {"tf_function": True}, "@tf.function"),
    ("tape", {"tf_function": True, "xla": True}, "jit_compile=True"),
    ("tape", {"amp": "float16"}, "optimizer.get_unscaled_gradients(tape.gradient("),
    ("text", {"amp": "bfloat16"}, "mixed_bfloat16"),
    ("text", {"frozen_features": True}, "fit_on_features(model"),
    ("text", {"steps_per_execution": 2}, "group_steps(model"),
    ("online", {"train_on_batch": True}, "train_on_batch"),
]
FEATURES = {"frozen_features": True}
ADDED_LOSS = "model.add_loss(keras.backend.mean(model.layers[-2].output))\n"
COUNTING = """\
    epoch = 0

    def on_epoch_end(self):
        self.epoch += 1
        np.random.shuffle(x)

"""


def program(name):
    return (PROGRAMS / f"{name}.py").read_text()


@pytest.mark.parametrize(
    ("name", "knobs", "written"), EDITS, ids=["-".join([x[0], *x[1]]) for x in EDITS]
)
def test_the_edit_is_handed_over(bench_on, stack, name, knobs, written):
    if knobs.get("amp") == "bfloat16" and name != "hub" and stack.name == "2.10":
        pytest.skip("TensorFlow 2.10 has bfloat16 convolutions for few CPUs")
    if "onednn" in knobs:  # whose default differs
        knobs = knobs | {"onednn": stack.name == "tf_keras"}
    edited = bench_on(program(name), **knobs).export("tuned.py").read_text()
    assert edited.count(written) > program(name).count(written) or "multiple_of_8" in knobs
    assert edited != program(name) and "\nimport keras" not in edited


@pytest.mark.parametrize("name", ["pipeline", "generator", "hub", "frozen", "tape"])
def test_a_toggle_is_measured_on_keras_2(bench_on, name):
    result = bench_on(program(name)).compare({}, {"inter_op_threads": 1}, seconds=1)
    assert result.verdict != "failed", result
    assert result.after.examples_per_second > 0 and result.after.versions["keras"][:2] == "2."


def test_the_range_test_sets_a_legacy_optimizers_rate(bench_on):
    bench = bench_on(program("generator"))
    assert bench.toggle(lr_finder=True).verdict != "failed"
    assert "SGD(lr=0.02," not in bench.script() and "SGD(lr=" in bench.script()


def test_a_knob_without_a_meaning_says_why(bench_on):
    with pytest.raises(wb.WorkbenchError, match="Keras 2 runs each batch norm as one kernel"):
        bench_on(program("pipeline")).toggle(fused_batch_norm=True)


@pytest.mark.parametrize(
    ("name", "swap", "knobs", "why"),
    [
        ("hub", ("epochs=3", "epochs=3, steps_per_epoch=7"), FEATURES, "only a part"),
        ("frozen", ("base.trainable = False\n", ""), FEATURES, "not begin with frozen"),
        ("frozen", ("model.compile", f"{ADDED_LOSS}model.compile"), FEATURES, "adds a loss"),
        (
            "hub",
            ("    def __len__", f"{COUNTING}    def __len__"),
            {"generator_workers": 2},
            "twice",
        ),
    ],
    ids=["a part", "frozen after compile", "add_loss", "counting"],
)
def test_an_edit_that_would_change_the_training_is_refused(bench_on, name, swap, knobs, why):
    text = program(name).replace(*swap).replace(", workers=2, use_multiprocessing=True", "")
    if name == "frozen":
        text = text.replace("model.fit(", "base.trainable = False\nmodel.fit(")
    with pytest.raises(wb.WorkbenchError, match=why):
        bench_on(text, **knobs).patch()


def test_an_ignored_lr_is_named_and_the_edit_takes_effect(bench_on, stack):
    text = program("tape").replace("learning_rate=0.01", "lr=0.01")
    bench = bench_on(text, learning_rate=0.05)
    edited, is_ignored = bench.export("tuned.py").read_text(), stack.name != "2.10"
    assert ("learning_rate=0.05" if is_ignored else "lr=0.05") in edited
    assert ("ignores lr=, and trains at 0.001" in str(bench.run())) == is_ignored


def test_an_edit_by_hand_is_compared_and_judged(bench_on, tmp_path):
    (tmp_path / "before.py").write_text(text := program("frozen"))
    bench = bench_on(text.replace("Dropout(0.2)", "Dropout(0.5)"))
    assert bench.compare_with("before.py", seconds=1).equivalence.verdict == "differs"


@pytest.mark.parametrize("stack", ["2.15"], indirect=True)
def test_a_wait_inside_the_steps_graph_counts_as_input(bench_on):
    slow = program("hub").replace("index):\n", "index):\n        time.sleep(0.1)\n")
    run = bench_on(
        "import time\n" + slow.replace(", workers=2, use_multiprocessing=True", "")
    ).run()
    assert run.profile.diagnosis.verdict == "input-bound"


@pytest.mark.parametrize("stack", ["2.15"], indirect=True)
def test_the_wait_for_workers_counts_in_an_epoch_that_is_cut(bench_on):
    slow = program("hub").replace("index):\n", "index):\n        time.sleep(0.02)\n")
    slow = slow.replace("return 8\n", "return 300\n").replace("8 * index", "8 * (index % 8)")
    run = bench_on("import time\n" + slow).run()
    assert run.epoch_seconds > 5 + 300 * 0.02 / 2 - 0.5
    assert ("generator_workers", 1) in [
        (x.knob, x.value) for x in run.profile.diagnosis.suggestions
    ]


def test_a_race_trains_from_other_seeds(bench_on):
    race = bench_on(program("frozen")).race({}, {"batch_size": 16}, seeds=2, epochs=2)
    assert race.error is None and len(set(map(repr, race.before.curves))) == 2
