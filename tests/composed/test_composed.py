"""Applies default knobs to composed scripts, and has the oracle look for harm in each hand-over.

    pytest -m long -s tests/composed -k "seed-01"    # the seeds from 10 to 19

Each try is printed, and kept as a property of its test, as "handed over" or "refused".
"""

import random

import pytest

import workbench as wb
from tests.composed.composing import PARTS, choose, compose
from tests.composed.oracle import Oracle
from workbench.knobs.checklist import BUILT_IN
from workbench.knobs.knob import Trait

SEEDS = range(300)
QUICK_SEEDS = (1, 10, 49)

# For each knob, the values to try, and its weight in the draw: more where few scripts can use it.
TRIALS = {
    "tfrecords": ((True,), 6),
    "prefetch": ((True, 2), 1.5),
    "num_parallel_calls": ((True, 4), 3),
    "cache": ((True, True, "disk"), 4),
    "data_defaults": ((False,), 1),
    "tf_function": ((True,), 6),
    "xla": ((True,), 1.5),
    "intra_op_threads": ((1,), 0.5),
    "inter_op_threads": ((1,), 0.5),
    "data_threads": ((2,), 1),
    "deterministic": ((False,), 2.5),
    "data_fusion": ((True,), 1.5),
    "continuous_epochs": ((True,), 4),
    "validation_batch_size": ((16, 64), 3),
    "shuffle_first": ((True,), 12),
    "vectorize_map": ((True,), 8),
    "generator_workers": ((2, 4), 8),
    "steps_per_execution": ((2, 3, 4, 8), 2),
    "onednn": ((True, False), 0.5),
    "fused_batch_norm": ((True,), 4),
    "fused_optimizer": ((True,), 1),
    "pointwise_matmul": ((True,), 2),
    "frozen_features": ((True,), 12),
    "fold_frozen": ((True,), 5),
    "unroll_rnn": ((True,), 10),
    "array_datasets": ((True,), 6),
    "validate_once": ((True,), 10),
    "trim_padding": ((True,), 10),
    "sparse_loss": ((True,), 10),
    "fast_warps": ((True,), 10),
    "predict_on_batch": ((True,), 10),
    "train_on_batch": ((True,), 10),
    "tensor_arguments": ((True,), 10),
    "eager_functions": ((False,), 10),
}
NEED_A_GPU_OR_SERVICE = {
    "prefetch_to_device", "gpu_private_threads", "nvtx", "all_reduce", "gradient_pack_mb",
    "data_service",
}  # fmt: skip
NOT_FOR_SCRIPTS = {"interleave", "shard_mb", "augment_on", "uint8_transfer", "data_format"}


def usable_knobs(seed):
    """Return (name, value) for each default knob that train.py can use, in the seed's order."""
    with wb.Workbench(script="train.py") as bench:
        config = bench.config  # waits until the script has been looked at
        assert bench.overview.ready
        offered = {state.knob.name for state in bench.overview.knobs if not state.unavailable}
    assert not offered & NOT_FOR_SCRIPTS, "Give this knob a place in TRIALS."
    drawn = []
    for name in offered & TRIALS.keys():
        values, weight = TRIALS[name]
        rng = random.Random(f"{seed} {name}")  # so one knob's refusal leaves the others' draws
        is_on_already = config[name] == "auto" and values[0] is True and name != "xla"
        if (value := rng.choice(values)) != config[name] and not is_on_already:
            drawn.append((rng.expovariate(weight), name, value))
    return [(name, value) for _, name, value in sorted(drawn)]


def tries(seed):
    """Return the knobs to hand over. Each set after the first is for when the last was refused."""
    first, second, *_ = (dict([each]) for each in usable_knobs(seed))
    return [first | second, first, second] if seed % 2 else [first, second]


def hand_over(knobs, file):
    with wb.Workbench(script="train.py", **knobs) as bench:
        return bench.export(file).read_text()


@pytest.fixture
def check_seed(tmp_path, monkeypatch, record_property):
    """A function that fails on a harmful hand-over, and returns whether there was a hand-over."""

    def report(seed, knobs, outcome):
        record_property(str(knobs), outcome)
        print(f"\nseed {seed}: {knobs}: {outcome}")

    def check(seed):
        original = compose(seed)
        oracle = Oracle(original, tmp_path)
        (project := tmp_path / "project").mkdir()
        (project / "train.py").write_text(original)
        monkeypatch.chdir(project)
        for knobs in tries(seed):
            try:
                edited = hand_over(knobs, tmp_path / "handed_over.py")
            except wb.WorkbenchError as refusal:
                report(seed, knobs, f"refused: {' '.join(str(refusal).split())}")
                continue
            if edited == original:
                report(seed, knobs, "unchanged")
                continue
            report(seed, knobs, "handed over")
            harms = oracle.harms(edited)
            assert not harms, "\n".join([f"{knobs} did harm, in {tmp_path}:", *harms])
            return True
        return False

    return check


@pytest.mark.parametrize("seed", QUICK_SEEDS)
def test_a_harmless_edit_is_handed_over(check_seed, seed):
    assert check_seed(seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", SEEDS, ids="seed-{:03d}".format)
def test_no_hand_over_does_harm(check_seed, seed):
    check_seed(seed)


def test_every_default_knob_is_tried_or_cannot_apply():
    defaults = {
        knob.name
        for knob in BUILT_IN
        if not knob.card.changes_learning and Trait.CONDITION not in knob.traits
    }
    assert defaults == TRIALS.keys() | NEED_A_GPU_OR_SERVICE | NOT_FOR_SCRIPTS


def test_the_scripts_compile_and_differ_in_their_parts():
    for seed in SEEDS:
        compile(compose(seed), f"seed {seed}", "exec")
        assert compose(seed) == compose(seed)
    assert len({frozenset(choose(seed).used()) for seed in SEEDS}) == len(SEEDS)


def test_the_scripts_use_every_part():
    used = set().union(*(choose(seed).used() for seed in SEEDS))
    assert used == {(part, value) for part, values in PARTS.items() for value in values}
