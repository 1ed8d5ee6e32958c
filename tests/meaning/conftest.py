from pathlib import Path

import pytest

from workbench.common.interpreter import find_interpreter
from workbench.jobs.script.judging import Judge
from workbench.measure.context import RunContext
from workbench.outline.hardware import Hardware
from workbench.outline.user_script import UserScript
from workbench.workers.guard_link import GuardLink
from workbench.workers.pool import Pool

CASES = Path(__file__).with_name("cases")


def swapped(text, *swaps):
    for old, new in swaps:
        assert old in text, old
        text = text.replace(old, new)
    return text


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Judge a script against itself with some texts replaced. No knob has a part in it."""
    yield from judging(tmp_path_factory)


def judging(tmp_path_factory, python=None, variables=None):
    folder = tmp_path_factory.mktemp("judged")
    hardware = Hardware(2, python=find_interpreter(python))
    settings = {"folder": str(folder), "environment": tuple((variables or {}).items())}
    context = RunContext(Pool(hardware, None, GuardLink()), hardware, time_limit=120)
    judge, path = Judge(tmp_path_factory.mktemp("tapes")), str(folder / "train.py")

    def judgement(text, *swaps, edited=None, arguments=()):
        old, new = (
            UserScript(path=path, texts={path: each}, arguments=arguments, **settings)
            for each in (text, edited or swapped(text, *swaps))
        )
        return judge.judge(old, new, context)

    yield judgement
    context.pool.release_everything()


def objections(judgement):
    return " ".join(each.text for each in judgement.findings if each.is_objection)
