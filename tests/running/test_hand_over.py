"""A hand-over does what was asked, and a job that can run gets its patch."""

import os
import re
import signal

from tests.faults.test_disks import mounted

PATCH = "import workbench as wb; print(wb.Workbench(script={!r}, prefetch=True, **{}).patch())"


def while_tuning(machine, script, seconds, act):
    words = ("--set", "prefetch=True", "--seconds", seconds, "--apply", "--patch", "p.patch")
    with machine.start("-m", "workbench", "tune", script, *words) as process:
        next(line for line in process.stdout if "Tuning: diagnosing" in line)
        act(process)
        return process.stdout.read(), process.wait()


def test_ctrl_c_shows_the_best_so_far_and_changes_nothing(machine):
    written = (script := machine.case("ctrl_c_applies.py")).read_bytes()
    output, status = while_tuning(machine, script, 60, lambda p: p.send_signal(signal.SIGINT))
    assert status == 130 and "best so far" in output
    assert script.read_bytes() == written and os.listdir(machine.project) == [script.name]


def test_a_script_that_is_edited_meanwhile_is_refused(machine):
    script = machine.case("edited_during_tune.py")
    edited = script.read_text().replace("sleep(0.002)", "sleep(0)")
    output, status = while_tuning(machine, script, 15, lambda _: script.write_text(edited))
    assert status == 1 and "has changed since it was measured" in output
    assert script.read_text() == edited and os.listdir(machine.project) == [script.name]


def test_a_script_that_binds_a_port_is_measured_and_patched(machine):
    machine.case("binds_a_port.py", ("56215", str(20000 + os.getpid() % 10000)))
    code = """
import workbench as wb
bench = wb.Workbench(script="binds_a_port.py", prefetch=True)
result = bench.compare({}, {"cache": True}, seconds=0.1)
assert result.pairs and not result.error, result
print(bench.patch())
"""
    assert ".prefetch(" in machine.python("-c", code)


def test_a_job_that_fits_once_gets_its_patch(machine):
    code = PATCH.format(str(machine.case("one_copy_fits.py")), {"memory_limit": 1_800_000_000})
    assert ".prefetch(" in machine.python("-c", code)


def test_children_count_towards_the_memory_limit(machine):
    code = PATCH.format(str(machine.case("child_memory.py")), {"memory_limit": 700_000_000})
    assert "went past the 700 MB" in machine.python("-c", code, status=1)


def test_a_full_gpu_is_no_pass(machine):
    """Each trial has its own copy of a file, so an abstract socket stands for the card.

    The edit is one whose harm only the judge can see: a loss's weight would be traced.
    """
    loss = "lambda y, p: weights[-1] * keras.losses.mean_squared_error(y, p), run_eagerly=True"
    callback = "keras.callbacks.LambdaCallback(lambda *_: weights.append(weights[-1] / 2))"
    script = machine.case(
        "check_on_full_gpu.py",
        ('open(os.path.join(os.environ["WORKBENCH_CACHE"], "card"), "w")', "socket.socket(1)"),
        ("fcntl.flock(card, fcntl.LOCK_EX | fcntl.LOCK_NB)", f"card.bind('\\0card{os.getpid()}')"),
        ("except BlockingIOError", "except OSError"),
        ("import fcntl", "import socket"),
        ('model.compile("sgd", "mse")', f'weights = [1.0]\nmodel.compile("sgd", {loss})'),
        ("verbose=0", f"verbose=0, callbacks=[{callback}]"),
    )
    code = f"""
import workbench as wb
bench = wb.Workbench(script={str(script)!r}, tf_function=True)
assert not bench.run().error
bench.patch()
"""
    output = machine.python("-c", code, status=1)
    assert "WorkbenchError: With these edits, in the loop at" in output and "memory" not in output


def test_a_small_cache_holds_one_run_and_a_full_one_is_named(machine):
    script = machine.case("saves_on_small_cache.py")
    with mounted(machine.cache, "size=20m,mode=700"):
        machine.export(script)
        (machine.project / "p.patch").unlink()
        script.write_text(script.read_text().replace("15 << 20", "25 << 20"))
        output = machine.export(script, status=2)
    assert "WORKBENCH_CACHE" in output and str(machine.cache) in output and "knob" not in output


def test_os_exit_ends_a_script(machine):
    assert "not checked" not in machine.export(machine.case("os_exit.py"))


def test_a_script_that_waits_after_training_gets_its_patch(machine):
    script = machine.case("waits_after_training.py")
    last = len(script.read_text().splitlines())
    assert f"still running at {script.name}:{last}," in machine.export(script)


def test_a_time_out_names_the_line_and_the_flag(machine):
    output = machine.export(machine.case("slow_setup.py"), "--time-limit", 6, status=2)
    assert "It was running slow_setup.py:5." in output and "--time-limit" in output


def test_a_long_set_up_is_named_with_the_seconds_needed(machine):
    script = machine.case("setup_90s.py", ("sleep(90)", "sleep(4)"), ("epochs=300", "epochs=50"))
    output = machine.workbench("tune", script, "--seconds", 8)
    assert "set-up uses up the tuning time" in output and "Set-up at setup_90s.py:4 takes" in output
    assert int(re.search(r"--seconds (\d+)", output)[1]) > 2 * 4


def test_fit_in_a_thread_gets_its_patch(machine):
    assert ".prefetch(" in machine.export(machine.case("fit_in_thread.py"))


def test_untouched_lines_keep_their_bytes(machine):
    lines = (script := machine.case("cp932.py")).read_bytes().splitlines()
    machine.workbench("export", script, "--set", "prefetch=True", "--apply")
    assert (
        b"prefetch(tf" in script.read_bytes() and script.read_bytes().splitlines()[-1] == lines[-1]
    )
    assert sorted(os.listdir(machine.project)) == ["cp932.py", "cp932.py.~1~"]


def test_a_notebook_may_await_at_its_top_level(machine):
    notebook = machine.case("top_level_await.ipynb")
    machine.workbench("export", notebook, "--set", "prefetch=True", "--apply")
    assert "prefetch(tf" in notebook.read_text() and "await asyncio" in notebook.read_text()
