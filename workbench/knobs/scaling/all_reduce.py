from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Conflict, Knob
from workbench.knobs.scaling import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def apply(outline: Outline, value: str) -> Outline:
    return outline.with_strategy(all_reduce=value)


KNOB = Knob(
    "all_reduce",
    GROUP,
    OneOf(("auto", "ring", "nccl", "hierarchical")),
    "auto",
    Card(
        does=(
            "Sums gradients as TensorFlow chooses (a ring, on CPUs), round a ring, with NCCL, or "
            "by copies within two groups of GPUs."
        ),
        helps="NCCL uses NVLink and InfiniBand. The copies suit 8 GPUs wired as in a DGX-1.",
        backfires="A ring takes more hops as it grows.",
    ),
    check=needs.generated_script,
    apply=apply,
    conflicts=(
        Conflict(
            lambda k, job: k["distribute"] and k["all_reduce"] == "nccl" and not job.hardware.gpu,
            "all_reduce='nccl' needs GPUs.",
        ),
        Conflict(
            lambda k, _: (
                k["distribute"]
                and k["all_reduce"] == "hierarchical"
                and (k["distribute"], k["replicas"]) != ("mirrored", 8)
            ),
            "all_reduce='hierarchical' needs distribute='mirrored' with replicas=8.",
        ),
    ),
    position=3,
)
