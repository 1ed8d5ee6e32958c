"""Workers under another interpreter. `make stacks-check` does this with other versions, too."""

import pickle
import pickletools
import subprocess
import sys
import sysconfig
import venv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.common.interpreter import OWN, find_interpreter
from workbench.generate.job import JobSource
from workbench.knobs.inference import check_runtime, offered_runtimes
from workbench.runtime.pickling import dumps
from workbench.workers.launcher import shared_launcher

OUR_PACKAGES = Path(sysconfig.get_path("purelib"))
ONLY_OURS = ("cloudpickle", "psutil", "ipywidgets", "nvtx", "ai_edge", "_editable", "_tuning")
SCRIPT = """\
import importlib.util, keras, numpy as np, their_package
assert not importlib.util.find_spec("ipywidgets")
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(np.ones((256, 2)), np.ones(256), epochs=2)
"""


def environment(folder, **packages):
    """Returns its site-packages, with the metadata of these packages."""
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/*/site-packages")
    for name, version in packages.items():
        (info := site / f"{name}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (info / "RECORD").write_text(f"{name.partition('_')[0]}/__init__.py,,\n")
    return site


@pytest.fixture(scope="module")
def theirs(tmp_path_factory, cold_start):
    """Has TensorFlow and a package of its own, and neither the workbench nor all that it needs."""
    site = environment(folder := tmp_path_factory.mktemp("their env"))
    for entry in OUR_PACKAGES.iterdir():
        if not entry.name.startswith(ONLY_OURS) and entry.suffix != ".pth":
            (site / entry.name).symlink_to(entry)
    (site / "their_package.py").touch()
    yield folder
    shared_launcher(find_interpreter(folder)).close()


def test_a_script_runs_with_their_packages_and_none_of_ours(theirs, tmp_path, monkeypatch):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    with wb.Workbench(script=script) as bench:
        assert "no their_package" in (error := bench.run().error) and "--python" in error
    monkeypatch.setenv("PYTHONPATH", str(OUR_PACKAGES))
    with wb.Workbench(script=script, python=theirs) as bench:
        run = bench.run()
    assert run.error is None and run.versions == OWN.versions()


def test_a_function_runs_there_without_cloudpickle_installed(theirs, photos):
    def model(input_shape, num_classes):
        import keras
        import their_package  # noqa: F401

        head = [keras.layers.Flatten(), keras.layers.Dense(num_classes)]
        return keras.Sequential([keras.Input(input_shape), *head])

    with wb.Workbench(photos, model, image_size=8, python=theirs / "bin" / "python") as bench:
        assert bench.run().error is None
        with pytest.raises(wb.WorkbenchError, match=r"their env.* -m pip install ai-edge-litert"):
            bench.inference([{"quantize": "int8"}])


def test_what_is_installed_is_asked_of_that_python(tmp_path):
    site = environment(tmp_path, tensorflow_cpu="2.18.1", keras="3.6.0")
    (site / "nvidia" / "dali").mkdir(parents=True)
    python = find_interpreter(tmp_path)
    assert python.versions() == {"python": OWN.version, "tensorflow": "2.18.1", "keras": "3.6.0"}
    assert python.has_module("nvidia.dali") and not python.has_module("numpy")
    assert "litert" in set(offered_runtimes()) - set(offered_runtimes(python))
    check_runtime("keras", python)


def test_our_own_python_is_recognised():
    assert find_interpreter(sys.executable) is find_interpreter(sys.prefix) is OWN


@pytest.mark.parametrize(
    ("packages", "message"),
    [
        ({}, "has no TensorFlow"),
        ({"tensorflow": "2.9.3"}, "tensorflow 2.9.3, and the workbench needs 2.10"),
        ({"tensorflow": "2.15.1"}, "tensorflow 2.15.1, and a job made from model=.*script=FILE"),
        ({"tensorflow": "2.17.0", "keras": "3.4.1"}, "keras 3.4.1, and a job .* needs 3.5"),
    ],
)
def test_an_environment_that_will_not_do(tmp_path, packages, message):
    environment(tmp_path, **packages)
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Workbench(python=tmp_path)


def test_what_is_no_python(tmp_path):
    (old := tmp_path / "old").write_text(
        '#!/bin/sh\necho \'interpreter: ["old", "3.9.18", "/", []]\''
    )
    old.chmod(0o755)
    for python, message in [
        (tmp_path / "gone", "no program at"),
        (tmp_path, "no program at"),
        ("true", "not a working Python"),
        (3.11, "takes the path"),
        (old, "Python 3.9.18, and the workbench needs 3.10"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.Workbench(python=python)


def test_bytecode_is_not_sent_to_another_version(tmp_path):
    python = replace(OWN, version="3.99.0")
    with pytest.raises(wb.WorkbenchError, match=r"model= .* Python 3\.99\.0 cannot load"):
        JobSource(tmp_path, model=lambda: None, python=python).capture()
    JobSource(tmp_path, model="small_resnet", python=python).capture()


def test_messages_name_no_private_module_of_python_or_numpy():
    sent = dumps([Path("a b"), np.float32(0.5), np.arange(6).reshape(2, 3)])
    words = [word for _, word, _ in pickletools.genops(sent) if isinstance(word, str)]
    assert not [word for word in words if word.startswith(("numpy", "pathlib"))]
    path, number, array = pickle.loads(sent)
    assert (path, number, array.tolist()) == (Path("a b"), 0.5, [[0, 1, 2], [3, 4, 5]])


@pytest.mark.parametrize(
    ("pythons", "message"),
    [(["false", "no-such-python"], "needs Python 3.11"), (["false", "./failing"], "disk is full")],
)
def test_make_keeps_no_half_made_venv(tmp_path, pythons, message):
    failing = '#!/bin/sh\n[ "$1" = -c ] && exit\nmkdir .venv; echo disk is full >&2; exit 1'
    (tmp_path / "failing").write_text(failing)
    (tmp_path / "failing").chmod(0o755)
    script = Path(__file__).parents[2] / "make_venv.sh"
    command = ["sh", script, "dev", *pythons]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and message in done.stderr
    assert not (tmp_path / ".venv").exists()
