from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.calls import GROUP
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import CallEdit, Code, Obstacle
from workbench.outline.job import JobFacts, RepeatedCall
from workbench.outline.outline import Outline
from workbench.outline.parts import RETRACING


def check(job: JobFacts) -> None:
    needs.script(job)
    if not any(each.numbers for each in job.repeated_calls):
        raise Obstacle("No tf.function was seen to get a Python number that changes.")


def apply(outline: Outline, value: str) -> Outline:
    def edit(each: RepeatedCall) -> CallEdit:
        arguments = {
            name: Code(f"tf.constant({{{name}}}, tf.{value if kind is int else 'float32'})")
            for name, kind in each.numbers.items()
        }
        comment = f"Given a Python number, {each.call.name} would be traced for each new value."
        return CallEdit(each.call, arguments, comment=comment, traces_once=True)

    return outline.with_call_edits(*(edit(x) for x in outline.job.repeated_calls if x.numbers))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if (share := found.avoidable.get(RETRACING)) and not found.config.get("tensor_arguments"):
        reason = (
            f"Tracing again for each new Python number takes {share:.0%} of the program; this "
            "knob passes a tensor instead."
        )
        yield Proposal({"tensor_arguments": "float32"}, share, reason)
        if any(int in each.numbers.values() for each in outline.job.repeated_calls):
            yield Proposal({"tensor_arguments": "int32"}, share)  # for a step that fails on floats


KNOB = Knob(
    "tensor_arguments",
    GROUP,
    OneOf((False, "float32", "int32")),
    False,
    Card(
        does=(
            "Passes a tensor where a tf.function gets a changing Python number. Integers get this "
            "type, other numbers float32."
        ),
        helps="A step takes the epoch or a rate, and is retraced for each value.",
        backfires="Arithmetic with floats needs 'float32', and an index needs 'int32'.",
    ),
    check=check,
    apply=apply,
    propose=propose,
    remedies="limited by recompiling",
    traits=Trait.WHOLE_PROGRAM | Trait.ROUNDS,
    position=3,
)
