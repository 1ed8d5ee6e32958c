"""Installs a wheel, or with `git` the last commit, outside the checkout, and uses it there."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.browser.lab import PanelPage, browser_page, jupyterlab

CHECKOUT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]


def install(folder: Path, from_git: bool) -> Path:
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    python = folder / "env" / "bin" / "python"
    if from_git:  # as a user would: plain pip, and the newest versions
        command = [python, "-m", "pip", "install", "--quiet", f"git+{CHECKOUT.as_uri()}"]
    else:
        subprocess.run([*UV, "build", "--out-dir", folder, CHECKOUT], check=True)
        pinned = ["--compile-bytecode", "--constraint", CHECKOUT / "constraints.txt"]
        command = [*UV, "pip", "install", "--python", python, *pinned, *folder.glob("*.whl")]
    subprocess.run(command, check=True)
    return python


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        python = install(folder := Path(name), from_git=sys.argv[1:] == ["git"])
        assert [*folder.glob("env/share/jupyter/labextensions/workbench-cells/static/*.js")]
        os.environ.pop("PYTHONPATH", None)
        os.environ["WORKBENCH_CACHE"] = str(folder / "cache")
        (work := folder / "work").mkdir()
        command = [python.with_name("workbench"), "compare", "--set", "cache=True", "--json"]
        result = json.loads(subprocess.check_output([*command, "--image-size", "32"], cwd=work))
        assert result["verdict"] == "faster", result["verdict"]
        with jupyterlab(work, python=python) as address, browser_page() as page:
            panel = PanelPage(page, address)
            panel.control("cache").click()
            panel.wait_for_history(1)
            assert "faster" in panel.verdict.inner_text()
        names = [{f.name for f in at.glob("notebooks/*.ipynb")} for at in (work, CHECKOUT)]
        assert names[0] == names[1], names
    print(f"It installs, compares, and opens its {len(names[0])} notebooks.")


if __name__ == "__main__":
    main()
