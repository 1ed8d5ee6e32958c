"""The sample scripts are tuned, and get their main edits, on Keras 2 and TensorFlow 2.16."""

from pathlib import Path

import pytest

from tests.keras2.conftest import KERAS_2

pytestmark = [pytest.mark.long, pytest.mark.parametrize("stack", [*KERAS_2, "2.16"], indirect=True)]

SAMPLES = Path(__file__).parents[2] / "benchmarks" / "scripts"
EDITS = {
    "mlp_arrays": {"steps_per_execution": 32},
    "lstm_series": {"steps_per_execution": 8, "xla": True},
    "tape_loop": {"tf_function": True},
    "cnn_generator": {"cache": True},
    "frozen_base": {"frozen_features": True},
    "masks_sequence": {"cache": True},
    "tfdata_decode": {"cache": True, "num_parallel_calls": True},
}
WITHOUT_PHOTOS = ("mlp_arrays", "lstm_series", "tape_loop")


@pytest.fixture
def sample(bench_on, stack, name, outside_data):
    text = stack.ported((SAMPLES / f"{name}.py").read_text())
    arguments = [] if name in WITHOUT_PHOTOS else [str(outside_data / "flower_photos")]
    return lambda **knobs: bench_on(text, args=arguments, **knobs)


@pytest.mark.parametrize("name", EDITS)
def test_its_edit_is_handed_over(sample, name):
    assert sample(**EDITS[name]).patch()


@pytest.mark.parametrize("name", EDITS)
def test_it_is_tuned(sample, name):
    tuning = sample().tune(seconds=120)
    assert tuning.error is None and tuning.start.examples_per_second > 0
    assert "Traceback" not in str(tuning)
