from collections.abc import Iterator
from typing import Any

from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.step import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline


def check(job: JobFacts) -> None:
    if job.model.without_xla:
        raise Obstacle(
            f"XLA cannot compile the layer {job.model.without_xla!r}. If it only prepares or "
            "augments the data, move it into the pipeline with dataset.map."
        )


def apply(outline: Outline, value: Any) -> Outline:
    job = outline.job
    if value == "auto" and job.dialect.usual_jit != "auto":  # a word that this Keras lacks
        value = bool(job.hardware.gpu)
    return outline.with_compile(jit_compile=value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    on_gpu, value = outline.job.hardware.gpu, found.config.get("xla")
    depends_on = ("amp",) if on_gpu else ()
    if value is True or (value and on_gpu):
        reason = (
            "XLA compiles again for each new shape; with it off, one graph serves every shape."
            if found.recompiling > 0.1
            else ""
        )
        saving = max(0.04 * found.step_cost, found.recompiling)
        yield Proposal({"xla": False}, saving, reason, depends_on=depends_on)
        return
    if found.config.get("unroll_rnn") and not on_gpu:  # it would compile each time step
        return
    reason = (
        "This knob compiles the step with XLA, which fuses small operations into fewer kernel "
        "launches and trips to memory."
    )
    saving = 0.4 * found.overhead + 0.25 * found.compute
    if not on_gpu:
        reason += " On a CPU it can also be slower, so measure it."
        # Its convolutions are slower there, but it fuses dense and recurrent layers well.
        slow = found.convolutional
        saving = 0.15 * found.overhead + 0.03 * found.compute if slow else 0.3 * found.step_cost
    # A faster model would only wait longer for a pipeline that runs beside it.
    if "tf_function" not in found.knobs_on or found.input_cost > 0.5:
        reason = ""
    yield Proposal({"xla": True}, saving, reason, (found.pipeline_bound,), depends_on)


KNOB = Knob(
    "xla",
    GROUP,
    OneOf((False, True, "auto")),
    False,
    Card(
        does="Compiles the step and fuses its kernels. With 'auto', Keras does so on a GPU. "
        "A model that your script saves keeps its own setting.",
        helps="Many small or memory-bound operations. Published: up to 3x.",
        backfires="Each new shape compiles again. Depthwise convolutions on a CPU slow down.",
    ),
    read=lambda outline: outline.compile["jit_compile"],
    check=check,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, _: k["xla"] is True and not k["tf_function"],
            "xla=True compiles a graph, so it needs tf_function=True.",
        ),
    ),
    traits=Trait.ON_THE_MODEL | Trait.SWAPS_KERNELS | Trait.ROUNDS,
    held={Purpose.SCALING: False},
    position=5,
)
