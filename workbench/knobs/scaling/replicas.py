from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Conflict, Knob
from workbench.knobs.scaling import GROUP
from workbench.knobs.step.multiple_of_8 import effective_batch_size
from workbench.knobs.values import Integer
from workbench.outline.outline import Outline

MOST_REPLICAS = 1024
MOST_ON_ONE_MACHINE = 64


def apply(outline: Outline, value: int) -> Outline:
    return outline.with_strategy(replicas=value)


KNOB = Knob(
    "replicas",
    GROUP,
    Integer(1, MOST_REPLICAS),
    2,
    Card(
        does=(
            "Sets how many replicas distribute uses: at first, one per GPU, if any. batch_size "
            "stays the examples per update."
        ),
        helps="batch_size grows with it, with lr_scaling.",
        backfires="At a fixed batch_size, each replica's part gets too small.",
        changes_learning=True,
    ),
    check=needs.generated_script,
    apply=apply,
    conflicts=(
        Conflict(
            lambda k, _: (
                k["distribute"] in ("mirrored", "multi_worker")
                and effective_batch_size(k) % k["replicas"]
            ),
            "Replicas take equal parts of a batch, so batch_size must be a multiple of replicas.",
        ),
        Conflict(
            lambda k, job: (
                k["distribute"] == "mirrored" and 0 < job.hardware.gpu_count < k["replicas"]
            ),
            "On GPUs, 'mirrored' needs one for each replica.",
        ),
    ),
    position=2,
)
