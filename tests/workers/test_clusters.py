"""Clusters of real processes: here on loopback, and exported to two hosts."""

import json
import os
import socket
import subprocess
import sys
import time

import keras
import psutil
import pytest

import workbench as wb
from tests.faults.leftovers import eventually
from tests.hosts import two_hosts
from tests.loading import tiny_model
from workbench.generate.snippets.local_cluster import local_configs
from workbench.workers.cluster import ClusterWorker

WORKERS = {"distribute": "multi_worker"}


@pytest.fixture(scope="module")
def small(photos):
    with wb.Workbench(photos, tiny_model, image_size=8, batch_size=8) as bench:
        yield bench


@pytest.fixture
def job(small):
    yield small
    small._session.listeners.clear()
    small.reset()


def cluster_of(bench):
    return next(
        each
        for each in bench._session.pool.workers
        if isinstance(each, ClusterWorker) and not each.ended
    )


def test_a_sides_processes_pause_together_and_listen_on_loopback_only(job):
    states, listeners = set(), set()

    def look(progress):
        if progress.phase == "timing":
            pids = cluster_of(job).pids
            tasks = [psutil.Process(pid) for pid in pids]
            eventually(lambda: all(each.status() == "stopped" for each in tasks))
            states.add(tuple(each.status() for each in tasks))
            for line in subprocess.check_output(["ss", "-ltnpH"], text=True).splitlines():
                if any(f"pid={pid}," in line for pid in pids):
                    listeners.add(line.split()[3])
            if progress.comparison.pairs > 1:
                job.stop()

    job.watch(look)
    result = job.compare({}, WORKERS, seconds=300)
    assert result.pairs > 1 and "global batch is 8: 4 on each of 2" in str(result)
    assert states == {("stopped", "stopped")}
    assert len(listeners) == 2 and all("%lo:" in address for address in listeners)


@pytest.mark.parametrize(
    ("strategy", "place", "name"),
    [("multi_worker", 1, "worker 1"), ("parameter_server", 1, "ps 0")],
)
def test_a_killed_task_is_named_and_the_rest_go_too(job, strategy, place, name):
    pids = []

    def kill(progress):
        if progress.phase == "timing" and not pids:
            pids.extend(max((worker.pids for worker in job._session.pool.in_use), key=len))
            os.kill(pids[place], 9)

    job.watch(kill)
    result = job.toggle(distribute=strategy)
    assert result.verdict == "failed" and name in result.error and "SIGKILL" in result.error
    assert not any(map(psutil.pid_exists, pids)) and job.config["distribute"] is False


def test_a_taken_port_and_an_unreachable_dispatcher_are_named(job, monkeypatch):
    configs = local_configs(["worker"] * 2)
    port = int(json.loads(configs[1])["cluster"]["worker"][1].rpartition(":")[2])
    monkeypatch.setattr("workbench.workers.cluster.local_configs", lambda jobs: configs)
    with socket.create_server(("127.0.0.1", port)):
        error = job.toggle(**WORKERS, half_gradients=True).error
    assert f"worker 1 cannot listen on port {port}" in error
    error = job.toggle(data_service=f"127.0.0.1:{port}").error
    assert f"Cannot reach the tf.data dispatcher at 127.0.0.1:{port}" in error
    assert not any(
        isinstance(each, ClusterWorker) and not each.ended for each in job._session.pool.in_use
    )


def test_a_scaling_study(job, tmp_path):
    study = job.scaling(2, seconds=0.3, gigabits=1)
    assert [(p.mode, p.batch_size) for p in study.points[2:]] == [("weak", 16), ("strong", 8)]
    for point in study.points[2:]:
        ratio = point.examples_per_second / study.points[0].examples_per_second
        assert point.efficiency == pytest.approx(ratio / 2)
        assert 0 < point.communication < 1 and point.slowest in (0, 1)
    assert study.gradient_bytes == 4 * 12 and study.shared == (job._session.hardware.cores < 2)
    assert [each.devices for each in study.projection] == [8, 16, 32, 64, 128, 256]
    assert "Estimate, not measured" in str(study) and len(study.plot().axes) == 4
    assert wb.load().results[-1] == study
    shared = job.scaling(2, distribute="mirrored", seconds=0.1)
    assert "overhead, not speed-up" in shared.plot().get_suptitle()


def exported(photos, folder, **knobs):
    with wb.Workbench(photos, tiny_model, image_size=8, batch_size=8, **knobs) as bench:
        return bench.export(folder / "train.py")


def test_the_exported_script_runs_on_two_hosts_and_names_a_lost_one(photos, job, tmp_path):
    script = exported(photos, tmp_path, **WORKERS, tfrecords=True)
    with two_hosts() as hosts:
        if hosts is None:
            pytest.skip("no iproute2, or no rights to make network namespaces")
        tasks = hosts.start(script, "--benchmark", "0.5")
        (tmp_path / "two.log").write_text(tasks[0].communicate(timeout=120)[0])
        assert [task.wait(20) for task in tasks] == [0, 0]
        (point,) = job.add_benchmarks(tmp_path / "two.log").points
        assert point.replicas == 2 and point.examples_per_second > 0 and point.communication > 0

        first, second = hosts.start(script, "--epochs", "10000")
        assert any("Epoch 2/" in line for line in first.stdout)
        time.sleep(1.5)  # a peer that has not yet been seen once is given 20 s more
        second.kill()
        (tmp_path / "lost.log").write_text(first.communicate(timeout=60)[0])
    assert "Lost worker 1 at 10.77.0.2:2222" in str(job.add_benchmarks(tmp_path / "lost.log"))


@pytest.mark.long
def test_without_tf_config_it_starts_and_ends_its_own_tasks(photos, tmp_path):
    script = exported(photos, tmp_path, distribute="parameter_server", replicas=1)
    command = [sys.executable, script, "--epochs", "1"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as chief:
        chief.stdout.read(1)
        tasks = psutil.Process(chief.pid).children()
        assert "Validation accuracy" in chief.communicate(timeout=120)[0]
    alive = psutil.wait_procs(tasks, timeout=15)[1]
    assert len(tasks) == 2 and all(task.status() == psutil.STATUS_ZOMBIE for task in alive)
    assert keras.saving.load_model(tmp_path / "trained.keras").output_shape == (None, 3)


def test_a_peer_that_never_comes_is_named():
    code = """
import socket
from workbench.generate.snippets.rendezvous import call_the_roll
call_the_roll(socket.create_server(("127.0.0.1", 0)), {"worker 1": "127.0.0.1:9"}, 0.3)
"""
    lonely = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert lonely.returncode == 1
    assert "Cannot reach worker 1 at 127.0.0.1:9" in json.loads(lonely.stdout)["error"]
