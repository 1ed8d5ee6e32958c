"""What a workbench that shows its panel does while the user reads."""

import pytest

import workbench as wb
from tests.loading import TINY_MODEL
from workbench import session
from workbench.studies import toggling

pytestmark = pytest.mark.made_up_timings


def test_the_total_is_measured_and_the_interval_narrowed_only_on_a_free_machine(
    photos, monkeypatch
):
    free = []
    monkeypatch.setattr(session, "machine_is_free", lambda _: bool(free))
    monkeypatch.setattr(session, "NARROWING_SECONDS", 1)
    monkeypatch.setattr(session, "NARROW_ENOUGH", 1)
    monkeypatch.setattr(toggling, "TOTAL_SECONDS", 1)
    with wb.Workbench(photos, TINY_MODEL, image_size=8, batch_size=1) as bench:
        bench._repr_mimebundle_()
        bench._session.background.wait()
        assert [bool(run.profile) for run in bench.study.results] == [True]
        assert "def make_model" in bench.overview.code.text
        bench.toggle(batch_size=4)
        last = bench.toggle(batch_size=16)
        bench._session.background.wait()
        assert bench.history[-1] is last and not bench.history.since_start()[-1].measured
        free.append(True)
        bench.script()
        bench._session.background.wait()
        assert bench.history[-1].pairs > last.pairs and bench.history[-1].after.profile
        assert bench.history.since_start()[-1].low > 1
        assert wb.load().history.since_start() == bench.history.since_start()
