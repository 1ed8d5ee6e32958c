"""`%%workbench` on a user's own notebook, in real JupyterLab."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.lab import BASE_URL, PanelPage, browser_page, find_browser, jupyterlab
from tests.conftest import require
from tests.views.test_magic_in_a_kernel import CELLS, TRAINING

pytestmark = pytest.mark.alone

SOURCES = [
    *(cell.replace("'mse'", "'mse', run_eagerly=True") for cell in CELLS),
    f"%%workbench\n{TRAINING.replace('epochs=50', 'epochs=9, verbose=0')}",
]


def test_a_cell_gets_its_answer_and_one_click_gives_cells_that_train(tmp_path):
    require(find_browser(), "no browser: install chromium")
    cells = [nbformat.v4.new_code_cell(cell) for cell in SOURCES]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "mine.ipynb")
    with jupyterlab(tmp_path) as address, browser_page() as page:
        address = address.replace(BASE_URL, f"{BASE_URL}lab/tree/mine.ipynb")
        page.goto(address)
        page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        panel = PanelPage(page, address=None, run=False)
        panel.shows_the_answer("In [7], line 2", "runs eagerly", "tf_function").click()
        panel.wait_for_history(1)
        panel.enter("intra_op_threads", "1")
        panel.wait_for_history(2)
        expect(
            panel.tab("Code").locator(".wb-removed", has_text="run_eagerly").first
        ).to_be_visible()
        training = page.locator(".jp-CodeCell .cm-content", has_text="model.fit")
        training.click()
        page.keyboard.press("Control+End")
        page.keyboard.insert_text("  # mine")
        panel.button("Apply").click()
        said = panel.root.locator(".wb-cells")
        expect(said).to_contain_text("In [7] is no longer as it was run, so no cell was edited")
        expect(said.get_by_role("textbox")).to_have_value(re.compile("^# Restart the kernel"))
        expect(page.locator(".jp-CodeCell .cm-content").first).to_have_text(SOURCES[0])
        training.click()
        page.keyboard.press("Control+z")
        expect(training).not_to_contain_text("# mine")
        panel.button("Apply").click()
        expect(said).to_contain_text("notebook: In [1], In [5], In [7]. Restart the kernel first")
        page.screenshot(path=tmp_path / "applied.png")
        assert not (tmp_path / "log.csv").exists()

        page.get_by_role("button", name="Restart the kernel and run all cells").click()
        page.get_by_role("button", name="Confirm Kernel Restart").click()
        expect(page.locator(".jp-CodeCell").last).to_contain_text("keras.src.callbacks.history")
        page.keyboard.press("Control+s")
        expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
    code = "\n".join(cell.source for cell in nbformat.read(tmp_path / "mine.ipynb", 4).cells)
    assert "parallelism_threads(1)" in code and not re.search("run_eagerly=True|%%workbench", code)
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 1 + 9
