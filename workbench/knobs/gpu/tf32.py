from workbench.knobs import requirements as needs
from workbench.knobs.gpu import GROUP
from workbench.knobs.knob import Card, Knob
from workbench.knobs.values import OR_DEFAULT
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline, Statement


def setting(on: bool) -> Statement:
    line = f"tf.config.experimental.enable_tensor_float_32_execution({on})"
    return Statement("process", line, early=True)


def read(outline: Outline) -> bool | None:
    on = outline.job.tf_config.get("tensor_float_32", True)  # which it is unasked
    return on if outline.has_statement(setting(on)) or not on else None


def check(job: JobFacts) -> None:
    needs.gpu(job)
    if (job.hardware.gpu_capability or (8, 0)) < (8, 0):
        raise Obstacle(
            f"It needs a GPU of compute capability 8.0 or later, unlike the {job.hardware.gpu}."
        )


def apply(outline: Outline, value: bool | None) -> Outline:
    return outline.with_statement(setting(bool(value)), wanted=value is not None)


KNOB = Knob(
    "tf32",
    GROUP,
    OR_DEFAULT,
    None,
    Card(
        does="Lets Tensor Cores round float32 inputs to 10 bits, as TensorFlow does by default.",
        helps="Float32 convolutions and matrix products limit the job.",
        backfires="A few models, and exact tests, need the full precision.",
        hardware="A GPU of compute capability 8.0 or later.",
        changes_learning=True,
    ),
    read=read,
    check=check,
    apply=apply,
    position=1,
)
