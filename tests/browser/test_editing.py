"""An edit in JupyterLab's own editor becomes a row of the history."""

import pytest
from playwright.sync_api import expect

from tests.browser import lab
from tests.conftest import require

pytestmark = pytest.mark.alone

SCRIPT = """\
import time

import keras
import numpy as np

model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse", run_eagerly=True)
model.fit(np.ones((256, 4)), np.ones(256), epochs=3)
"""


def test_saving_the_script_is_a_toggle(tmp_path):
    require(lab.find_browser(), "no browser: install chromium")
    (tmp_path / "train.py").write_text(SCRIPT)
    lab.write_notebook(tmp_path, 'import workbench as wb\nwb.Workbench(script="../train.py")')
    with lab.jupyterlab(tmp_path) as address, lab.browser_page() as page:
        panel = lab.PanelPage(page, address)
        panel.control("tf_function").click()
        panel.wait_for_history(1)
        expect(panel.root).to_contain_text("Since the start: ")

        editing = page.context.new_page()
        editing.goto(address.replace(lab.BASE_URL, f"{lab.BASE_URL}doc/tree/train.py"))
        editing.locator(".jp-FileEditor .cm-content").click()
        editing.keyboard.press("Control+End")
        editing.keyboard.insert_text("time.sleep(3)\n")
        editing.keyboard.press("Control+s")
        expect(panel.verdict).to_contain_text("Edited: train.py")
        editing.close()
        expect(panel.root.locator(".wb-faster")).to_have_count(0)
        expect(panel.root).not_to_contain_text("Since the start: ")
        expect(panel.tab("Result")).to_contain_text("Old: this is from before")
        assert panel.violations() == []
        page.screenshot(path=tmp_path / "edited.png")

        panel.button("Measure the edit").dblclick()
        panel.wait_for_history(2)
        expect(panel.verdict).to_contain_text("Your edit of train.py")
        expect(panel.verdict).to_contain_text("x slower")
        expect(panel.verdict).to_contain_text("It trains the same model")
        expect(panel.button("Measure the edit")).to_be_hidden()
        expect(panel.control("tf_function")).to_be_checked()
        page.screenshot(path=tmp_path / "measured.png")
        panel.history.first.locator("summary").click()
        expect(panel.history.first.locator(".wb-added")).to_have_text("+time.sleep(3)")
        assert panel.violations() == []
        page.screenshot(path=tmp_path / "row.png")
