"""Scripts on Keras 2, in environments of their own that the first run installs."""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

import pytest

import workbench as wb
from checks.stacks.environments import kept

KERAS_2 = os.environ.get("WORKBENCH_TEST_STACKS", "2.10 2.15 tf_keras").split()
PROGRAMS = Path(__file__).with_name("programs")
LEGACY = {"TF_USE_LEGACY_KERAS": "1"}


class Stack(NamedTuple):
    name: str
    python: Path

    @property
    def variables(self):
        return LEGACY if self.name == "tf_keras" else {}

    def ported(self, text):
        """Return a script that is written for Keras 3 as it is written for this Keras."""
        if self.name == "2.16":
            return text
        text = re.sub(r"(?m)^import keras$", "from tensorflow import keras", text)
        text = re.sub(r"(?m)^from keras\b", "from tensorflow.keras", text)
        text = re.sub(r"\.export\((.*)\)", '.save("served")', text)
        text = re.sub(r"keras\.ops\.(max|sum)\b", r"keras.backend.\1", text)
        return text.replace("keras.ops.", "keras.backend.").replace("PyDataset", "Sequence")


@pytest.fixture(scope="session", params=KERAS_2)
def stack(request):
    return Stack(request.param, kept(request.param))


@pytest.fixture
def bench_on(stack, tmp_path, monkeypatch):
    """A workbench on a script's text, under the stack's Python."""
    monkeypatch.chdir(tmp_path)
    for name, value in stack.variables.items():
        monkeypatch.setenv(name, value)
    with contextlib.ExitStack() as benches:

        def make(text, **arguments):
            Path("train.py").write_text(text)
            bench = wb.Workbench(script="train.py", python=stack.python, **arguments)
            return benches.enter_context(bench)

        yield make
