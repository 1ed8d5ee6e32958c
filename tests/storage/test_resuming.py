"""Which saved studies a workbench takes up."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import workbench as wb
from workbench.knobs.input import prefetch
from workbench.studies.resuming import check_resumable
from workbench.studies.toggling import Settings


def test_a_knob_that_was_saved_as_off_may_be_read_as_on_in_the_same_text():
    saved = wb.load(Path(__file__).with_name("study-1.json"))
    saved.job["key"] = key = "1" * 16
    began = saved.history[0].before.config
    assert began["prefetch"] is False
    job = SimpleNamespace(config=dict, checklist=[prefetch.KNOB])
    start = Settings({**began, "prefetch": True})
    check_resumable(saved, saved, job, start, key)
    with pytest.raises(wb.WorkbenchError, match="other knobs"):
        check_resumable(saved, saved, job, start, "0" * 16)
