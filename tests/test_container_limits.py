import pytest

import workbench as wb
from tests.generate.made_up import CONTAINER, exported, on_images, script_of
from tests.loading import load, plan_of
from workbench.common import machine
from workbench.generate.snippets.container_limits import container_limits

V1 = {
    "own": "4:memory:/pod/user\n2:cpu,cpuacct:/pod/user",
    "cpu/pod/cpu.cfs_quota_us": "100000",
    "cpu/pod/cpu.cfs_period_us": "100000",
    "cpu/pod/user/cpu.cfs_quota_us": "-1",
    "cpu/pod/user/cpu.cfs_period_us": "100000",
    "memory/pod/user/memory.limit_in_bytes": "2000000000",
    "memory/pod/user/memory.usage_in_bytes": "500000000",
}
V2 = {
    "own": "0::/user",
    "cpu.max": "max 100000",
    "user/cpu.max": "100000 100000",
    "user/memory.max": "2000000000",
    "user/memory.current": "500000000",
}


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_pools_and_budgets_follow_the_containers_limits(files, photos, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "allowed_cpus", lambda: list(range(64)))
    # This process has started TensorFlow, after which its pools are fixed.
    pools = []
    for kind in ("intra", "inter"):
        setter = f"tensorflow.config.threading.set_{kind}_op_parallelism_threads"
        monkeypatch.setattr(setter, pools.append)
    with wb.Workbench(photos, image_size=8) as bench:
        budgets = load(bench).make_dataset().options().autotune
        assert pools == [1, 1] and (budgets.cpu_budget, budgets.ram_budget) == (1, 250_000_000)
        assert (
            bench._session.pool.capacity == 2
            and "start_data_service(1)" in plan_of(bench, data_service=True).script.text
        )


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_an_export_reads_the_limits_of_the_place_where_it_runs(files, tmp_path, monkeypatch):
    text = script_of(exported(on_images(hardware=CONTAINER)), data_service=True).text
    for call in ("intra_op_parallelism_threads", "inter_op_parallelism_threads", "data_service"):
        assert f"{call}(CORES)" in text
    assert "cpu_budget = CORES" in text and "ram_budget = MEMORY // 8" in text

    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)))
    (tmp_path / "own").write_text(files["own"])
    assert container_limits(str(tmp_path), str(tmp_path / "own")) == (64, 0)
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    if files is V1:  # Linux mounts it under both names
        (tmp_path / "cpuacct").symlink_to("cpu")
    assert container_limits(str(tmp_path), str(tmp_path / "own")) == (1, 2_000_000_000)


def test_a_saved_variant_finds_its_own_cores():
    from workbench.generate.predicting import predict_source
    from workbench.outline.hardware import Hardware
    from workbench.outline.requests import Original

    original, options = (
        Original((4,), "float32", False, 0, True),
        {"runtime": "litert", "threads": 0},
    )
    for limited in (False, True):
        hardware = Hardware(37, container_limits_cores=limited)
        text = predict_source(options, "model.tflite", original, None, hardware)
        assert "37" not in text and compile(text, "predict.py", "exec")
        assert ("def container_limits" in text) == limited
