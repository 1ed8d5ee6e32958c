"""Nothing that is meant to be passed on holds a secret."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import workbench as wb
from workbench.common import masking
from workbench.common.logs import debug_log
from workbench.diagnostics.hardware import find_hardware
from workbench.studies import resuming
from workbench.studies.storage.journal import Journal
from workbench.studies.toggling import Settings

SAVED = Path(__file__).with_name("study-1.json")
TITLE = "train.py --token fakesecret --db=postgres://me:FAKESECRET2@db/x"
DIFF = '@@ -1,2 +1,2 @@\n HF_TOKEN = "hf_FAKESECRET3"\n+ds = ds.prefetch(2)'
ERROR = "401 for fakesecret, FAKESECRET2 and hf_FAKESECRET3"
JOB = SimpleNamespace(config=dict, accept=dict, checklist=())


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(masking, "_remembered", set())


@pytest.fixture
def unmasked(tmp_path):
    """A study as version 0.1 saved it."""
    document = json.loads(SAVED.read_text())
    document["results"] = [document["results"][document["history"][0]]] * 2
    document["results"][1] = document["results"][1] | {"verdict": "failed", "error": ERROR}
    document["results"][0] |= {"diff": DIFF, "notes": [ERROR]}
    document |= {"history": [0, 1], "diff": DIFF, "job": {"title": TITLE, "key": "1" * 16}}
    (file := tmp_path / "old.json").write_text(json.dumps(document))
    return wb.load(file)


def saved_again(study, path, history):
    journal = Journal(find_hardware())
    journal.take_over(study, SimpleNamespace(key=study.job["key"]))
    for result in history[len(study.history) :]:
        journal.add(result)
    journal.save_as(journal.study(study.job, study.config, history), path)
    return path


def test_every_form_of_an_unmasked_study_is_masked(unmasked, tmp_path):
    history = [*unmasked.history, replace(unmasked.history[1], remark=ERROR)]
    forms = [
        saved_again(unmasked, tmp_path / "new.json", history).read_text(),
        unmasked.report(tmp_path / "report.html").read_text(),
        unmasked.history.to_csv(),
        repr(unmasked.history),
        *unmasked.results[1]._repr_mimebundle_().values(),
        *(f(x) for x in (unmasked, unmasked.beside()) for f in (repr, type(x)._repr_html_)),
    ]
    assert [n for n, x in enumerate(forms) if "fakesecret" in x.lower() or "***" not in x] == []
    assert unmasked.diff == DIFF and wb.load(tmp_path / "new.json").config == unmasked.config


def test_the_debug_log_is_masked(tmp_path):
    masking.mask_arguments(TITLE.split())
    debug_log(tmp_path / "log")
    logging.getLogger("workbench.workers").debug("Worker printed: %s", "fakesecret")
    debug_log(None)
    assert (tmp_path / "log").read_text().endswith("Worker printed: ***\n")


def test_a_study_is_resumed_whether_it_is_masked_or_not(unmasked, tmp_path):
    again = wb.load(saved_again(unmasked, tmp_path / "new.json", unmasked.history))
    start = Settings(dict(unmasked.history[0].before.config))
    for saved in (unmasked, again):
        own = replace(saved, job={"title": again.job["title"], "details": "guard: overlay"})
        resuming.check_resumable(saved, own, JOB, start, "0" * 16, "1" * 16)
        with pytest.raises(wb.WorkbenchError, match="code or data changed"):
            resuming.check_resumable(saved, own, JOB, start, "0" * 16)


def test_a_mask_is_never_put_back_as_a_knobs_value(unmasked, tmp_path):
    toggle = replace(unmasked.history[0], changes={"model.url": ("", "https://me:fake@host")})
    saved = wb.load(saved_again(unmasked, tmp_path / "new.json", [*unmasked.history, toggle]))
    with pytest.raises(wb.WorkbenchError, match=r"set model\.url to a secret"):
        resuming.replayed(saved, JOB, Settings({}))
