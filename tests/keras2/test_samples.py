"""The sample scripts are tuned on Keras 2, and on TensorFlow 2.16."""

from pathlib import Path

import pytest

from tests.keras2.conftest import KERAS_2

pytestmark = pytest.mark.long

SAMPLES = Path(__file__).parents[2] / "benchmarks" / "scripts"
WITH_PHOTOS = ("cnn_generator", "frozen_base", "masks_sequence", "tfdata_decode")


@pytest.mark.parametrize("stack", [*KERAS_2, "2.16"], indirect=True)
@pytest.mark.parametrize("name", ["mlp_arrays", "lstm_series", "tape_loop", *WITH_PHOTOS])
def test_a_sample_is_tuned(bench_on, stack, name, request):
    photos = (
        request.getfixturevalue("outside_data") / "flower_photos" if name in WITH_PHOTOS else ""
    )
    text = stack.ported((SAMPLES / f"{name}.py").read_text())
    bench = bench_on(text, args=[str(photos)] if photos else [])
    tuning = bench.tune(seconds=60)
    print(tuning)
    assert tuning.error is None and tuning.trials
    assert not [each for each in tuning.trials if each.verdict == "failed"]
    assert bool(bench.patch()) == bool(tuning.changes)
