"""What `workbench lab` starts JupyterLab with."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from tornado.web import HTTPError

from workbench.cli import main
from workbench.cli.contents import SHOWN_AS, FolderWithPanel
from workbench.common.folders import cache_folder


@pytest.fixture
def options_of(tmp_path, monkeypatch):
    def become(_, command):
        raise SystemExit(command)

    def options_of(*words):
        with pytest.raises(SystemExit) as started:
            main(["lab", *words])
        return started.value.code

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "execv", become)
    (tmp_path / "it's.py").write_text("print()\n")
    return options_of


def test_a_script_gets_a_notebook_outside_its_folder(options_of, tmp_path):
    options = options_of("--port", "8890", "it's.py", "--loop", "2", "--", "--port", "a b")
    assert options[-2:] == ["--port", "8890"] and len([*tmp_path.iterdir()]) == 1
    values = dict(each.partition("=")[::2] for each in options)
    assert values["--ServerApp.root_dir"] == str(tmp_path)
    (cell,) = nbformat.read(values["--FolderWithPanel.panel"], 4).cells
    assert """Workbench(script="it's.py", args=['--port', 'a b'], loop=2)""" in cell.source


def test_a_script_that_lies_elsewhere_opens_in_its_own_folder(options_of, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    assert f"--ServerApp.root_dir={tmp_path}" in options_of("../it's.py")


def test_the_panels_notebook_is_listed_and_saved_but_never_in_the_users_folder(tmp_path):
    (own := tmp_path / "project").mkdir()
    (own / "panel.ipynb").write_text("mine")
    (stored := tmp_path / ".cache" / "panel.ipynb").parent.mkdir()
    nbformat.write(nbformat.v4.new_notebook(), stored)
    manager = FolderWithPanel(root_dir=str(own), panel=str(stored))

    async def use():
        listed = [each["path"] for each in (await manager.get(""))["content"]]
        model = await manager.get(SHOWN_AS)
        model["content"].cells.append(nbformat.v4.new_code_cell("added = 1"))
        await manager.save(model, SHOWN_AS)
        checkpoint = await manager.create_checkpoint(SHOWN_AS)
        await manager.restore_checkpoint(checkpoint["id"], SHOWN_AS)
        with pytest.raises(HTTPError, match="Save As"):
            await manager.rename("panel.ipynb", SHOWN_AS)
        return listed

    with ThreadPoolExecutor() as other_thread:  # this one may have a loop running
        assert other_thread.submit(asyncio.run, use()).result() == ["panel.ipynb", SHOWN_AS]
    assert "added = 1" in stored.read_text() and os.listdir(own) == ["panel.ipynb"]
    assert (own / "panel.ipynb").read_text() == "mine"


def test_jupyters_own_arguments_are_not_taken_for_a_script(options_of, tmp_path):
    assert options_of("--config", "it's.py")[-2:] == ["--config", "it's.py"]
    assert (tmp_path / "notebooks" / "workbench.ipynb").exists()


@pytest.mark.parametrize(
    ("words", "said"), [(["trian.py"], "There is no file"), (["--loop", "2"], "Give the script")]
)
def test_a_mistake_is_refused_before_jupyter_starts(options_of, words, said, capsys):
    assert main(["lab", *words]) == 2 and said in capsys.readouterr().err


@pytest.mark.parametrize("words", [["it's.py"], []])
def test_a_notebook_in_the_former_cache_keeps_its_cells(options_of, tmp_path, monkeypatch, words):
    def opened():
        options = dict(each.partition("=")[::2] for each in options_of(*words))
        name = options["--LabApp.default_url"].removeprefix("/lab/tree/")
        return Path(options["--ServerApp.root_dir"], options.get("--FolderWithPanel.panel", name))

    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "disk"))
    monkeypatch.setattr("workbench.cli.lab._is_writable", lambda path: path.name != "notebooks")
    notebook = nbformat.read(file := opened(), 4)
    notebook.cells.append(nbformat.v4.new_code_cell("mine = 1"))
    nbformat.write(notebook, file)
    cache_folder("lab").rename(tmp_path / "disk/lab")
    assert nbformat.read(opened(), 4).cells[-1].source == "mine = 1"
    nbformat.write(nbformat.v4.new_notebook(), file)
    assert "mine = 1" not in opened().read_text()  # it is brought over only once
