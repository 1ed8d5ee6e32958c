from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.input import GROUP
from workbench.knobs.knob import Card, Knob
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline

OPTIONS = (
    "experimental_optimization.apply_default_optimizations",
    "experimental_optimization.inject_prefetch",
)


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_options(dict.fromkeys(OPTIONS, value), usual=True)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    reason = (
        "This knob lets tf.data optimise the pipeline, by fusing its operations and running them "
        "in parallel."
    )
    if {"prefetch", "num_parallel_calls"} & found.knobs_on or not found.config:
        reason = ""
    yield Proposal({"data_defaults": True}, 0.15 * found.input_cost, reason, (found.input_bound,))


KNOB = Knob(
    "data_defaults",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Lets tf.data rewrite the pipeline: it prefetches, parallelises and fuses.",
        helps="Nearly always. It is on unless a pipeline turns it off.",
        backfires="It hides what prefetch and num_parallel_calls are worth.",
    ),
    read=lambda outline: outline.data_options.get(OPTIONS[0], True),
    check=needs.tf_data,
    apply=apply,
    propose=propose,
    position=5,
)
