import dataclasses
from pathlib import Path

import pytest

import workbench as wb
from workbench.diagnostics.operations import Operation
from workbench.diagnostics.report import build_profile, open_recording
from workbench.views.html.profile import profile_sections


@pytest.fixture(scope="module")
def bert(outside_data):
    return open_recording(outside_data / "traces" / "bert-8gpu.xplane.pb")


def test_before_and_after_with_names_escaped(bert):
    hostile = Operation("<b>kind", "<script>", "Dense", 1.0, 1.0)
    sections = profile_sections(dataclasses.replace(bert, operations=(hostile,)), bert)
    assert list(sections) == ["Diagnosis", "Timeline", "Utilisation"]
    diagnosis, timeline, utilisation = (build() for build in sections.values())
    assert "Compute-bound" in diagnosis and "<svg" in diagnosis
    assert "&lt;script&gt; (Dense)" in timeline and "<script" not in timeline
    assert "+1000.00" in timeline and "30.5%" in timeline
    assert "GPU:4 75%" in utilisation


def test_a_log_draws_only_the_counters_it_has(outside_data):
    profile = open_recording(outside_data / "traces" / "nvidia-smi-no-header.csv")
    assert [axes.get_title("left") for axes in profile.plot().axes] == [
        "GPU utilisation (NVML)", "GPU memory", "GPU power", "GPU temperature",
    ]  # fmt: skip
    shown = profile._repr_mimebundle_()["text/html"]
    assert "16%" in shown and "no header" in shown and "no timeline" not in shown


def test_a_profile_with_nothing_says_so():
    for build in profile_sections(build_profile(None)).values():
        assert "no steps were traced" in build() or "No counters" in build()


def test_a_saved_profile_says_why_it_has_no_timeline_and_no_readings():
    study = wb.load(Path(__file__).parents[1] / "storage" / "study-1.json")
    profile = study.history[0].after.profile
    sections = profile_sections(profile)
    assert profile.trace_file and not profile.is_whole
    assert all("A saved study keeps no" in sections[name]() for name in ("Timeline", "Utilisation"))
