"""Which cells `%%workbench` hands to the workbench, in a real IPython shell."""

import os
import sys
from unittest import mock

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from workbench import WorkbenchError


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell(config=Config({"HistoryManager": {"hist_file": ":memory:"}}))
    yield shell
    shell.cleanup()


def run(shell, *cells, cell_id=None):
    for cell in cells:
        shell.run_cell(cell, store_history=True, cell_id=cell_id)


def replayed(shell, body, cell_id=None):
    """The cells for a `%%workbench` cell, taken just before a workbench would be made."""
    magics, found = shell.magics_manager.registry["WorkbenchMagics"], []

    def take(line, cell):
        try:
            found.append(magics.cells_for(line, cell))
        except WorkbenchError as error:
            found.append(error)

    shell.register_magic_function(take, "cell", "workbench")
    run(shell, f"%%workbench\n{body}", cell_id=cell_id)
    return found[0]


def code(cells):
    return [line for line in cells.text.splitlines() if not line.startswith("#")]


def test_failed_cells_are_left_out_whenever_the_extension_was_loaded(shell, capsys):
    run(shell, "a = [1]", "a = [2]; 1 / 0", "%load_ext workbench", "a.append(3)", "a.pop(9)")
    cells = replayed(shell, "print(a)")
    assert code(cells) == ["a = [1]", "a.append(3)", "print(a)"]
    assert [cells.place(line) for line in (2, 7)] == ["In [1], line 1", "In [6], line 2"]
    assert "In [2] did not finish, so it is not replayed" in capsys.readouterr().err


def test_a_variable_from_a_failed_cell_is_named(shell):
    run(shell, "%load_ext workbench", "model = []\nraise ValueError")
    assert "model comes from In [2], which failed" in str(replayed(shell, "model.fit()"))


def test_other_workbench_cells_count_once_in_their_latest_form(shell):
    run(shell, "%load_ext workbench", "a = []")
    replayed(shell, "a.append(1)", cell_id="first")
    assert code(replayed(shell, "a.append(2)", cell_id="first")) == ["a = []", "a.append(2)"]
    assert code(replayed(shell, "a.pop()", cell_id="second"))[1:] == ["a.append(2)", "a.pop()"]


@pytest.mark.parametrize("loaded_first", [True, False])
def test_a_cell_that_trained_before_it_got_the_magic_trains_once(shell, loaded_first):
    run(shell, *["%load_ext workbench"] * loaded_first, "model = []")
    run(shell, "history = model.append(1)", cell_id="fit")
    run(shell, "copy = [history].copy()", "%load_ext workbench")
    cells = replayed(shell, "history = model.append(1)", cell_id="fit")
    assert code(cells) == ["model = []", "history = model.append(1)"]


def test_cells_that_use_the_workbench_are_not_replayed(shell):
    run(shell, "%load_ext workbench", "a = []", "import workbench as wb\ne = wb.WorkbenchError()")
    run(shell, "e.with_traceback(None)")
    assert code(replayed(shell, "a.pop()")) == ["a = []", "a.pop()"]


def test_a_change_of_folder_is_replayed_from_the_start(shell, tmp_path):
    (tmp_path / "data").mkdir()
    run(shell, "%load_ext workbench", "%cd data")
    cells = replayed(shell, "fit()")
    assert cells.path.parent == tmp_path and "%cd data" in cells.text


def test_a_wrong_option_is_refused(shell, capsys):
    run(shell, "%load_ext workbench", "%%workbench --fast\nfit()")
    assert "Expected %%workbench or %%workbench -o NAME" in capsys.readouterr().err


def test_loading_the_extension_turns_on_the_gpus_memory_growth(shell):
    with mock.patch.dict(os.environ):
        os.environ.pop("TF_FORCE_GPU_ALLOW_GROWTH", None)
        run(shell, "%load_ext workbench")
        assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
