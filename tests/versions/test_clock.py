import threading
import time

from workbench.runtime import clock


def test_a_sleep_does_not_run_on_during_a_pause(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "sleep", time.sleep)
    monkeypatch.setattr(clock, "_paused", clock._paused)
    with open(tmp_path / clock.PAUSES, "wb", buffering=0) as pauses:
        pauses.write(clock.SECONDS.pack(0.0))
        clock.leave_out_pauses(tmp_path)
        pauses.seek(0)
        timer = threading.Timer(0.01, pauses.write, [clock.SECONDS.pack(0.3)])
        began = time.monotonic()
        timer.start()
        time.sleep(0.5)
        timer.join()
    assert time.monotonic() - began >= 0.8
