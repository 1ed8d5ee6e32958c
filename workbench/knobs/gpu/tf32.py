from workbench.knobs import requirements as needs
from workbench.knobs.gpu import GROUP
from workbench.knobs.knob import Card, Knob
from workbench.knobs.values import OR_DEFAULT
from workbench.outline.outline import Outline, Statement


def apply(outline: Outline, value: bool | None) -> Outline:
    line = f"tf.config.experimental.enable_tensor_float_32_execution({value is not False})"
    return outline.with_statement(Statement("process", line, early=True))


KNOB = Knob(
    "tf32",
    GROUP,
    OR_DEFAULT,
    None,
    Card(
        does="Lets Tensor Cores round float32 inputs to 10 bits, as TensorFlow does unasked.",
        helps="Float32 convolutions and matrix products limit the job.",
        backfires="A few models, and exact tests, need the full precision.",
        hardware="A GPU of compute capability 8.0 or later.",
        changes_learning=True,
    ),
    unavailable=needs.no_tf32,
    apply=apply,
    position=1,
)
