"""`project.run` itself checks that the user's folders are the same afterwards."""

import os
import uuid
from pathlib import Path

import pytest

from tests.guard.harness import LANDLOCK, SECCOMP, UNSHARE, without
from workbench.runtime.guard.shadow import LARGE


def test_a_script_that_clears_its_log_folder(project, at):
    project.run(f"""
        {at}
        import glob, shutil
        from pathlib import Path
        assert [files for _, _, files in os.walk(at("logs"))] == [[], ["old.txt"]]
        assert not os.path.islink(at("logs")) and os.path.realpath(".") == {str(project.folder)!r}
        shutil.rmtree(at("logs"))
        assert not os.path.exists(at("logs")) and "logs" not in os.listdir()
        os.makedirs(at("logs/run"))
        Path(at("logs/run/new.txt")).write_text("new")
        assert glob.glob(at("logs/**/*.txt"), recursive=True) == [at("logs/run/new.txt")]
        assert [p.name for p in Path(at("logs")).rglob("*.txt")] == ["new.txt"]
    """)


def test_the_script_sees_its_own_changes(project, at):
    project.run(f"""
        {at}
        import shutil, tempfile
        with open(at("notes.txt"), "a") as file:
            assert file.name == at("notes.txt")
            file.write("!")
        assert open(at("notes.txt")).read() == "mine!"
        os.rename(at("logs"), at("earlier"))
        open(at("earlier/run/old.txt"), "r+").write("b")
        assert open(at("earlier/run/old.txt")).read() == "bld" and not os.path.exists(at("logs"))
        os.chmod(at("../data/a.txt"), 0o600)
        shutil.copytree(at("../data"), at("copy"))
        os.remove(at("../data/a.txt"))
        os.rmdir(at("../data"))
        with tempfile.NamedTemporaryFile("w", delete=False) as draft:
            draft.write("whole")
        os.replace(draft.name, at("notes.txt"))
        with tempfile.NamedTemporaryFile(dir=at("copy")), tempfile.TemporaryDirectory(dir="."):
            assert len(os.listdir(at("copy"))) == 2
        os.chdir(at("copy"))
        assert os.getcwd() == {str(project.folder / "copy")!r}
        assert (open("a.txt").read(), open("../notes.txt").read()) == ("a", "whole")
        try:
            open(at("missing/file"), "w")
        except FileNotFoundError as error:
            assert error.filename == at("missing/file")
    """)


def test_writes_through_the_users_links(project, at):
    (project.folder / "logs/run/data").symlink_to(project.files / "data")
    (project.folder / "latest").symlink_to("logs/run/old.txt")
    project.run(f"""
        {at}
        open(at("logs/run/data/a.txt"), "w").write("b")
        assert open(at("../data/a.txt")).read() == open(at("logs/run/data/a.txt")).read() == "b"
        open(at("latest"), "a").write("er")
        assert open(at("logs/run/old.txt")).read() == "older" and os.path.islink(at("latest"))
        assert os.readlink(at("logs/run/data")) == {str(project.files / "data")!r}
        os.symlink(os.path.abspath("notes.txt"), at("link"))
        open(at("link"), "w").write("x")
        assert open(at("notes.txt")).read() == "x"
    """)


def test_libraries_write_and_read_back(project, at):
    project.write(dict.fromkeys(["x.npy", "t.csv", "i.png", "w.h5", "runs.db", "train.log"], ""))
    project.run(f"""
        {at}
        import logging, shutil, sqlite3
        import h5py, numpy as np, pandas as pd
        from PIL import Image
        np.save(at("x.npy"), [1, 2])
        np.load(at("x.npy"), mmap_mode="r+")[0] = 5
        np.load(at("x.npy")).tofile(at("notes.txt"))
        assert np.fromfile(at("notes.txt"), int).tolist() == [5, 2]
        pd.DataFrame({{"a": [1]}}).to_csv(at("t.csv"))
        assert pd.read_csv(at("t.csv")).a[0] == 1
        Image.new("L", (3, 2)).save(at("i.png"))
        assert Image.open(at("i.png")).size == (3, 2)
        with h5py.File(at("w.h5"), "w") as file:
            file["a"] = 1
        assert h5py.File(at("w.h5"))["a"][()] == 1
        sqlite3.connect(at("runs.db")).execute("create table t (a)")
        sqlite3.connect(f"file:{{at('runs.db')}}?mode=ro", uri=True).execute("select * from t")
        logging.basicConfig(filename=at("train.log"))
        logging.error("logged")
        assert "logged" in open(at("train.log")).read()
        for kind in ("zip", "bztar"):
            shutil.unpack_archive(shutil.make_archive(at("all"), kind, at("logs")), at(kind))
            assert open(at(kind + "/run/old.txt")).read() == "old"
    """)


def test_modules_and_forked_processes(project):
    project.write({"helper.py": "", "stale.py": "value = 1"})
    project.run(f"""
        import multiprocessing, sys
        sys.path.insert(0, "")
        open("stale.py", "w").write("value = 22")
        import helper, stale
        assert helper.__file__ == {str(project.folder / "helper.py")!r} and stale.value == 22
        write = lambda: open("logs/run/old.txt", "w").write("child")
        child = multiprocessing.get_context("fork").Process(target=write)
        child.start(), child.join()
        assert open("logs/run/old.txt").read() == "child"
    """)


@pytest.mark.parametrize(
    "call",
    [
        "io.FileIO('notes.txt', 'w')",
        "os.open('new', os.O_CREAT, dir_fd=os.open('logs', 0))",
        "os.unlink('old.txt', dir_fd=os.open('logs/run', 0))",
    ],
)
def test_a_write_that_is_not_redirected_is_named(redirected, call):
    assert "train.py:2 writes to " in redirected.run(f"import io, os\n{call}", fails=True)


NATIVE = """
    import ctypes, os
    libc, at = ctypes.CDLL(None), lambda name: os.path.abspath(name).encode()
    libc.write(libc.open(b"notes.txt", os.O_WRONLY | os.O_TRUNC), b"x", 1)
    libc.unlink(at("logs/run/old.txt"))
    libc.rename(at("../data"), at("../moved"))
    libc.mkdir(at("logs/new"), 0o777)
"""


def test_native_code_cannot_write_either(project):
    project.run(NATIVE + "    libc.chmod(at('notes.txt'), 0o600), libc.utimes(at('logs'), None)")
    if project.mechanism == "redirect":
        assert "train.py:3 writes to " in project.held_back[0]
        assert "notes.txt from compiled code" in project.held_back[0]


@pytest.mark.parametrize(
    ("missing", "left"), [(LANDLOCK, "redirect + seccomp"), (SECCOMP, "redirect + Landlock")]
)
def test_either_backstop_is_enough(redirected, missing, left):
    redirected.run(NATIVE + "    open('logs/new.txt', 'w').close()", before=without(*missing))
    assert redirected.link.in_force == left


@pytest.mark.parametrize("broken", [LANDLOCK, LANDLOCK[1:2], LANDLOCK[2:]])
def test_no_guard_no_run(redirected, broken):
    output = redirected.run(NATIVE + "    print('ran')", True, before=without(*broken, *SECCOMP))
    assert "ran\n" not in output and "WORKBENCH_GUARD=partial" in output


def test_a_partial_guard_is_used_only_when_asked_for(redirected):
    redirected.mechanism = "partial"
    before = without(*LANDLOCK, *SECCOMP, *UNSHARE)
    redirected.run("open('notes.txt', 'w').write('x')", before=before)
    assert redirected.link.in_force == "partial"
    redirected.mechanism = "none"
    assert "WORKBENCH_GUARD is one of" in redirected.run("", fails=True)


def test_a_spawned_python_shares_the_view(project):
    project.run("""
        import multiprocessing, os, subprocess, sys
        def write(name):
            with open(name, "a") as file:
                file.write("!")
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(write, ["notes.txt", os.path.abspath("notes.txt")])
            os.mkdir("new")
            code = "import shutil; shutil.move('../logs', '.')"
            subprocess.run([sys.executable, "-c", code], env={**os.environ}, cwd="new", check=True)
            assert open("notes.txt").read() == "mine!!" and os.listdir("new") == ["logs"]
    """)
    assert not project.held_back


@pytest.fixture
def in_shared_memory(project):
    file = Path("/dev/shm", f"users-{uuid.uuid4().hex}")
    file.write_text("mine")
    file.chmod(0o666)
    os.chown(file, *[project.root.stat().st_uid] * 2)
    yield file
    file.unlink()


@pytest.mark.parametrize("supervised", [True, False])
def test_shared_memory_is_guarded_and_none_is_left(project, in_shared_memory, supervised):
    name = f"made-{uuid.uuid4().hex}"
    output = project.run(
        f"""
        import ctypes, multiprocessing, os
        from multiprocessing import shared_memory
        mine = {str(in_shared_memory)!r}
        segment = shared_memory.SharedMemory({name!r}, create=True, size=100)
        segment.buf[0] = 7
        other = shared_memory.SharedMemory({name!r})
        assert other.buf[0] == 7
        lock = multiprocessing.get_context("spawn").Lock()
        print("sem." + lock._semlock.name[1:], flush=True)
        if {supervised}:
            ctypes.CDLL(None).truncate(mine.encode(), 2)
        assert "mine".startswith(open(mine).read())
        os.replace(mine, "/dev/shm/{name}.moved")
        os._exit(0)
        """,
        before="" if supervised else without(*SECCOMP),
    )
    assert in_shared_memory.read_text() == "mine"
    assert not {name, f"{name}.moved", output.split()[0]} & set(os.listdir("/dev/shm"))


def test_the_gpus_device_is_made_before_setuid_is_turned_off(project):
    marker = project.root / "loaded"
    project.program("nvidia-modprobe", f'grep NoNewPrivs /proc/self/status > "{marker}"')
    absent = "guard.gpu_devices.UVM_DEVICE = '/dev/none-such'"
    project.run("", before=absent)
    assert marker.read_text().split() == ["NoNewPrivs:", "0"]


def test_a_large_folder_costs_only_what_is_touched(redirected):
    redirected.write({f"{number}.txt": "" for number in range(3 * LARGE)})
    redirected.run("""
        import os, tempfile
        open("log.txt", "w").write("x")
        os.remove("7.txt")
        names = set(os.listdir())
        assert {"log.txt", "8.txt", "logs"} <= names and "7.txt" not in names
        import ctypes
        assert ctypes.CDLL(None).access(b"9.txt", 0) == 0
    """)
    assert 0 < sum("/project/" in path for path in redirected.stored) < 10


def test_a_process_with_threads_gets_no_overlay(redirected):
    before = (
        "import threading, time; from workbench.runtime.guard import overlay;"
        "threading.Thread(target=time.sleep, args=[9]).start();"
        "assert not overlay.enter(request['scratch'], [], [])"
    )
    redirected.run("open('notes.txt', 'w').write('x')", before=before)
