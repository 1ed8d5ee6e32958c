"""`workbench lab SCRIPT`, from the command to a patch."""

import subprocess

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser import lab
from tests.conftest import require

pytestmark = pytest.mark.alone

SCRIPT = """\
import sys

import keras
import numpy as np

x, y = np.ones((int(sys.argv[1]), 4)), np.ones(int(sys.argv[1]))
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse", run_eagerly=True)
model.fit(x, y, epochs=9, callbacks=[keras.callbacks.CSVLogger("log.csv")])
"""


def test_the_panel_is_there_unasked_and_hands_the_edit_back(tmp_path):
    require(lab.find_browser(), "no browser: install chromium")
    (project := tmp_path / "project").mkdir()
    (script := project / "train.py").write_text(SCRIPT)
    server = lab.jupyterlab(tmp_path, arguments=["train.py", "--", "256"], cwd=project)
    with server as address, lab.browser_page() as page:
        panel = lab.PanelPage(page, address, run=False)
        expect(panel.root).to_contain_text("loop at train.py:9")
        expect(panel.control("interleave")).to_be_hidden()
        expect(panel.verdict).to_contain_text("Finding what is slow")
        panel.shows_the_answer("train.py:9", "runs eagerly", "tf_function").dblclick()
        panel.wait_for_history(1)
        expect(panel.verdict).to_contain_text("faster")
        expect(panel.root.get_by_role("img", name="Throughput and")).to_be_visible()
        for control in (panel.control("amp value"), panel.control("xla"), panel.button("Tune")):
            control.focus()
            for key in "bddax":  # which would add, delete and cut cells
                page.keyboard.press(key)
        expect(page.locator(".jp-Cell")).to_have_count(1)
        first_chart = panel.tab("Diagnosis").get_by_role("img").first
        expect(first_chart).to_have_attribute("aria-label", "Where the run's time goes")
        code = panel.tab("Code")
        expect(code.locator(".wb-file").first).to_have_text("train.py")
        expect(code.locator(".wb-removed").first).to_contain_text("run_eagerly=True")
        assert [*project.iterdir()] == [script] and panel.violations() == []

        for label, said in (
            ("Save patch", "train_tuned.patch"),
            ("Export a copy", "train_tuned.py"),
        ):
            panel.button(label).click()
            expect(panel.verdict).to_contain_text(said)
        assert script.read_text() == SCRIPT
        subprocess.run(["git", "apply", "--check", "train_tuned.patch"], cwd=project, check=True)
        panel.button("Apply").dblclick()
        expect(panel.verdict).to_contain_text("now the job")
        expect(panel.button("Undo")).to_be_disabled()
        expect(panel.control("tf_function")).to_be_checked()
        expect(panel.verdict).not_to_contain_text("no edits")
        page.keyboard.press("Control+Shift+F")
        page.get_by_role("button", name="Refresh the file browser").click()
        listed = page.locator(".jp-DirListing-itemText:visible")
        expect(listed).to_have_count(5, timeout=20_000)
        names = {each.name for each in project.iterdir()}
        assert set(listed.all_inner_texts()) == {*names, "workbench-panel.ipynb"}
    assert len([*project.iterdir()]) == 4
    assert script.read_text() == (project / "train_tuned.py").read_text() != SCRIPT
    assert (project / "train.py.~1~").read_text() == SCRIPT


def test_a_notebook_file_is_answered_by_its_cells_and_tuned(tmp_path):
    require(lab.find_browser(), "no browser: install chromium")
    (project := tmp_path / "project").mkdir()
    *set_up, training = SCRIPT.replace("int(sys.argv[1])", "256").splitlines()
    cells = [nbformat.v4.new_code_cell(text) for text in ("\n".join(set_up), training)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), file := project / "train.ipynb")
    server = lab.jupyterlab(tmp_path, arguments=["train.ipynb"], cwd=project)
    with server as address, lab.browser_page() as page:
        panel = lab.PanelPage(page, address, run=False)
        trying = panel.shows_the_answer("cell 2, line 1", "runs eagerly", "tf_function")
        trying.click()
        panel.wait_for_history(1)
        panel.button("Tune").dblclick()
        expect(panel.root.locator(".wb-status")).to_contain_text("Up to 175 s left")
        expect(panel.root).not_to_contain_text("Next: Tuning")
        panel.button("Stop").click()
        expect(panel.button("Stop")).to_be_hidden()
        panel.tab("Code")
        panel.button("Apply").click()
        expect(panel.verdict).to_contain_text("now the job")
    assert "run_eagerly=True" not in nbformat.read(file, 4).cells[0].source
