"""A real JupyterLab on loopback, with its token on, and a real browser looking at it."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.warm_start.plugin import python_path

BASE_URL = "/user/learner/"
COLLABORATION = Path(sys.prefix, "collaboration")  # apart, or `make lab` would use it too
LAPTOP = {"width": 1280, "height": 720}
PATIENCE_MS = 120_000
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
}


def find_browser():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)


def write_notebook(folder, code):
    """In the place of the one that `workbench lab` opens."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata=kernel)
    Path(folder, "notebooks").mkdir()
    nbformat.write(notebook, Path(folder, "notebooks", "workbench.ipynb"))


def change_setting(folder, name, values):
    """For pages that load from now on."""
    file = Path(folder, ".jupyter", "settings", f"{name.replace(':', '/')}.jupyterlab-settings")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(values))


@contextlib.contextmanager
def jupyterlab(folder, collaboration=False, python=sys.executable, arguments=(), cwd=None):
    """`workbench lab` in this folder, under a base URL. Yields its address."""
    home = Path(folder, ".jupyter")
    for name, values in SETTINGS.items():
        change_setting(folder, name, values)
    token = secrets.token_hex()
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(home),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        "IPYTHONDIR": str(home / "ipython"),
    }
    if collaboration:
        environment |= {
            "PYTHONPATH": python_path(COLLABORATION, Path(__file__).parents[2]),
            "JUPYTER_PATH": str(COLLABORATION / "share" / "jupyter"),
            "JUPYTER_CONFIG_PATH": str(COLLABORATION / "etc" / "jupyter"),
        }
    options = ["--no-browser", "--port=0", f"--ServerApp.base_url={BASE_URL}"]
    offline = ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    with open(home / "server.log", "wb") as log:
        command = [python, "-m", "workbench", "lab", *options, *offline, *arguments]
        server = subprocess.Popen(
            command, cwd=cwd or folder, env=environment, stdout=log, stderr=log
        )
    try:
        yield f"http://127.0.0.1:{_port_of(server, home)}{BASE_URL}?token={token}"
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()


def _port_of(server, home):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        for connection in psutil.Process(server.pid).net_connections():
            if connection.status == psutil.CONN_LISTEN and any(home.glob("runtime/jpserver*")):
                assert connection.laddr.ip in ("127.0.0.1", "::1")
                if connection.laddr.ip == "127.0.0.1":
                    return connection.laddr.port
        time.sleep(0.2)
    raise RuntimeError((home / "server.log").read_text())


@contextlib.contextmanager
def browser_page(**context):
    """A page that can reach loopback only."""
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_browser(), args=[only_loopback, "--no-proxy-server"]
        )
        page = browser.new_context(**{"viewport": LAPTOP, **context}).new_page()
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        try:
            yield page
        finally:
            browser.close()


class PanelPage:
    """The workbench notebook, with its first cell run: by this page, or else already."""

    def __init__(self, page, address, run=True):
        self.page = page
        if address:  # or the page is there already
            page.goto(address)
        first_cell = page.locator(".jp-Notebook .jp-CodeCell .cm-content").first
        first_cell.wait_for()
        if run:
            page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
            self.run_cell()
        self.root = page.locator(".wb").first
        self.verdict = self.root.locator(".wb-verdict")
        self.history = self.root.locator(".wb-history tbody tr")
        expect(self.verdict).to_be_visible()

    def run_cell(self):
        self.page.locator(".jp-Notebook .jp-CodeCell .cm-content").first.click()
        self.page.keyboard.press("Control+Enter")

    def violations(self):
        """Of axe-core's accessibility rules, in what the panel shows now."""
        found = Axe().run(self.page, ".wb").response["violations"]
        return [(each["id"], node["html"][:200]) for each in found for node in each["nodes"]]

    def control(self, knob):
        return self.root.get_by_label(knob, exact=True)

    def button(self, label):
        return self.root.get_by_role("button", name=label, exact=True)

    def enter(self, knob, text):
        self.control(knob).fill(text)
        self.control(knob).press("Enter")

    def fold(self, title):
        return self.root.locator(".wb-fold", has_text=title)

    def tab(self, title):
        self.root.get_by_role("tab", name=title).click()
        return self.root.locator(".widget-tab-contents > :visible")

    def tabs(self):
        return self.root.get_by_role("tab").all_inner_texts()

    def shows_the_answer(self, place, cause, knob):
        """Check a program's first screen. Returns the button that tries the knob."""
        line = self.root.locator(".wb-line", has_text=place).first
        trying = self.button(f"Try {knob}").first
        expect(line).to_contain_text(cause)
        self.root.scroll_into_view_if_needed()
        for part in (self.root.locator(".wb-time"), line, trying):
            expect(part).to_be_in_viewport(ratio=1)
        expect(self.root.locator(".wb-row").first).to_contain_text(knob)
        assert self.tabs()[0] == "Overview" and not {"Result", "Inference"} & {*self.tabs()}
        assert not (found := self.violations()), found
        return trying

    def wait_for_history(self, rows):
        expect(self.history).to_have_count(rows)
        expect(self.button("Stop")).to_be_hidden()
