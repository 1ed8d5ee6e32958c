"""The example in docs/developing.md, added to a copy of the package as one file."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import workbench
from tests.script_jobs.conftest import HEAD

PAGE = Path(__file__).parents[2] / "docs" / "developing.md"
USE = """
import sys
import workbench as wb
from workbench.cli import main
from workbench.views.panel.panel import Panel

def texts(widget):
    if "wb-fold" in widget._dom_classes:
        widget.click()
    yield str(getattr(widget, "value", ""))
    for child in getattr(widget, "children", ()):
        yield from texts(child)

with wb.Workbench(sys.argv[1], image_size=8) as bench:
    assert "experimental_slack" not in bench.script()
    assert any("Lets the last prefetch pause" in text for text in texts(Panel(bench).root))
main(["export", "--data", sys.argv[1], "--set", "slack=true", "--output", "train.py"])
with wb.Workbench(script="own.py", slack=True) as bench:
    bench.apply()
    assert bench.patch() == ""  # since the knob reads back as on
"""


def test_one_file_reaches_the_panel_a_generated_job_and_a_users_script(photos, tmp_path):
    data = "tf.data.Dataset.from_tensor_slices((x, y)).batch(64)"
    (own := tmp_path / "own.py").write_text(f"{HEAD}build().fit({data})\n")
    package = shutil.copytree(Path(workbench.__file__).parent, tmp_path / "workbench")
    section = PAGE.read_text(encoding="utf-8").partition("## Adding a knob")[2]
    (package / "knobs/reading/slack.py").write_text(
        re.search(r"(?s)```python\n(.*?)```", section)[1]
    )
    done = subprocess.run(
        [sys.executable, "-c", USE, photos],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "options.experimental_slack = True" in (tmp_path / "train.py").read_text()
    assert own.read_text().count("options.experimental_slack = True") == 1
