"""What a comparison of two versions of a program gives back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.common.masking import mask
from workbench.errors import format_bytes
from workbench.jobs.job import Job
from workbench.knobs.knob import Config
from workbench.measure import sentences
from workbench.measure.results import Comparison
from workbench.studies.versions.lines import LineChange

LINES_SHOWN = 4


class Side(NamedTuple):
    """A version of the program that stays as it is, and the knobs on top of it."""

    job: Job
    knobs: Config


@dataclass(frozen=True, repr=False)
class VersionComparison(Comparison):
    """Two versions of a program, each run from start to exit.

    `speedup` is `run_speedup`, and `pairs` counts the runs of each. `changes` has one of the keys
    "against", "edit" and "apply", with the earlier version's name and the later one's.
    """

    line_changes: tuple[LineChange, ...] = ()  # the largest first
    command: str = ""  # that repeats it, where one can
    _sides: tuple[Side, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        reasons = self.equivalence.reasons if self.equivalence else ()
        lines = [self.sentence, *reasons[1 : sentences.MOST_REASONS]]
        if self.line_changes:
            lines.append("Where time was won (-) and lost (+):")
        for each in self.line_changes[:LINES_SHOWN]:
            change = f"{'+' if each.after > each.before else '-'}"
            change += sentences.duration(abs(each.after - each.before))
            lines.append(f"{change:>10}  {each.place}  {sentences.shortened(mask(each.text))}")
            if each.cause:
                lines.append(
                    f"{'':12}{'Now' if each.after > each.before else 'Before'}: {each.cause}"
                )
        memory = [
            f"Peak {name}: {format_bytes(new)} against {format_bytes(old)}."
            for name, old, new in (
                ("memory", self.before.peak_memory, self.after.peak_memory),
                ("GPU memory", self.before.peak_gpu_memory, self.after.peak_gpu_memory),
            )
            if old and new and self.pairs
        ]
        lines += [" ".join(memory), *self.warnings, *self.notes]
        if self.equivalence and self.equivalence.verdict == "differs" and not self.error:
            how = (
                self.command.replace(" compare ", " race ", 1) or "bench.race(against=this result)"
            )
            lines.append(f"To see which version reaches a score sooner, race them: {how}")
        elif self.command:
            lines.append(f"To repeat this: {self.command}")
        return "\n".join(filter(None, lines))
