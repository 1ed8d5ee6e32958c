"""Arithmetic on stretches of time. Except for `merge`, arguments are sorted and disjoint."""

from collections.abc import Iterable, Sequence

TimeSpan = tuple[float, float]
Spans = tuple[TimeSpan, ...]


def merge(spans: Iterable[TimeSpan], gap: float = 0.0) -> Spans:
    """The union of any spans, sorted. Gaps no longer than `gap` are closed."""
    merged: list[TimeSpan] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1] + gap:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif end > start:
            merged.append((start, end))
    return tuple(merged)


def length(spans: Iterable[TimeSpan]) -> float:
    return sum(end - start for start, end in spans)


def intersect(first: Sequence[TimeSpan], second: Sequence[TimeSpan]) -> Spans:
    overlaps = []
    i = j = 0
    while i < len(first) and j < len(second):
        start, end = max(first[i][0], second[j][0]), min(first[i][1], second[j][1])
        if start < end:
            overlaps.append((start, end))
        if first[i][1] < second[j][1]:
            i += 1
        else:
            j += 1
    return tuple(overlaps)


def subtract(spans: Sequence[TimeSpan], holes: Sequence[TimeSpan]) -> Spans:
    edges = [float("-inf"), *(edge for hole in holes for edge in hole), float("inf")]
    return intersect(spans, list(zip(edges[::2], edges[1::2], strict=True)))
