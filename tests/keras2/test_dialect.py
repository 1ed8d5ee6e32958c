"""What edits write for Keras 2, checked without running it."""

import ast
import re
from pathlib import Path

import pytest

import workbench
from workbench.edit.patch import Patches
from workbench.outline.dialect import Dialect
from workbench.outline.job import JobFacts
from workbench.outline.snippets import Snippet, shared_snippet
from workbench.runtime.adapter.keras2 import _SPELLINGS

PACKAGE = Path(workbench.__file__).parent
DIALECT = Dialect("Keras 2", spellings=_SPELLINGS, snippets="keras2")
NOT_IN_ITS_SCRIPTS = ("fused_batch_norm", "channels_first", "nvtx_ranges")
SNIPPETS = {
    name: Snippet(str(file), name)
    for file in (PACKAGE / "knobs").rglob("*.py")
    for name in re.findall(r"(?m)^# --- Snippet: (\w+)", file.read_text())
    if name not in NOT_IN_ITS_SCRIPTS
} | {name: shared_snippet(name) for name in ("group_steps", "mixed_precision")}
ONLY_KERAS_3 = re.compile(
    r"keras\.(ops|tree|config|Layer|Function|Optimizer|Metric)\b|PyDataset|\.num_batches"
    r"|\.operation\b|_seed_generators|supports_jit|\.dtype_policy ="
)


@pytest.mark.parametrize("name", SNIPPETS)
def test_a_snippet_uses_nothing_that_only_keras_3_has(name):
    text = DIALECT.spelled(DIALECT.own(SNIPPETS[name]).text)
    assert ast.parse(text).body and not ONLY_KERAS_3.findall(text)


def test_each_variant_replaces_functions_that_its_snippet_has():
    variants = sorted((PACKAGE / "generate/snippets/keras2").glob("[a-z]*.py"))
    assert variants
    for file in variants:
        assert Snippet(str(file)).defines <= SNIPPETS[file.stem].defines


def test_a_helper_that_only_keras_3_needs_is_left_out():
    usual = SNIPPETS["group_steps"]
    assert usual.defines - DIALECT.own(usual).defines == {"step_loop"}
    assert "import math" in set(usual.imports) - set(DIALECT.own(usual).imports)


@pytest.mark.parametrize(
    ("modules", "head", "added", "name"),
    [
        (("tensorflow.keras",), "import keras", "import tensorflow as tf", "tf.keras"),
        (("tensorflow.keras",), "from tensorflow import keras as K", "", "K"),
        (("tensorflow.keras", "tf_keras"), "import tf_keras as keras", "", "keras"),
        (("tf_keras",), "import tensorflow as tf", "import tf_keras", "tf_keras"),
        (("keras",), "import tensorflow as tf", "import keras", "keras"),
    ],
)
def test_keras_gets_a_name_that_stands_for_the_one_in_use(modules, head, added, name):
    patch = Patches({"/train.py": f"{head}\n"}, JobFacts(dialect=Dialect(modules=modules))).main
    assert patch.styled("keras.Model") == f"{name}.Model"
    assert patch.text().removeprefix(head).strip() == added
