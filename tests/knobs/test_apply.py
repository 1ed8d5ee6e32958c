"""Knobs on pipelines that the workbench did not make."""

import pytest

from workbench.errors import WorkbenchError
from workbench.knobs.checklist import BUILT_IN, Checklist, held_for
from workbench.knobs.knob import Purpose
from workbench.outline.code import Site
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import Stage

CHECKLIST = Checklist(BUILT_IN)
WRITTEN = CHECKLIST.defaults()


def applied(kinds, **knobs):
    """A kind with a ? is random."""
    stages = tuple(
        Stage(kind.strip("?"), random=kind.endswith(("?", "shuffle")), site=Site("train.py", line))
        for line, kind in enumerate(kinds.split(), 1)
    )
    outline = Outline(JobFacts(Hardware(2)), stages)
    return CHECKLIST.apply(outline, WRITTEN | CHECKLIST.accept(knobs), WRITTEN).train


@pytest.mark.parametrize(
    ("written", "cached"),
    [
        ("files map batch prefetch", "files map cache batch prefetch"),
        ("files shuffle map map? batch", "files map cache shuffle map batch"),
        ("files map shuffle repeat batch", "files map cache shuffle repeat batch"),
        ("files shuffle map batch map", "files map cache shuffle batch map"),
        ("files shuffle take map", "files shuffle take map"),
        ("list_files? map batch shuffle", "list_files map cache shuffle batch shuffle"),
        ("list_files? map batch", "list_files map cache shuffle batch"),
        ("from_generator? map batch", "from_generator map batch"),
        ("files map cache batch", "files map cache batch"),
    ],
)
def test_a_cache_freezes_nothing_random(written, cached):
    assert [stage.kind for stage in applied(written, cache=True)] == cached.split()


def test_maps_become_parallel_and_prefetch_goes_last():
    stages = applied("files map batch map", num_parallel_calls=4, prefetch=True)
    assert [stage.arguments for stage in stages] == [
        {}, {"num_parallel_calls": 4}, {}, {"num_parallel_calls": 4}, {"buffer_size": "auto"},
    ]  # fmt: skip


def test_what_is_held_for_a_study_follows_from_the_knobs():
    config = WRITTEN | {"fused_optimizer": True, "augment_on": "device", "cold_storage": True}
    assert held_for(Purpose.SCALING, config) == {"fused_optimizer": False}
    assert held_for(Purpose.INFERENCE, config) == {"augment_on": "batches"}
    assert held_for(Purpose.EXPORT, config) == {"cold_storage": False}


def test_a_combination_is_refused_unless_the_users_own_code_has_it():
    eager = WRITTEN | {"tf_function": False, "steps_per_execution": 4}
    CHECKLIST.check_combination(eager | {"prefetch": "auto"}, JobFacts(), as_written=eager)
    with pytest.raises(WorkbenchError, match="needs tf_function=True"):
        CHECKLIST.check_combination(eager, JobFacts(), as_written=WRITTEN)
