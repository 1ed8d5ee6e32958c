"""Decides from the judge's findings whether a set of knobs may be handed over."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.equivalence.findings import Aspect, Equivalence, Finding, Kind, verdict_of
from workbench.jobs.job import Review
from workbench.jobs.script.judging import Judgement
from workbench.knobs.knob import Knob, Trait
from workbench.outline.code import Site

MOST_REASONS = 3
# What a knob that changes learning is there to change.
LEARNING = Aspect.STEP | Aspect.BATCHES | Aspect.SETTINGS | Aspect.EXECUTION
EXACT = "exact=True (--exact) keeps only edits that leave the results identical."


def accepted_for(learning: Sequence[Knob], changes_data: bool) -> Aspect:
    """Return the differences that the user has asked for, by setting these knobs."""
    accepted = LEARNING if learning else Aspect.NONE
    for knob in learning:
        if Trait.RESHAPES in knob.traits:
            accepted |= Aspect.SHAPES
        if Trait.REPLACES_INPUTS in knob.traits and changes_data:
            accepted |= Aspect.FRESHNESS | Aspect.ORDER
    return accepted


def review_of(
    judged: Sequence[tuple[Judgement, Aspect]],
    changed: Sequence[Knob],
    place: Callable[[Site], str],
) -> Review:
    """Word the judgements of each part of an edit, each with the differences that it may have."""

    def worded(findings: Sequence[Finding]) -> list[str]:
        return list(dict.fromkeys(_sentence(each, place) for each in findings))

    findings = [each for judgement, _ in judged for each in judgement.findings]
    objections = [
        each
        for judgement, accepted in judged
        for each in judgement.findings
        if each.is_objection and each.aspect not in accepted
    ]
    objections.sort(key=lambda each: not each.differs)
    identical = all(judgement.identical for judgement, _ in judged)
    notes = worded([each for each in findings if not each.is_objection])
    if not any(knob.card.changes_learning for knob in changed):
        notes += _on_last_digits(changed, identical)
    reasons = worded([each for each in findings if each.kind is not Kind.REMARK])
    return Review(
        Equivalence(verdict_of(findings), tuple(reasons)),
        "\n".join(worded(objections)[:MOST_REASONS]) or None,
        tuple(notes),
        identical,
    )


def review_of_versions(judgement: Judgement, place: Callable[[Site], str]) -> Review:
    """Word the judgement of the user's own edit, who knows how they have asked it to be run."""
    findings = tuple(each for each in judgement.findings if each.aspect is not Aspect.EXECUTION)
    review = review_of([(replace(judgement, findings=findings), Aspect.NONE)], (), place)
    remarks = (_sentence(each, place) for each in findings if each.kind is Kind.REMARK)
    surest = (_sentence(each, place) for each in findings if each.differs)
    reasons = tuple(dict.fromkeys((*surest, *review.equivalence.reasons)))
    return Review(replace(review.equivalence, reasons=reasons), notes=tuple(remarks))


def _sentence(finding: Finding, place: Callable[[Site], str]) -> str:
    if finding.text[0].isupper():
        return finding.text
    where = f"in the loop at {place(finding.loop)}, " if finding.loop else ""
    return f"With these edits, {where}{finding.text}"


def _on_last_digits(changed: Sequence[Knob], identical: bool) -> list[str]:
    results = "so a seeded run will not repeat its earlier results exactly."
    if rounding := [knob.name for knob in changed if Trait.ROUNDS in knob.traits]:
        verb = "rounds" if len(rounding) == 1 else "round"
        return [f"{' and '.join(rounding)} {verb} numbers differently, {results} {EXACT}"]
    if identical:
        return []
    return [f"The edits change the data order, the random draws or the rounding, {results} {EXACT}"]
