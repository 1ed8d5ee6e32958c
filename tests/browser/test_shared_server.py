"""What a hub's users do: reload the page, share a notebook, and have either kind of kernel."""

import pytest
from playwright.sync_api import expect

from tests.browser import lab
from tests.conftest import require
from tests.loading import TINY_MODEL

KERNELS = "@jupyterlab/apputils-extension:kernels-settings"
CELL = f"""import workbench as wb; from tests import timing; timing.make_up_timings()
wb.Workbench(model={TINY_MODEL!r}, image_size=8)"""


@pytest.fixture
def folder(tmp_path):
    require(lab.find_browser(), "no browser: install chromium")
    lab.write_notebook(tmp_path, CELL)
    return tmp_path


def watch_subshells(page):
    """For each message that a widget sends, whether it is addressed to a subshell."""
    used = []

    def note(frame):
        text = frame if isinstance(frame, str) else frame.decode(errors="replace")
        if '"comm_msg"' in text:
            used.append('"subshell_id":"' in text)

    page.on("websocket", lambda socket: socket.on("framesent", note))
    return used


def test_a_reload_in_mid_run_loses_nothing_with_subshells_on_and_off(folder):
    with lab.jupyterlab(folder) as address, lab.browser_page() as page:
        used = watch_subshells(page)
        lab.change_setting(folder, KERNELS, {"commsOverSubshells": "perCommTarget"})
        panel = lab.PanelPage(page, address)
        panel.control("cache").click()
        panel.wait_for_history(1)
        assert used[-1]
        page.keyboard.press("Control+s")
        expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
        panel.button("Measure longer").click()
        expect(panel.button("Stop")).to_be_visible()

        lab.change_setting(folder, KERNELS, {"commsOverSubshells": "disabled"})
        page.on("dialog", lambda dialog: dialog.accept())
        page.reload()
        expect(panel.control("cache")).to_be_checked()
        expect(panel.history).to_contain_text("faster")
        panel.enter("batch_size", "1")
        panel.wait_for_history(2)
        expect(panel.verdict).to_contain_text("slower")
        assert not used[-1]


@pytest.mark.long
def test_two_browsers_see_the_same_toggles_and_results(folder):
    require(lab.COLLABORATION.is_dir(), "no jupyter-collaboration: run the tests by `make test`")
    with lab.jupyterlab(folder, collaboration=True) as address, lab.browser_page() as page:
        first = lab.PanelPage(page, address)
        other = page.context.browser.new_context(viewport=lab.LAPTOP).new_page()
        second = lab.PanelPage(
            other,
            address.replace("?", "lab/workspaces/other/tree/notebooks/workbench.ipynb?"),
            run=False,
        )
        first.control("cache").click()
        expect(second.control("cache")).to_be_checked()
        second.wait_for_history(1)
        second.enter("batch_size", "1")
        first.wait_for_history(2)
        expect(first.control("batch_size")).to_have_value("1")
        expect(second.verdict).to_have_text(first.verdict.inner_text())
        expect(second.verdict).to_contain_text("slower")
