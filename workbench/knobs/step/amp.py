from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Purpose, Trait
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.step import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def apply(outline: Outline, value: Any) -> Outline:
    half_type = outline.job.hardware.half_type if value is True else value
    return replace(outline, policy=f"mixed_{half_type}" if half_type else "float32")


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    hardware, compute = outline.job.hardware, found.compute
    if "amp" in found.knobs_on:
        native = hardware.cpu_has_bfloat16 and outline.policy != "mixed_float16"
        if found.config.get("amp") and not (hardware.gpu or native):
            reason = (
                "This CPU has no arithmetic for this 16-bit type, so it converts every value; "
                "turning amp off avoids that."
            )
            yield Proposal({"amp": False}, 0.6 * found.step_cost, reason)
        return
    if hardware.has_tensor_cores:
        reason = (
            f"Kernels take {compute:.0%} of the step; this knob computes in 16 bits, which Tensor "
            "Cores need."
        )
        yield Proposal({"amp": True}, 0.45 * compute, reason, (found.pipeline_bound,))
        yield Proposal({"amp": True, "multiple_of_8": True}, 0.5 * compute)
    elif hardware.cpu_has_bfloat16 and not hardware.gpu:
        share = 0.35 if found.convolutional else 0.1
        yield Proposal({"amp": True}, share * compute, depends_on=KERNEL_CHOICES)


KNOB = Knob(
    "amp",
    GROUP,
    OneOf((False, True, "float16", "bfloat16")),
    False,
    Card(
        does="Computes in 16 bits, with float32 weights and outputs, and loss scaling for "
        "float16. True picks the type that suits the hardware.",
        helps="Large convolutions and matrix products on Tensor Cores. Published: 1.5-3x.",
        backfires="Without 16-bit kernels every operation pays for conversions.",
        hardware="A GPU of compute capability 7.0 or later; 8.0 for bfloat16.",
        changes_learning=True,
    ),
    read=lambda outline: outline.policy.partition("mixed_")[2] or False,
    caution=needs.no_tensor_cores,
    apply=apply,
    propose=propose,
    traits=Trait.ON_THE_MODEL | Trait.SWAPS_KERNELS,
    held={Purpose.INFERENCE: False},
    position=1,
)
