from __future__ import annotations

from typing import TYPE_CHECKING

from workbench.knobs import requirements as needs
from workbench.knobs.gpu import GROUP
from workbench.knobs.knob import Card, Conflict, Knob
from workbench.knobs.values import OR_DEFAULT
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import keras
    import nvtx


def check(job: JobFacts) -> None:
    needs.generated_script(job)
    needs.gpu(job)


def apply(outline: Outline, value: bool | None) -> Outline:
    if not value:
        return outline
    snippet = Snippet(__file__, "nvtx_ranges")
    return outline.with_statement(Statement("callbacks", "make_callbacks()", (snippet,)))


KNOB = Knob(
    "nvtx",
    GROUP,
    OR_DEFAULT,
    None,
    Card(
        does="Marks each step as an NVTX range.",
        helps="You profile in Nsight Systems. It makes nothing faster.",
        backfires="It adds a callback to each step.",
        hardware="A GPU.",
    ),
    check=check,
    apply=apply,
    conflicts=(
        Conflict(
            lambda k, job: k["nvtx"] and needs.lacks("nvtx", job),
            "nvtx needs the package of that name: pip install nvtx",
        ),
    ),
    position=3,
)


# --- Snippet: nvtx_ranges ---


def make_callbacks() -> list[keras.callbacks.Callback]:
    """Mark each step, for Nsight Systems."""
    ranges = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda step, logs: nvtx.push_range("train step"),
        on_train_batch_end=lambda step, logs: nvtx.pop_range(),
    )
    return [ranges]
