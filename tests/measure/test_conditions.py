import subprocess
import sys
import time

from workbench.common import machine
from workbench.measure.conditions import Conditions, drift_warnings
from workbench.runtime.protocol import Block


def test_a_busy_neighbour_is_noticed(monkeypatch):
    cpu = machine.allowed_cpus()[0]
    monkeypatch.setattr(machine, "allowed_cpus", lambda: [cpu])
    burn = f"import os; os.sched_setaffinity(0, [{cpu}])\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", burn]) as neighbour:
        conditions = Conditions([])
        time.sleep(0.7)
        warnings = conditions.warnings()
        neighbour.kill()
    assert "Other load" in warnings[0]


def test_the_containers_limits_and_throttling_are_read(tmp_path, monkeypatch):
    files = {"cpu.max": "50000 100000", "cpu.stat": "throttled_usec 0", "own": "0::/"}
    files |= {"memory.max": "2000000000", "memory.current": "900000000"}
    for name, text in (files | {"memory.stat": "inactive_file 400000000"}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert (machine.usable_cores(), machine.available_memory()) == (1, 1_500_000_000)
    conditions = Conditions([])
    time.sleep(0.55)
    assert not any("throttled" in warning for warning in conditions.warnings())
    (tmp_path / "cpu.stat").write_text("throttled_usec 5000000")
    assert "throttled" in conditions.warnings()[-1]


def test_drift_is_named_with_its_size():
    blocks = [Block(32, 1, seconds, 0, 0, None) for seconds in [0.12] * 10 + [0.1] * 10]
    assert "20% higher" in drift_warnings(blocks)[0]
    assert not drift_warnings(blocks[10:] * 2)
