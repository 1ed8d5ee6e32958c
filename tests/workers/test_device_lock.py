import subprocess
import sys
import time

import pytest

from workbench.diagnostics.hardware import find_hardware
from workbench.runtime import requests
from workbench.workers.device_lock import lock_devices

HOLD = """
import sys
from workbench.workers.device_lock import lock_devices
with lock_devices(sys.argv[1:], lambda: None):
    print(flush=True)
    input()
"""


class Waited(Exception):
    pass


def refuse_to_wait():
    raise Waited


def holding(*devices):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    holder = subprocess.Popen([sys.executable, "-c", HOLD, *devices], **pipes)
    holder.stdout.readline()
    return holder


def test_only_shared_devices_wait_and_a_dead_holder_frees_them():
    with holding("gpu-a", "gpu-b") as holder:
        with lock_devices(["gpu-c"], refuse_to_wait) as locked:
            assert locked
        with pytest.raises(Waited), lock_devices(["gpu-b", "gpu-c"], refuse_to_wait):
            pass
        holder.kill()
    with lock_devices(["gpu-b"], refuse_to_wait) as locked:
        assert locked


def test_the_waiting_workbench_says_so_and_then_measures(bench):
    messages = []
    with holding(*find_hardware().devices) as holder:

        def listen(progress):
            if progress.phase == "waiting" and not progress.background:
                messages.append(progress.message)
                holder.kill()

        bench.watch(listen)
        result = bench.compare({}, {}, seconds=0.5)
    assert "another workbench" in messages[0]
    assert result.pairs > 0


def test_a_wait_in_the_middle_of_a_start_is_no_part_of_its_warm_up(bench):
    with bench._session.working() as context:
        bench._session.refresh(context)
        script = bench._session.job.plan({"tf_function": True}, context).script
        context.pool.release_all()
        (worker,) = context.take([script])
        worker.result(context.on_wait)
        began, waited = time.monotonic(), 0.0
        worker.send(requests.Start(script))
        while not worker._channel.poll(0.2):  # as when another workbench has the devices
            worker.suspend()
            time.sleep(0.2)
            worker.resume()
            waited += 0.2
        warmup = worker.result(context.on_wait).warmup
        worked = time.monotonic() - began - waited
        worker.end()
    assert waited > 0.5 and 0 < warmup.build_seconds + warmup.compile_seconds <= worked
