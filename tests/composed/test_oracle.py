"""The oracle flags edits that are planted to do harm, and passes those that do none."""

import ast
from pathlib import Path

import pytest

from tests.composed.composing import Parts, write
from tests.composed.oracle import Oracle, limits

SCRIPT = write(
    Parts(
        seed=1, task="table", source="slices", shuffle="after map", repeat="none", augment="numpy",
        model="dense", step="fit", loss="built-in", optimizer="SGD", schedule="none",
        validation="none", callbacks=("best checkpoint",), saving="none", use="predict",
        examples=70, epochs=3, dropout=False, class_weight=False, warm_up=False, fine_tune=False,
        parallel=False,
    )
)  # fmt: skip
SHUFFLE = "train = train.shuffle(TRAIN_SIZE)\n"

# The text to replace, what replaces it, and what the oracle must then name.
HARMFUL = {
    "frozen augmentation": (".map(distort)", ".map(distort).cache()", "augmentation: no longer"),
    "lost shuffle": (SHUFFLE, "", "order: no longer"),
    "dropped checkpoint": ("    callbacks=callbacks,\n", "", "files, best.keras"),
    "frozen layer": ("Dense(3)", "Dense(3, trainable=False)", "weights that moved"),
    "wrong labels": (", y_train))", ", y_train[::-1]))", "wrong label"),
    "smaller updates": ("# Train", "model.optimizer.clipnorm = 0.5\n# Train", "same batches"),
}


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    return Oracle(SCRIPT, tmp_path_factory.mktemp("oracle"))


@pytest.mark.parametrize("name", HARMFUL)
def test_planted_harm_is_flagged(oracle, name):
    old, new, expected = HARMFUL[name]
    assert SCRIPT.count(old) == 1
    assert expected in "\n".join(oracle.harms(SCRIPT.replace(old, new), name))


def test_another_order_is_no_harm(oracle):
    edited = SCRIPT.replace(SHUFFLE, "train = train.shuffle(TRAIN_SIZE, seed=5)\n")
    assert edited != SCRIPT
    assert oracle.harms(edited, "another order") == []


def test_a_weakened_shuffle_lies_outside_even_a_wide_spread():
    low, high = limits("order", [0.2, 0.33, 0.45])
    assert 0.05 < low < 0.2 < 0.45 < high


@pytest.mark.parametrize("module", ["composing", "oracle", "recording"])
def test_it_imports_nothing_from_the_workbench(module):
    tree = ast.parse(Path(__file__).with_name(f"{module}.py").read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not [node for node in imports if "workbench" in ast.unparse(node)]
