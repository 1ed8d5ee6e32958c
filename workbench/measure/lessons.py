"""What recent comparisons have shown, so that advice neither repeats nor undoes them."""

from collections import deque
from typing import Any

from workbench.knobs.checklist import changes_between
from workbench.knobs.knob import Config
from workbench.measure.results import Comparison

REMEMBERED = 12


class Lessons:
    def __init__(self) -> None:
        self._results: deque[Comparison] = deque(maxlen=REMEMBERED)

    def add(self, result: Comparison) -> None:
        self._results.append(result)

    def rule_out(self, config: Config, knob: str, value: Any) -> bool:
        """Whether this change from `config` was measured to gain nothing. The latest decides."""
        for result in reversed(self._results):
            if knob not in result.changes:
                continue
            old, new = result.changes[knob]
            if result.verdict == "faster":
                if _alike(config[knob], new) and _alike(value, old):
                    return True
            elif len(result.changes) > 1:  # another of the knobs may be to blame
                continue
            if _alike(config[knob], old) and _alike(value, new):
                # Once something else has changed, a tie may come out otherwise.
                tied = result.verdict != "faster" and not changes_between(
                    result.before.config, config
                )
                return tied or result.verdict in ("slower", "failed")
        return False


def _alike(one: Any, other: Any) -> bool:
    """Whether two values of a knob are the same.

    A count that is switched on is stored as "auto".
    """
    return one == other or (one, other) in ((True, "auto"), ("auto", True))
