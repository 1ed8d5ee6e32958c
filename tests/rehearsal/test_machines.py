"""The GPU path in real workers, on the CPU. No figure from here says anything about a GPU.

Each fixture plays one machine and keeps what happened, so the last test can ask what was left out.
"""

import ast
import contextlib
import re
import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace

import coverage
import pynvml
import pytest
from pytest import approx

import workbench as wb
from tests.rehearsal.machine import GB, Card, Machine
from workbench.studies import losses

PACKAGE, JOBS = Path(wb.__file__).parent, Path(__file__).with_name("jobs.py")
JOB = {"dataset": f"{JOBS}:batches", "model": f"{JOBS}:tiny", "xla": False}
RACED = {**JOB, "validation": JOB["dataset"]}
SCRIPT = """\
import keras, numpy as np
model = keras.Sequential([keras.Input((2, 2)), keras.layers.GRU(1, "relu")])
model.compile("sgd", "mse", jit_compile=False)
model.fit(np.zeros((64, 2, 2)), np.zeros(64), batch_size=8, epochs=3, verbose=0)
"""


def a100(**more):
    return Card(name="A100", capability=(8, 0), memory_total=40 * GB, **more)


@pytest.fixture(scope="module")
def lines(private_cache):
    return Path(tempfile.mkdtemp(dir=private_cache))


@pytest.fixture(scope="module")
def playing(private_cache, lines):
    @contextlib.contextmanager
    def play(*cards, **options):
        measured = coverage.Coverage(f"{lines}/lines", data_suffix=True, include=[f"{PACKAGE}/*"])
        with pytest.MonkeyPatch.context() as patch, measured.collect():
            folder = Path(tempfile.mkdtemp(dir=private_cache))
            yield Machine(patch, folder, lines, cards, **options)
        measured.save()

    return play


@pytest.fixture(scope="module")
def one_gpu(playing, tmp_path_factory):
    seen = SimpleNamespace()
    with playing(a100(utilization=70)) as machine:
        with wb.Workbench(**JOB, **{"model.kind": "cropping"}) as bench:
            bench._session.background.wait()  # two workers are warmed
            seen.comparison = bench.compare({}, {"prefetch_to_device": True}, seconds=0.5)
            seen.opens, seen.steps = machine.events("open"), machine.events("stepped")
            seen.staging = {event["pid"] for event in machine.events("staged")}
            seen.sweep = bench.sweep("batch_size", [8, 16], seconds=0.2)
        (script := tmp_path_factory.mktemp("script") / "train.py").write_text(SCRIPT)
        with wb.Workbench(script=script, steps_per_execution=2) as bench:
            seen.script_run, seen.patch = bench.run({"steps_per_execution": 1}), bench.patch()
        with wb.Workbench() as bench:
            seen.default_job = bench.overview.title
        seen.sizes = {event["bytes"] for event in machine.events("open")}
    return seen


def test_a_comparison_reports_the_gpus_counters(one_gpu):
    result = one_gpu.comparison
    assert (
        not result.error and result.pairs and result.after.profile.nvml_utilization == approx(0.7)
    )
    assert not one_gpu.script_run.error and one_gpu.script_run.profile.nvml_utilization == approx(
        0.7
    )


def test_a_script_is_edited_and_told_of_cudnn(one_gpu):
    assert "steps_per_execution=2" in one_gpu.patch and "ResNet50" in one_gpu.default_job
    assert any(each.endswith("cuDNN's fast kernel.") for each in one_gpu.script_run.warnings)


def test_no_worker_takes_the_whole_card(one_gpu):
    assert one_gpu.sizes == {GB}


def test_workers_autotune_one_at_a_time(one_gpu):
    stepped = {event["pid"]: event["time"] for event in reversed(one_gpu.steps)}
    first, second, *_ = [event for event in one_gpu.opens if event["pid"] in stepped]
    assert stepped[first["pid"]] < second["time"]


def test_peaks_leave_out_autotuning_and_a_batch_fits_in_the_gpus_memory(one_gpu):
    runs = (one_gpu.comparison.before, one_gpu.comparison.after, one_gpu.script_run)
    assert {run.peak_gpu_memory for run in (*runs, *one_gpu.sweep.points)} == {GB}
    assert "fits in 40 GB" in str(one_gpu.sweep)


def test_the_ceilings_batch_is_on_the_gpu_on_both_sides(one_gpu):
    assert len(one_gpu.staging) == 2 and one_gpu.comparison.before.profile.evidence.ceiling


def test_the_layer_that_falls_back_to_the_cpu_is_named(one_gpu):
    (note,) = [note for note in one_gpu.comparison.notes if "no GPU kernel" in note]
    assert "'crop'" in note and "CropAndResize on uint8" in note
    assert not any("no GPU kernel" in note for note in one_gpu.script_run.notes)


@pytest.fixture(scope="module")
def eight_shared(playing, tmp_path_factory):
    seen = SimpleNamespace()
    cards = [Card(uuid=f"GPU-{n}", name="T4", capability=(7, 5), utilization=100) for n in range(8)]
    cards[5] = a100(uuid="GPU-5", utilization=30)  # which CUDA numbers first
    cards[2] = Card(uuid="GPU-2", utilization=55)  # and last
    with playing(*cards) as machine:
        machine.hold(cards[7], 12 * GB)
        with warnings.catch_warnings(record=True) as seen.warnings, wb.Workbench(**JOB) as bench:
            seen.run, seen.details = bench.run(), bench.overview.details
            variants = [{"runtime": "litert"}, {"runtime": "onnx_cuda"}]
            seen.inference = bench.inference(variants, train_seconds=0, seconds=0.1)
            seen.opened = {event["uuid"] for event in machine.events("open")}
            seen.locked, seen.spread = machine.locked(), {}
            for way in ("mirrored", "multi_worker", "parameter_server"):
                before = len(machine.events("open"))
                run = bench.run({"distribute": way, "replicas": 2})
                held = {pid for worker in bench._session.pool.workers for pid in worker.pids}
                opens = [each for each in machine.events("open")[before:] if each["pid"] in held]
                seen.spread[way] = run, opens
            seen.scaling = bench.scaling(2, seconds=0.1)
        seen.all_locked = machine.locked()
        chooses = (
            'import os\nos.environ.setdefault("CUDA_VISIBLE_DEVICES", "7")\n' + JOBS.read_text()
        )
        (file := tmp_path_factory.mktemp("job") / "chooses.py").write_text(chooses)
        with wb.Workbench(dataset=f"{file}:batches", model=f"{file}:tiny", xla=False) as bench:
            seen.chosen_run, seen.chosen_details = bench.run(), bench.overview.details
    return seen


def test_a_job_for_one_gpu_opens_locks_and_samples_only_that(eight_shared):
    seen = eight_shared
    assert seen.opened == {"GPU-5"} and seen.locked == {"gpu-GPU-5"} and len(seen.all_locked) == 8
    assert seen.run.profile.nvml_utilization == approx(0.3) and seen.details.endswith("A100")
    assert not [each for each in seen.warnings if "GPU" in str(each.message)]


@pytest.mark.parametrize("way", ["mirrored", "multi_worker", "parameter_server"])
def test_each_strategy_runs(eight_shared, way):
    run, _ = eight_shared.spread[way]
    assert not run.error and run.examples_per_second
    assert [text for text in run.warnings + run.notes if "on the CPU" in text] == []


@pytest.mark.parametrize("way", ["multi_worker", "parameter_server"])
def test_each_task_of_a_cluster_opens_one_gpu_at_most(eight_shared, way):
    _, opens = eight_shared.spread[way]
    pids = [event["pid"] for event in opens]
    assert len(pids) == len(set(pids)) and {event["uuid"] for event in opens} == {"GPU-5", "GPU-0"}


def test_a_variant_on_the_cpu_is_labelled(eight_shared):
    original, litert, onnx = eight_shared.inference.variants
    assert "fell back to CPUExecutionProvider" in onnx.warning
    assert not original.warning and "on the CPU, and the original on the A100" in litert.warning


def test_a_scaling_study_runs(eight_shared):
    assert len(eight_shared.scaling.measured) == len(eight_shared.scaling.points) > 0


def test_the_users_own_choice_of_gpu_is_heeded_and_named(eight_shared):
    assert eight_shared.chosen_details.endswith("Tesla V100")
    assert eight_shared.chosen_run.profile.nvml_utilization == approx(0.55)


@pytest.fixture(scope="module")
def exclusive(playing):
    seen, card = SimpleNamespace(), a100(compute_mode=pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)
    with playing(card) as machine, wb.Workbench(**RACED) as bench:
        bench._session.background.wait()
        seen.comparison = bench.compare({}, {"batch_size": 16}, seconds=0.1)
        bench._session.background.wait()
        seen.race = bench.race({}, {"batch_size": 16}, seeds=1, epochs=1)
        machine.hold(card, GB // 10)
        seen.refused = bench.run({"tf32": False})
    return seen


def test_in_exclusive_mode_the_jobs_take_turns_by_restarting(exclusive):
    result = exclusive.comparison
    assert result.speedup and any("allows only one process" in note for note in result.notes)
    assert exclusive.refused.error_kind == "gpu" and "another has it" in exclusive.refused.error


@pytest.fixture(scope="module")
def full_card(playing):
    seen, card = SimpleNamespace(progress=[]), a100()
    with playing(card, job_bytes=30 * GB) as machine:
        with wb.Workbench(**RACED) as bench:
            bench._session.listeners.append(seen.progress.append)
            seen.comparison = bench.compare({}, {"batch_size": 16}, seconds=0.1)
            with bench._session.working() as context:
                plans = [
                    bench._session.job.plan({"xla": False, "tf32": on}, context)
                    for on in (False, True)
                ]
                seen.alike = losses.learns_alike(context, *plans)
            seen.race = bench.race({}, {"batch_size": 16}, seeds=1, epochs=1)
        machine.hold(card, 38 * GB)
        with warnings.catch_warnings(record=True) as seen.warnings, wb.Workbench(**JOB) as bench:
            seen.starved = bench.run()
    return seen


def test_a_job_that_needs_most_of_the_card_is_compared_and_checked(full_card):
    result = full_card.comparison
    assert result.speedup and any("restarted for each" in note for note in result.notes)
    assert any("A result needs about" in each.message for each in full_card.progress)
    assert "failed" not in {each.phase for each in full_card.progress} and full_card.alike


def test_jobs_that_cannot_share_the_card_are_raced_one_after_the_other(exclusive, full_card):
    for race in (exclusive.race, full_card.race):
        assert race.error is None and "one after the other" in str(race)
        assert race.before.curves[0].accuracies and race.after.curves[0].accuracies


def test_a_kernel_that_holds_the_card_is_noticed_before_any_work(full_card):
    (warning,) = [str(each.message) for each in full_card.warnings if "GPU" in str(each.message)]
    assert "This Python session holds 38 GB" in warning
    assert full_card.starved.error_kind == "memory" and "session holds" in full_card.starved.error


@pytest.fixture(scope="module")
def unusable(playing):
    with playing(a100(utilization=90), usable=False), wb.Workbench(**JOB) as bench:
        return SimpleNamespace(run=bench.run(), overview=bench.overview, study=bench.study)


def test_a_gpu_that_tensorflow_cannot_use_is_not_named_as_the_device(unusable):
    assert any("ran on the CPU, and not on the A100" in each for each in unusable.run.warnings)
    for details in (unusable.overview.details, unusable.study.job["details"]):
        assert details.endswith("CPU only: the A100 is not used")
    assert unusable.run.profile.nvml_utilization is None and unusable.run.peak_gpu_memory is None


def gpu_only_lines(file):
    """Each line that asks about a GPU, and the first line of what it guards."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.If | ast.IfExp | ast.For):
            question = ast.unparse(node.iter if isinstance(node, ast.For) else node.test)
            if re.search(r"(?i)gpu(?!['\"])", question):
                yield node.lineno
                if not isinstance(node, ast.IfExp) and not re.search(r"not [\w.]*gpu", question):
                    yield node.body[0].lineno


def test_no_branch_for_a_gpu_is_left_out(
    lines, one_gpu, eight_shared, exclusive, full_card, unusable
):
    measured = coverage.Coverage(f"{lines}/lines")
    measured.combine([str(lines)])
    parts = ("workers", "runtime", "measure", "studies", "jobs")
    files = [PACKAGE / "session.py", *(f for part in parts for f in (PACKAGE / part).rglob("*.py"))]
    left_out = set()
    for file in files:
        missed = set(measured.analysis2(str(file))[3])
        if file.name != "devices.py":  # all of which is for a GPU
            missed &= set(gpu_only_lines(file))
        text = file.read_text(encoding="utf-8").split("\n")
        ran_at_import = ("def ", "import ", "from ", "IN_USE =")
        found = {text[line - 1].strip() for line in missed}
        left_out |= {f"{file.name}: {each}" for each in found if not each.startswith(ran_at_import)}
    assert not left_out, "\n".join(sorted(left_out))
