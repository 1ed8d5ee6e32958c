"""The samples and counts of a run in their order, so that a stretch of them can be repeated."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from workbench.outline import parts
from workbench.outline.whole_run import Activity, Count
from workbench.runtime import clock

Key = Activity | Count


class Mark(NamedTuple):
    """A moment of the run."""

    entries: int  # in the ledger by then
    real: float
    projected: float  # the seconds that had been skipped by then
    stalled: float  # and those that tf.data had stalled for

    @property
    def clock(self) -> float:
        """The time that it would be if nothing had been skipped."""
        return self.real + self.projected


class Ledger:
    """Seconds by `Activity`, and numbers by `Count`. Any thread may add to it."""

    def __init__(self, now: Callable[[], float] = clock.now) -> None:
        self.now = now
        self.projected = self._stalled = 0.0
        self._entries: list[tuple[Key, float]] = []
        self._keys: dict[Key, Key] = {}  # one copy of each, since a run may take hours

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, key: Key, amount: float = 1.0) -> None:
        self._entries.append((self._keys.setdefault(key, key), amount))

    def mark(self) -> Mark:
        return Mark(len(self._entries), self.now(), self.projected, self._stalled)

    def totals(self, start: Mark | None = None, end: Mark | None = None) -> dict[Key, float]:
        totals: dict[Key, float] = defaultdict(float)
        for key, amount in self._entries[start and start.entries : end and end.entries]:
            totals[key] += amount
        return totals

    def repeat(self, start: Mark, end: Mark, seconds: float, times: float) -> None:
        """Add a stretch again: its samples scaled to `seconds`, and its counts `times` over."""
        totals = self.totals(start, end)
        self.project({key: x for key, x in totals.items() if isinstance(key, Activity)}, seconds)
        for key, count in totals.items():
            if isinstance(key, Count):
                self.add(key, times * count)

    def project(self, shares: Mapping[Activity, float], seconds: float) -> None:
        """Add seconds that were skipped, divided among these activities."""
        whole = sum(shares.values())
        for activity, share in shares.items():
            self.add(activity, seconds * share / whole)
        self.projected += seconds

    def samples(
        self, start: Mark, end: Mark | None = None
    ) -> Iterator[tuple[int, Activity, float]]:
        """Yield the samples of a stretch, each with its position."""
        entries = self._entries[start.entries : end and end.entries]
        for at, (key, amount) in enumerate(entries, start.entries):
            if isinstance(key, Activity):
                yield at, key, amount

    def samples_outside_loops(self, seconds: float) -> Iterator[tuple[int, Activity]]:
        """Yield the samples of the last seconds, the latest first, back to a training loop."""
        for at in reversed(range(len(self._entries))):
            key, amount = self._entries[at]
            if isinstance(key, Activity):
                if key.loop or (seconds := seconds - amount) < 0:
                    return
                yield at, key

    def relabel(self, at: int, activity: Activity) -> None:
        self._entries[at] = (self._keys.setdefault(activity, activity), self._entries[at][1])

    def count_as_stall(self, since: Mark) -> None:
        self._stalled += self.now() - since.real
        for at, activity, _ in self.samples(since):
            self.relabel(at, activity._replace(part=parts.STALLS, fixed=False))

    def drop_wait(self, seconds: float) -> None:
        """Remove the samples of the last seconds, and those before them on the same lines."""
        entries, last = self._entries, None
        while entries and isinstance(key := entries[-1][0], Activity):
            if seconds <= 0 and key.lines != last:
                break
            seconds, last = seconds - entries.pop()[1], key.lines
