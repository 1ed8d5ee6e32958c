"""The knobs most likely to help, each with its reason, its likely gain and a bound on that."""

from dataclasses import dataclass, replace
from typing import Any

from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.limits import Limit
from workbench.knobs.checklist import BUILT_IN, Checklist, names_with
from workbench.knobs.knob import Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline

SHOWN = 3
# A rate that comes without an interval is given this much room before it is used as a bound.
UNPAIRED_NOISE = 1.2
LEAST_GAIN = 1.05  # a comparison calls anything smaller "same"
LEAST_SAVING, MOST_SAVING = 0.03, 0.8
LOOSE = 3  # a bound that is this many times the likely gain says nothing
SHORTEST_TIMED_BATCH = 1e-3  # a quicker pipeline's own rate is mostly that of Python's fetch
TINY_BATCH = 4


@dataclass(frozen=True)
class Suggestion:
    """A knob to try. Gains are speed-ups, or None where the measurements do not tell.

    For a user's program they are from start to exit. `max_gain` leaves room for the noise in what
    was measured, so it may exceed the ceiling that is drawn, and no sentence gives it.
    """

    knob: str
    value: Any
    reason: str
    max_gain: float | None
    expected_gain: float | None = None  # a rough estimate
    for_the_cause: bool = True  # or else it helps with another part than the diagnosis names

    @property
    def gain(self) -> str:
        """The likely gain in words. Empty if it is not known."""
        return f"about {self.expected_gain:.1f}x faster" if self.expected_gain else ""

    def __str__(self) -> str:
        gain = f" ({self.gain})" if self.gain else ""
        return f"{self.knob}={self.value!r}{gain}: {self.reason}"


def input_bound(evidence: Evidence, found: Findings, gpu_busy: float | None) -> float | None:
    """Return the most that faster input could gain: up to synthetic data, or the GPU's limit.

    It might take away all of an epoch's start and of its validation, but none of its callbacks.
    """
    rate = evidence.examples_per_second
    if evidence.ceiling and rate:
        ceiling = evidence.ceiling_high or evidence.ceiling * UNPAIRED_NOISE
        left = min(rate / ceiling, 1 - (evidence.input_wait or 0.0))
    elif gpu_busy:
        left = gpu_busy
    else:
        return None
    left = left * found.training_share + found.callbacks_share
    return 1 / left if left > 0 else None


def pipeline_bound(evidence: Evidence, batch_size: int | None) -> float | None:
    """Return the most that a faster model could gain, since a job cannot outrun its pipeline."""
    alone, job = evidence.pipeline_rate, evidence.examples_per_second
    if not (alone and job) or (batch_size and batch_size / alone < SHORTEST_TIMED_BATCH):
        return None
    return max(1.0, alone * UNPAIRED_NOISE / job)


def suggest(
    found: Findings, evidence: Evidence, limit: Limit, on_gpu: bool, batch_size: int | None
) -> tuple[tuple[Suggestion, ...], str]:
    """The knobs that the job can use and has not turned on, the likeliest first.

    With them comes what to change by hand, if none of them bears on the limit.
    """
    outline = outline_of(evidence, on_gpu, batch_size)
    checklist = Checklist(BUILT_IN)
    ranked, obstacles, remedied = [], [], False
    for proposal in checklist.propose(outline, found):
        if not proposal.reason or len(proposal.knobs) > 1 or proposal.saving < LEAST_SAVING:
            continue
        [(knob, value)] = proposal.knobs.items()
        if (value is True and knob in found.knobs_on) or evidence._ruled_out(knob, value):
            continue
        bears = checklist[knob].remedies == limit.verdict or _bears_on(limit, knob, proposal)
        if evidence.available is not None and knob not in evidence.available:
            if bears and (obstacle := evidence._obstacles.get(knob)):
                obstacles.append(f"The knob {knob} cannot do that here. {obstacle}")
            continue
        suggestion = _suggestion(proposal, found, evidence)
        if suggestion and (bears or proposal.saving >= limit.cost / 2):
            remedied |= bears
            suggestion = replace(suggestion, for_the_cause=bears)
            # It changes what is learnt, so a knob that does not comes first.
            traits = checklist[knob].traits
            retunes = Trait.SETS_THE_RATE in traits and (batch_size or 0) > TINY_BATCH
            weight = 0.25 if retunes or Trait.STOPS_EARLY in traits else 1.0
            ranked.append((weight * proposal.saving * _scope(knob, found), suggestion))
    ranked.sort(key=lambda each: -each[0])
    by_hand = "" if remedied else " ".join([limit.remedy, *obstacles[:1]]).strip()
    return tuple(suggestion for _, suggestion in ranked[:SHOWN]), by_hand


def outline_of(evidence: Evidence, on_gpu: bool, batch_size: int | None) -> Outline:
    """Return the job's outline. A trace may come from any program, of which little is known."""
    hardware = Hardware(evidence.cores or 2, gpu="GPU" if on_gpu else None)
    return evidence._outline or Outline(JobFacts(hardware), batch_size=batch_size)


def _scope(knob: str, found: Findings) -> float:
    """Return the share of the whole that a proposal's saving is a share of."""
    is_of_epoch = knob not in names_with(Trait.WHOLE_PROGRAM)
    return found.program_share if is_of_epoch and found.program_share is not None else 1.0


def _bears_on(limit: Limit, knob: str, proposal: Proposal) -> bool:
    if limit.beats_knobs:
        return False
    return limit.in_the_step or (
        knob not in names_with(Trait.ON_THE_MODEL) and proposal.saving >= limit.cost / 5
    )


def _suggestion(proposal: Proposal, found: Findings, evidence: Evidence) -> Suggestion | None:
    [(knob, value)] = proposal.knobs.items()
    bound = min(filter(None, proposal.bounds), default=None)
    likely = 1 / (1 - min(proposal.saving, MOST_SAVING))
    if bound is not None:
        if bound < LEAST_GAIN:
            return None
        likely = min(likely, bound)
    rate, ceiling = evidence.examples_per_second, evidence.ceiling
    if rate and ceiling and found.input_bound in proposal.bounds:
        left = min(1.0, rate / ceiling) * found.training_share + found.callbacks_share
        likely = min(likely, 1 / left) if left else likely

    def overall(gain: float) -> float:
        return 1 / (1 - _scope(knob, found) * (1 - 1 / gain))

    predictable = knob not in names_with(Trait.SWAPS_KERNELS) | names_with(Trait.WHOLE_PROGRAM)
    return Suggestion(
        knob,
        value,
        proposal.reason,
        max_gain=overall(bound) if bound and bound < LOOSE * likely else None,
        expected_gain=overall(likely) if predictable and overall(likely) >= LEAST_GAIN else None,
    )
