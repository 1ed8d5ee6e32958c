"""Two Unix users on one machine, with one cache setting between them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.loading import TINY_MODEL
from tests.other_users import python_for_all

USERS = (61001, 61002)
SESSION = """
import json, os, sys, time
from pathlib import Path
import workbench as wb

def reachable(path):
    return [mode for mode in (os.R_OK, os.W_OK) if os.access(path, mode)]

bench, times, waited = wb.Workbench(*sys.argv[1:], image_size=8, batch_size=8), [], []
bench.watch(lambda step: step.phase == "timing" and times.append(time.monotonic()))
bench.watch(lambda step: step.phase == "waiting" and not step.background and waited.append(1))
bench._session.background.wait()
print(flush=True)
input()
result = bench.compare({}, {"tfrecords": True}, seconds=1)
bench._session.background.wait()
channels = [Path(f"/proc/{worker.pid}/fd") for worker in bench._session.pool.workers]
cache = bench._session.folder.parents[2]
files = [str(file) for at in (cache, *channels) for file in at.rglob("*")]
print(json.dumps([result.pairs, times[0], times[-1], bool(waited), files]), flush=True)
theirs = json.loads(input())
print(json.dumps([sum(map(bool, map(reachable, each))) for each in (files, theirs)]), flush=True)
input()
"""


@pytest.fixture
def commons():
    if os.getuid():
        pytest.skip("only root can act as two users")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o1777)
        yield Path(name)


def test_they_take_turns_and_cannot_reach_each_others_files(commons, photos, cold_start):
    python, variables = python_for_all(commons)
    variables |= {
        "WORKBENCH_CACHE": str(commons),
        "WORKBENCH_LOCKS": str(commons / "locks"),
        "HOME": str(commons / "nowhere"),
    }
    command = [python, "-c", SESSION, shutil.copytree(photos, commons / "photos"), TINY_MODEL]
    (commons / "photos").chmod(0o755)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    sessions = [
        subprocess.Popen(
            command, cwd="/", env=variables, user=n, group=n, extra_groups=[], **options
        )
        for n in USERS
    ]
    try:
        assert [each.stdout.readline() for each in sessions] == ["\n", "\n"]
        for each in sessions:
            print(file=each.stdin)
        first, second = (json.loads(each.stdout.readline()) for each in sessions)
        assert first[0] and second[0] and (first[3] or second[3])
        assert first[2] < second[1] or second[2] < first[1]
        for each, other in zip(sessions, (second, first), strict=True):
            assert any("/studies/" in file for file in other[4])
            print(json.dumps(other[4]), file=each.stdin)
            own, theirs = json.loads(each.stdout.readline())
            assert own > 10 and theirs == 0
    finally:
        for each in sessions:
            each.kill()
            each.communicate()


def test_a_cache_that_another_user_has_closed_is_passed_by(commons):
    os.chown(closed := tempfile.mkdtemp(dir=commons), *USERS[:1] * 2)
    code = (
        f"import os, workbench.common.folders as f; os.setuid({USERS[1]}); print(f.cache_folder())"
    )
    variables = {"WORKBENCH_CACHE": closed, "XDG_CACHE_HOME": str(commons / "own")}
    code = "import platformdirs.unix; " + code  # while the interpreter's files can be read
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables)
    assert printed.decode().strip() == str(commons / "own" / "tuning-workbench")
