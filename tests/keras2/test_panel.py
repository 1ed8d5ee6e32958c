"""The panel, in a real browser, on a Keras 2 script."""

import nbformat
import pytest

from tests.browser.lab import PanelPage, browser_page, jupyterlab
from tests.keras2.conftest import PROGRAMS

pytestmark = pytest.mark.long


@pytest.mark.parametrize("stack", ["2.15"], indirect=True)
def test_a_toggle_is_measured(stack, tmp_path):
    (folder := tmp_path / "notebooks").mkdir()
    (folder / "train.py").write_text((PROGRAMS / "generator.py").read_text())
    cell = f"import workbench as wb\nwb.Workbench(script='train.py', python={str(stack.python)!r})"
    kernel = {"name": "python3", "display_name": "Python 3 (ipykernel)"}
    cells = [nbformat.v4.new_code_cell(cell)]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    nbformat.write(notebook, folder / "workbench.ipynb")
    with jupyterlab(tmp_path) as address, browser_page() as page:
        panel = PanelPage(page, address)
        panel.wait_for_history(0)
        panel.control("cache").click()
        panel.wait_for_history(1)
        assert "cache" in panel.history.inner_text()
        assert "failed" not in panel.history.inner_text()
