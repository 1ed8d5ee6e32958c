import time

from workbench.runtime import clock


def test_a_sleep_does_not_run_on_during_a_pause(tmp_path, monkeypatch):
    def paused_meanwhile(seconds, sleep=clock._real_sleep):
        clock.record_pauses(tmp_path, 0.3)
        sleep(seconds)

    monkeypatch.setattr(time, "sleep", time.sleep)
    monkeypatch.setattr(clock, "_paused", clock._paused)
    monkeypatch.setattr(clock, "_real_sleep", paused_meanwhile)
    clock.record_pauses(tmp_path, 0.0)
    clock.leave_out_pauses(tmp_path)
    began = time.monotonic()
    time.sleep(0.5)
    assert time.monotonic() - began >= 0.8
