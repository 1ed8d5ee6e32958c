from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Purpose
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline, Statement, shared_snippet


def apply(outline: Outline, value: str) -> Outline:
    line = f'{{model}} = with_layout({{model}}, "{value}")'
    snippet = shared_snippet("channels_first")
    return outline.with_statement(Statement("built", line, (snippet,), early=True))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if outline.situation.hardware.gpu:
        yield Proposal({"data_format": "channels_first"}, 0.03 * found.compute, depends_on=("amp",))


KNOB = Knob(
    "data_format",
    GROUP,
    OneOf(("channels_last", "channels_first")),
    "channels_last",
    Card(
        does="Lays images out as NHWC or NCHW inside the model. Its inputs stay NHWC.",
        helps="NCHW suits float32 convolutions in cuDNN.",
        backfires="Tensor Cores and CPUs prefer NHWC, and TensorFlow often transposes itself.",
    ),
    unavailable=lambda situation: situation.fixed_layout,
    caution=needs.pays_on_a_gpu,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, job: (
                k["data_format"] == "channels_first" and not (k["tf_function"] or job.hardware.gpu)
            ),
            "On a CPU, Keras compiles each NCHW convolution, so that needs tf_function=True.",
        ),
    ),
    held={Purpose.INFERENCE: "channels_last"},
    position=5,
)
