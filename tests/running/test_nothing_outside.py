"""A trial loses nothing, publishes nothing, leaks nothing and leaves nothing."""

import os
import re

import psutil
import pytest

from tests.guard.harness import snapshot
from tests.guard.servers import Listener, Server


def test_download_caches_are_guarded(machine):
    pets, models = machine.home / ".cache/kagglehub/pets", machine.home / ".keras/models"
    pets.mkdir(parents=True), models.mkdir(parents=True)
    for file in (*(pets / f"{number}.txt" for number in range(10)), models / "mine.keras"):
        file.write_text("mine")
    before = snapshot(pets, models)
    machine.export(machine.case("guard_caches.py"), knob="steps_per_execution=2")
    assert snapshot(pets, models) == before


def test_a_script_that_cannot_use_its_kept_download_gets_a_fresh_one(machine):
    """Its folder in the cache stands for another, which is gone with each trial."""
    script = machine.case("guard_caches.py")
    with Server() as web:
        download = f"""
import urllib.request
if not (folder := Path.home() / ".cache/mine").exists():
    folder.mkdir(parents=True)
    urllib.request.urlretrieve({web.url!r}, folder / "a")
    Path("data").mkdir()
assert Path("data").exists()
if not Path("""
        script.write_text(script.read_text().replace("\nif not Path(", download))
        script.write_text(script.read_text().replace(".keras/models/", ""))
        assert "examples/s" in machine.workbench("run", script)


def test_a_project_under_the_cache_is_guarded(machine):
    machine.cache = machine.root
    (logs := machine.project / "logs").mkdir()
    for file in (logs / "a", best := machine.project / "best.keras"):
        file.write_text("mine")
    before = snapshot(logs, best)
    machine.export(machine.case("cache_holds_project.py"))
    assert snapshot(logs, best) == before


def test_the_users_traces_are_not_pruned_and_the_guard_is_named(machine):
    for name in "ab":
        (folder := machine.cache / "traces" / name).mkdir(parents=True)
        with open(folder / "run.pb", "wb") as file:
            file.truncate(300 << 20)
        os.utime(folder, (1, 1))
    machine.workbench("run", machine.case("cache_holds_traces.py"))
    assert len([*machine.cache.glob("traces/*/run.pb")]) == 2
    assert [*machine.cache.glob("tuning-workbench-*/traces/*/**/*.xplane.pb")]
    (study,) = machine.cache.glob("tuning-workbench-*/studies/*.json")
    assert f"protected ({machine.mechanism} + seccomp" in study.read_text()


def test_nothing_is_uploaded_and_the_tuning_goes_on(machine):
    script = machine.case("guard_upload.py")
    with Server() as web:
        words = ("--set", "steps_per_execution=8", "--seconds", 10, "--patch", "p.patch")
        output = machine.workbench("tune", script, *words, "--", web.port)
    assert not web.requests and (machine.project / "p.patch").read_text()
    for line in (20, 23):
        assert f"guard_upload.py:14, called from guard_upload.py:{line}, sends PUT" in output


def test_held_back_lines_are_those_of_the_users_file_after_an_edit_moves_them(machine):
    words = ("--set", "inter_op_threads=1", "--patch", "p.patch")
    with Server() as web:
        output = machine.workbench(
            "export", machine.case("guard_upload.py"), *words, "--", web.port
        )
    assert "+import tensorflow" in (machine.project / "p.patch").read_text()
    named = re.findall(
        r"Held back: guard_upload.py:(\d+), called from guard_upload.py:(\d+)", output
    )
    assert sorted(named) == [("14", "20"), ("14", "23")]


def test_a_callback_that_needs_the_answer_does_not_end_the_run(machine):
    reads = (
        ("opener.open(urllib", "return opener.open(urllib"),
        ('b"epoch")', 'b"").headers["id"][0]'),
    )
    with Server() as web:
        output = machine.workbench("run", machine.case("guard_upload.py", *reads), "--", web.port)
    assert not web.requests and "sends PUT" in output and "examples/s" in output


def test_a_local_socket_works_once_allowed(machine):
    script = machine.case("overlay_unix_socket.py")
    script.write_text(
        script.read_text().replace(
            "socket.socket(socket.AF_UNIX).connect(sys.argv[1])",
            "(s := socket.socket(socket.AF_UNIX)).connect(sys.argv[1]); s.send(b'SELECT')",
        )
    )
    with Listener(path := machine.root / "db.sock") as database:
        output = machine.workbench("run", script, "--allow-outside", path, "--", path, status=1)
        assert "RESULT connected" in output and database.received().startswith(b"SELECT")


def test_secrets_are_masked_and_the_patch_is_exact(machine):
    script = machine.case("secrets_in_report.py")
    secrets = ("--token", "ARGSECRET444", "--db=postgres://u:PWSECRET555@db/x")
    words = ("--set", "prefetch=True", "--seconds", 12, "--report", "r.html", "--patch", "p.patch")
    machine.workbench("tune", script, *words, "--debug-log", "debug.log", "--", *secrets)
    studies = [*machine.cache.rglob("studies/*.json")]
    for file in (machine.project / "r.html", machine.project / "debug.log", *studies):
        assert not re.findall(r"SECRET\d+", file.read_text())
    assert studies and "hf_NEARSECRET222" in (machine.project / "p.patch").read_text()


@pytest.mark.first("overlay, not root")
def test_no_child_is_left(machine):
    machine.export(machine.case("detached_child.py"))
    sleeping = [
        p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "171"]
    ]
    assert not sleeping


@pytest.mark.first("redirect")
def test_no_shared_memory_is_left(machine):
    machine.export(machine.case("shared_memory.py"))
    assert not [name for name in os.listdir("/dev/shm") if name.startswith("stress_shm_")]


@pytest.mark.first("redirect, not root")
def test_a_spawned_pool_writes_in_the_view_and_leaves_nothing(machine):
    prefix = f"/case{os.getpid()}"
    naming = f"def main():\n    mp.current_process()._config['semprefix'] = {prefix!r}"
    machine.export(machine.case("spawn_pool.py", ("def main():", naming)))
    assert not [name for name in os.listdir("/dev/shm") if name.startswith(f"sem.{prefix[1:]}")]
    assert sorted(os.listdir(machine.project)) == ["p.patch", "spawn_pool.py"]


@pytest.mark.first("redirect")
def test_a_large_folder_gets_its_patch(machine):
    for number in range(5000):
        (machine.project / str(number)).touch()
    machine.export(machine.case("many_files_redirect.py"))
    assert not (machine.project / "log.txt").exists()


def test_the_doctor_names_the_guard(machine):
    code = "from workbench.diagnostics import doctor as d; print(d._guard(d.OWN))"
    said = machine.python("-c", code).replace('"', "'")
    assert f"status='ok', detail='{machine.mechanism} + seccomp" in said
