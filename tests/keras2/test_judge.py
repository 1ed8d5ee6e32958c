"""The judge's cases, on Keras 2."""

import pytest

import workbench as wb
from tests.meaning.conftest import CASES, judging, objections
from tests.meaning.test_careless_edits import HARMS, texts_of

pytestmark = pytest.mark.long

# Their careless edits hold helpers that are written for Keras 3. Each knob is tried below.
WITH_HELPERS = ("features_", "unroll_", "export_")
NO_HARM = ("spe_other_data_size",)  # Keras 2 takes no more steps than it is asked to
# Keras 2.10 saves no steps_per_execution, and averages a masked loss over all tokens.
NO_HARM_ON_2_10 = ("spe_steps_len", "validation_masked_loss")
OTHERWISE = {"tape_named_generator": "of epoch 1", "spe_steps_len": "steps_per_execution is 8"}
ON_KERAS_2 = [case for case in HARMS if not case.startswith((*WITH_HELPERS, *NO_HARM))]
REFUSED = {
    "cache_late_callback": {"cache": True},
    "cache_shard_shuffle": {"cache": True},
    "eager_fit_python_state": {"tf_function": True},
    "features_resampling_sequence": {"frozen_features": True},
    "parallel_zipped_masks": {"num_parallel_calls": True},
    "tape_named_generator": {"tf_function": True},
    "validation_masked_loss": {"validation_batch_size": 256},
    "workers_image_and_mask": {"generator_workers": 4},
}
HANDED_OVER = {
    "export_keeps_patched_layers": {"unroll_rnn": True},
    "features_best_checkpoint": {"frozen_features": True},
    "features_grouped_batches": {"frozen_features": True},
    "features_short_first_batch 3": {"frozen_features": True},
    "shared_constant": {"batch_size": 128},
    "spe_other_data_size 1056": {"continuous_epochs": True, "steps_per_execution": 32},
    "spe_steps_len": {"steps_per_execution": 8},
    "unroll_bilstm_mask": {"unroll_rnn": True},
    "workers_image_generator": {"generator_workers": 2},
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory, stack):
    package = {"WORKBENCH_KERAS": "tf_keras"} if stack.variables else {}
    yield from judging(tmp_path_factory, stack.python, stack.variables | package)


@pytest.mark.parametrize("case", ON_KERAS_2)
def test_a_careless_edit_is_stopped(judged, stack, case):
    name, *arguments = case.split()
    old, new = map(stack.ported, texts_of(name))
    if name == "workers_image_and_mask":
        new = old.replace(".fit(", ".fit(workers=4, x=")
    found = objections(judged(old, edited=new, arguments=tuple(arguments)))
    if stack.name == "2.10" and name in NO_HARM_ON_2_10:
        assert not found
    else:
        assert (HARMS | OTHERWISE)[case] in found


@pytest.mark.parametrize("case", [*REFUSED, *HANDED_OVER])
def test_a_knob_gets_the_right_answer(bench_on, stack, case):
    name, *arguments = case.split()
    text = stack.ported((CASES / f"{name}.py").read_text())
    text = text.replace('.keras").steps_per_execution', '.keras").name')
    bench = bench_on(text, args=arguments, **(REFUSED | HANDED_OVER)[case])
    if case in HANDED_OVER:
        assert bench.patch()
        return
    with pytest.raises(wb.WorkbenchError, match=r"train\.py:\d+|no patch"):
        bench.patch()
