"""The judge alone, on edits that did harm: `cases/careless` has each case with such an edit."""

import pytest

from tests.meaning.conftest import CASES, objections, swapped

SLOW_SEED = """\
import time, numpy
seed_now = numpy.random.seed
numpy.random.seed = lambda seed: seed_now(seed) or time.sleep(0.001)
"""
QUICK = ("parallel_zipped_masks", "tape_two_phases", "features_grouped_batches")
HARMS = {
    "cache_late_callback": "epoch 50 repeats 100%",
    "cache_other_arguments --augment": "augmentation or sampling is frozen",
    "cache_shard_shuffle": "less well shuffled",
    "eager_fit_python_state": "at step 1 of epoch 2, loss is",
    "export_keeps_patched_layers": "in served/saved_model.pb, the number of",
    "features_best_checkpoint": "best.keras is not written by the end of epoch 1",
    "features_grouped_batches": "the batches are mixed differently",
    "features_resampling_sequence": "augmentation or sampling is frozen",
    "features_short_first_batch 3": "now spread over others",
    "parallel_zipped_masks": "come with another label or mask",
    "shared_constant": "has another shape",
    "spe_other_data_size 1056": "examples number 2,048, and not 1,056",
    "spe_steps_len": "gives 32 results, and not 30",
    "tape_named_generator": "at step 1 of epoch 1",
    "tape_two_phases": "no longer trains",
    "unroll_bilstm_mask": "backward_lstm",
    "validation_masked_loss": "val_loss is",
    "workers_image_and_mask": "masks no longer fit their images",
    "xla_seeded": "tf.random ignores the script's seed",
}


def texts_of(name):
    """Return a case, and the same with its careless edit."""
    old, new = ((folder / f"{name}.py").read_text() for folder in (CASES, CASES / "careless"))
    if name == "parallel_zipped_masks":  # on a busy machine, two calls may never overlap
        new = swapped(new, ("tf.data.AUTOTUNE", "8"))
    if name == "workers_image_and_mask":  # likewise two threads
        old, new = SLOW_SEED + old, SLOW_SEED + new
    return old, new


@pytest.mark.parametrize(
    "case", [pytest.param(x, marks=[] if x in QUICK else [pytest.mark.long]) for x in HARMS]
)
def test_the_judge_stops_it(judged, case):
    name, *arguments = case.split()
    old, new = texts_of(name)
    assert HARMS[case] in objections(judged(old, edited=new, arguments=tuple(arguments)))
