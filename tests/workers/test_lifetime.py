"""A plain script with no __main__ guard, as the kernel that workers live and die with."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import workbench as wb
from tests.faults.leftovers import eventually
from tests.loading import TINY_MODEL, tiny_model
from workbench.workers import launcher

SCRIPT = """
import sys
import workbench as wb
bench = wb.Workbench(sys.argv[1], sys.argv[2], image_size=8)
print(bench.compare({}, {"prefetch": True}, seconds=0.5).pairs > 0, "tensorflow" in sys.modules)
bench._session.background.wait()
sys.stdout.flush()
input()
"""


@pytest.mark.usefixtures("cold_start")
def test_a_plain_script_is_quiet_and_its_suspended_workers_die_with_it(photos, tmp_path):
    (tmp_path / "plain.py").write_text(SCRIPT)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, tmp_path / "plain.py", photos, TINY_MODEL]
    with subprocess.Popen(command, **pipes) as kernel:
        assert kernel.stdout.readline() == b"True False\n"
        family = psutil.Process(kernel.pid).children(recursive=True)
        scratch = Path(family[0].cmdline()[-2])
        assert eventually(lambda: [x.status() for x in family[0].children()] == ["stopped"] * 2)
        kernel.kill()
        assert kernel.stderr.read() == b""
    _, alive = psutil.wait_procs(family, timeout=10)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not scratch.exists()


def test_idle_workers_are_released(photos, monkeypatch):
    monkeypatch.setattr("workbench.session.IDLE_SECONDS", 0.5)
    with wb.Workbench(photos, tiny_model, image_size=8) as bench:
        bench._session.background.wait()
        pids = [worker.pid for worker in bench._session.pool.workers if not worker.ended]
        deadline = time.monotonic() + 20
        while any(map(psutil.pid_exists, pids)) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert len(pids) == 2 and not any(map(psutil.pid_exists, pids))


def test_workers_can_be_spawned_where_forking_is_unsafe(photos, monkeypatch):
    spawning = launcher.Launcher("spawn")
    monkeypatch.setitem(launcher._shared, spawning.python, spawning)
    with wb.Workbench(photos, tiny_model, image_size=8) as bench:
        assert len(bench.find_lr(steps=20).losses) > 5
    spawning.close()


@pytest.mark.parametrize("folder", ["my-packages/checkout", "plain"])
def test_the_fork_server_finds_the_package_wherever_it_is(tmp_path, folder):
    """Nor may what lies beside the package hide a library from it."""
    root = tmp_path / folder
    shutil.copytree(Path(wb.__file__).parent, root / "workbench")
    (root / "ctypes.py").write_text("raise SystemExit('hidden')")
    with open(root / "workbench" / "workers" / "server.py", "r+") as server:
        text = server.read()
        server.seek(0)
        server.write(f"print('this copy')\n{text}")
    code = (
        f"import ctypes, sys; sys.path.insert(0, {str(root)!r})\n"
        "from workbench.workers.launcher import Launcher\n"
        "(launcher := Launcher('spawn')).wait_until_ready(lambda: None)\n"
        "print((launcher.folder / 'server.log').read_text().strip())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed == "this copy\n"
