from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.outputs import GROUP
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import Integer
from workbench.outline.code import CallEdit
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.parts import callback_part

RARER = 10


def read(outline: Outline) -> int:
    boards = (each for each in outline.job.callbacks if each.name == "TensorBoard")
    return next((int(each.arguments.get("histogram_freq") or 0) for each in boards), 0)


def check(job: JobFacts) -> None:
    needs.callback(job, "TensorBoard")


def apply(outline: Outline, value: int) -> Outline:
    call = needs.callback(outline.job, "TensorBoard").call
    return outline.with_call_edits(CallEdit(call, {"histogram_freq": value}))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share, every = found.avoidable.get(callback_part("TensorBoard")), read(outline)
    if share and every and found.config.get("histogram_freq") == every:
        reason = f"TensorBoard takes {share:.0%} of the program; this knob logs fewer histograms."
        yield Proposal({"histogram_freq": RARER * every}, share * (1 - 1 / RARER), reason)


KNOB = Knob(
    "histogram_freq",
    GROUP,
    Integer(0),
    0,
    Card(
        does=(
            "Makes TensorBoard log the weights' histograms and images every so many epochs. 0 is "
            "never."
        ),
        helps="The weights are large, and the epochs short.",
        backfires="The logs hold less. The model is the same.",
        changes_learning=True,
    ),
    read=read,
    check=check,
    apply=apply,
    propose=propose,
    remedies="limited by a callback",
    traits=Trait.WHOLE_PROGRAM,
    position=1,
)
