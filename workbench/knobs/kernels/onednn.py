from collections.abc import Iterator

from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Config, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OR_DEFAULT
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline

VARIABLE = "TF_ENABLE_ONEDNN_OPTS"


def read(outline: Outline) -> bool | None:
    text = outline.environment.get(VARIABLE)
    return None if text is None else text.lower() not in ("0", "false")


def caution(job: JobFacts) -> str | None:
    return "This job runs on a GPU; only its CPU work can gain." if job.hardware.gpu else None


def apply(outline: Outline, value: bool | None) -> Outline:
    return outline.with_variable(VARIABLE, None if value is None else str(int(value)))


def effective(config: Config, hardware: Hardware) -> bool:
    return hardware.onednn_by_default if config["onednn"] is None else config["onednn"]


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    value = found.config.get("onednn")
    if outline.job.hardware.gpu or value is None:
        return
    if value:
        yield Proposal({"onednn": False}, 0.02 * found.step_cost)
        return
    reason = (
        "oneDNN's CPU kernels are off; this knob turns them on, which speeds up most convolutions "
        "and slows some."
    )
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
        does="Uses oneDNN's CPU kernels. By default, TensorFlow does so only on newer CPUs.",
        helps="Convolutions on a CPU limit the job, most of all with fused_batch_norm.",
        backfires="Some models slow down. It is read at import, so the first try takes longer.",
        hardware="An x86 or Arm CPU.",
    ),
    read=read,
    caution=caution,
    apply=apply,
    variable=VARIABLE,
    propose=propose,
    traits=Trait.ON_THE_MODEL | Trait.SWAPS_KERNELS | Trait.ROUNDS,
    effective=effective,
    position=2,
)
