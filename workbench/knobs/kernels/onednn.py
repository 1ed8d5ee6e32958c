from collections.abc import Iterator
from dataclasses import replace

from workbench.knobs import requirements as needs
from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Config, Hardware, Knob
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OR_DEFAULT
from workbench.outline.outline import Outline

VARIABLE = "TF_ENABLE_ONEDNN_OPTS"


def apply(outline: Outline, value: bool | None) -> Outline:
    others = {name: text for name, text in outline.environment.items() if name != VARIABLE}
    chosen = {} if value is None else {VARIABLE: str(int(value))}
    return replace(outline, environment=others | chosen)


def effective(config: Config, hardware: Hardware) -> bool:
    return hardware.onednn_by_default if config["onednn"] is None else config["onednn"]


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    value = found.config.get("onednn")
    if outline.situation.hardware.gpu or value is None:
        return
    if value:
        yield Proposal({"onednn": False}, 0.02 * found.step_cost)
        return
    reason = "oneDNN's CPU kernels are off. They speed up most convolutions, and slow some."
    share = 0.25 if found.convolutional else 0.02
    if found.config.get("xla") is True:  # which brings its own kernels
        share = 0.01
    if found.input_cost > 0.5 or share < 0.1:
        reason = ""
    yield Proposal({"onednn": True}, share * found.compute, reason, (found.pipeline_bound,))


KNOB = Knob(
    "onednn",
    GROUP,
    OR_DEFAULT,
    None,
    Card(
        does="Uses oneDNN's CPU kernels. Left alone, TensorFlow does so only on newer CPUs.",
        helps="Convolutions on a CPU limit the job, most of all with fused_batch_norm.",
        backfires="Some models slow down. It is read at import, so the first try takes longer.",
        hardware="An x86 or Arm CPU.",
    ),
    caution=needs.pays_on_a_cpu,
    apply=apply,
    propose=propose,
    effective=effective,
    position=2,
)
