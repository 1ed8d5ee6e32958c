"""Each job with a known fault gets its right answer."""

import time
from pathlib import Path

import pytest

import workbench as wb
from tests.loading import load, plan_of
from workbench.outline.parts import EPOCH_START
from workbench.workers.worker import Worker

JOBS = Path(__file__).with_name("jobs.py")


def bench_on(dataset, model="cnn", **knobs):
    return wb.Workbench(dataset=f"{JOBS}:{dataset}", model=f"{JOBS}:{model}", **knobs)


def run_of(dataset, model="cnn", **knobs):
    with bench_on(dataset, model, **knobs) as bench:
        run = bench.run()
    assert run.error is None
    return run


def place_of(code):
    lines = JOBS.read_text().splitlines()
    return f"jobs.py:{next(n for n, line in enumerate(lines, 1) if code in line)}"


def advice(run):
    return {each.knob: each.value for each in run.profile.diagnosis.suggestions}


@pytest.fixture
def turns(monkeypatch):
    """Each block that a worker trains, with the seconds that passed meanwhile."""
    seen, train = [], Worker.block

    def timed(*args):
        began = time.monotonic()
        block = train(*args)
        seen.append((block, time.monotonic() - began))
        return block

    monkeypatch.setattr(Worker, "block", timed)
    return seen


def assert_nothing_counts_twice(turns):
    assert any(block.left_out_seconds for block, _ in turns)
    for block, passed in turns:
        assert block.compile_seconds <= block.left_out_seconds
        assert 0 < block.seconds <= passed - block.left_out_seconds


@pytest.mark.alone
def test_a_shuffle_that_refills_is_counted_once_and_named(turns):
    run = run_of("shuffle_refill", batch_size=8)  # so few steps that blocks cross an epoch's end
    assert_nothing_counts_twice(turns)
    assert run.breakdown[EPOCH_START] > 0.7  # 400 pauses of 2 ms
    assert run.examples_per_second == pytest.approx(400 / run.epoch_seconds)
    assert f"shuffle at {place_of('.shuffle(400)')}" in run.profile.diagnosis.summary
    assert advice(run)["cache"] is True and "steps_per_execution" not in advice(run)


def test_a_directory_loader_is_cached_and_still_shuffles(photos, monkeypatch):
    monkeypatch.setenv("PHOTOS", str(photos))
    with bench_on("directory_loader") as bench:
        dataset = load(bench, cache=True).make_dataset()
        assert "cache_examples(" in plan_of(bench, cache=True).script.text
    first, second = ([label for _, y in dataset for label in y.numpy()] for _ in range(2))
    assert first != second and sorted(first) == sorted(second) and len(first) == 60


@pytest.mark.alone
def test_rows_parsed_singly_are_batched_ahead_of_the_map():
    run = run_of("rows_parsed_singly", "dense")
    diagnosis = run.profile.diagnosis
    assert diagnosis.verdict == "input-bound" and "batch_size" not in advice(run)
    assert "vectorize_map" in advice(run) or "ahead of the map" in diagnosis.by_hand


@pytest.mark.alone
def test_compiling_for_each_shape_is_named():
    run = run_of("varying_lengths", "compiled_conv1d")
    assert run.profile.diagnosis.verdict == "limited by recompiling"
    assert advice(run)["xla"] is False and "Pad" in run.profile.diagnosis.by_hand


def test_a_short_last_batch_compiles_once_and_outside_the_timing(turns):
    with bench_on("short_last_batch") as bench:
        result = bench.compare({}, {"xla": True}, seconds=0.5)
    assert_nothing_counts_twice(turns)
    assert not any(block.recompiling_seconds for block in result._blocks[1])
    assert sum(bool(block.compile_seconds) for block in result._blocks[1]) <= 1
    assert result.after.profile.diagnosis.verdict != "limited by recompiling"


@pytest.mark.alone
def test_float16_on_a_cpu_is_advised_against():
    run = run_of("short_last_batch", "cnn_in_float16")
    assert run.profile.evidence.has_gpu or advice(run)["amp"] is False


def test_a_cache_that_freezes_augmentation_is_named_with_its_line():
    with bench_on("frozen_augmentation") as bench:
        [warning] = plan_of(bench).warnings
    assert warning.startswith(f"{place_of('flipped.cache()')}: This cache freezes the random")


def test_a_cache_that_cannot_fit_is_refused_before_it_fills():
    with (
        bench_on("cache_too_big") as bench,
        pytest.raises(wb.WorkbenchError, match=r"jobs.py:\d+: This cache would hold 7.8 TB"),
    ):
        bench.run()


def test_a_layer_that_xla_cannot_compile_is_named():
    with bench_on("texts", "text_model") as bench:
        assert "xla" not in plan_of(bench).available
        with pytest.raises(wb.WorkbenchError, match="the layer 'words'"):
            bench.toggle(xla=True)


def test_a_pipeline_that_ends_on_the_device_runs():
    assert run_of("ends_on_device").profile.evidence.pipeline_rate
