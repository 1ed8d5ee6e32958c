"""Compares what two runs leave behind: their files, their saved models and their predictions."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from workbench.equivalence.figures import apart, gap_between, percent, tolerance
from workbench.equivalence.findings import Aspect, Finding, Kind
from workbench.outline.code import Site
from workbench.outline.recording import Figures, LoopRecord, ModelCall, Recording, SavedFile

# Other files may be logs, which reach the disk whenever a buffer is full.
CHECKPOINTS = (".keras", ".h5", ".hdf5", ".index", ".pb", ".npz", ".npy", ".pkl")
Settings = Mapping[str, Mapping[str, str]]  # of each callback, by its name
EXECUTION = ("jit_compile", "steps_per_execution", "run_eagerly")


def pattern_of(path: str) -> str:
    """Return a path without the words that may hold a time, a score or a random name."""
    return re.sub(r"[^\W_]*\d[^\W_]*", "*", path)


def _patterns(paths: Iterable[str]) -> Counter[str]:
    return Counter(map(pattern_of, paths))


def in_files(old: Recording, new: Recording, nudged: Recording | None) -> Iterator[Finding]:
    before, after, noisy = (_by_pattern(each) for each in (old, new, nudged or Recording()))
    for pattern, files in before.items():
        if not (others := after[pattern]):
            yield Finding(Aspect.FILES, f"{files[0].path} is no longer written.")
        elif len(others) < len(files):
            numbers = f"{len(others)} files like {files[0].path} are written, and not {len(files)}."
            yield Finding(Aspect.STEP, numbers)
        for at, (a, b) in enumerate(zip(files, others, strict=False)):
            yield from _in_model(a, b, next(iter(noisy[pattern][at:]), None) if nudged else None)
    if extra := [files[0].path for key, files in after.items() if files and key not in before]:
        text = f"The edited script also writes {', '.join(extra[:3])}."
        yield Finding(Aspect.FILES, text, Kind.REMARK)


def _by_pattern(recording: Recording) -> dict[str, list[SavedFile]]:
    files = defaultdict(list)
    for each in recording.files:
        files[pattern_of(each.path)].append(each)
    return files


def _in_model(old: SavedFile, new: SavedFile, nudged: SavedFile | None) -> Iterator[Finding]:
    if not ((old.settings or old.weights) and (new.settings or new.weights)):
        return  # one was not among those that were opened
    for key in {**new.settings, **old.settings}:
        if (was := old.settings.get(key, "absent")) != (now := new.settings.get(key, "absent")):
            name = key.replace("config.", "").replace("compile_", "")
            aspect = Aspect.EXECUTION if key.endswith(EXECUTION) else Aspect.SETTINGS
            yield Finding(aspect, f"in {old.path}, {name} is {now}, and not {was}.")
            if aspect is Aspect.SETTINGS:
                return
    if gap := _beyond_noise(old.weights, new.weights, nudged.weights if nudged else None):
        kind = Kind.DIFFERS if nudged else Kind.MAY_BE_ROUNDING
        yield Finding(Aspect.STEP, f"{old.path} holds other weights: {gap[0]} differs.", kind)


def _beyond_noise(old: Figures, new: Figures, nudged: Figures | None) -> tuple[str, float] | None:
    """Return the first figure that differs by more than rounding does, with its share."""
    noise = (
        max((gap_between(x, nudged.get(key)) for key, x in old.items()), default=0) if nudged else 0
    )
    for key, figure in {**new, **old}.items():
        if (share := gap_between(old.get(key), new.get(key))) > tolerance("output", noise):
            if figure.size == 1 and key in old and key in new:
                return apart(new[key].values[0], old[key].values[0]), share
            return figure.name, share
    return None


def in_callbacks(old: Settings, new: Settings) -> Iterator[Finding]:
    for name in {**old, **new}:
        if name not in old or name not in new:
            if name in old or not name.startswith("ModelCheckpoint"):  # one more file is no harm
                yield Finding(Aspect.STEP, f"{name} is {'gone' if name in old else 'new'}.")
            continue
        for key, was in old[name].items():
            if (now := new[name].get(key)) != was:
                yield Finding(Aspect.STEP, f"{name} has {key}={now}, and not {was}.")


def in_promptness(old: LoopRecord, new: LoopRecord) -> Iterator[Finding]:
    """Find a file that the original has written by some epoch's end, and the other has not."""
    seen_old, seen_new = set[str](), set[str]()
    for moment, paths in old.files.items():
        if moment not in new.files:
            continue
        written = _patterns(new.files[moment])
        seen_new |= set(written)
        for path in paths:
            pattern = pattern_of(path)
            is_first = pattern not in seen_old and pattern not in seen_new
            if is_first or (path.endswith(CHECKPOINTS) and pattern not in written):
                text = (
                    f"{path} is not written by the end of epoch {moment.epoch}, as it was before."
                )
                yield Finding(Aspect.FILES if is_first else Aspect.STEP, text)
                return
        seen_old |= set(_patterns(paths))


def in_outputs(
    old: Recording, new: Recording, nudged: Recording | None, place: Callable[[Site], str]
) -> Iterator[Finding]:
    """Compare each call of `predict` or `evaluate` with the original's on the same inputs."""
    others = _by_inputs(new)
    noisy = _by_inputs(nudged) if nudged else {}
    for (key, call), other in zip(_by_inputs(old).items(), _paired(old, new), strict=False):
        if other and other.name == call.name and other.rows != call.rows:
            numbers = f"{other.rows:,} results, and not {call.rows:,}"
            yield Finding(Aspect.EXAMPLES, f"{call.name} at {place(call.site)} gives {numbers}.")
            return
        if call.given is None or key not in others:
            continue
        noise = noisy[key].figures if key in noisy else None
        if gap := _beyond_noise(call.figures, others[key].figures, noise):
            how = gap[0] if gap[0] != call.name else f"results that are {percent(gap[1])} off"
            kind = Kind.DIFFERS if nudged else Kind.MAY_BE_ROUNDING
            yield Finding(Aspect.STEP, f"{call.name} at {place(call.site)} gives {how}.", kind)
            return


def _paired(old: Recording, new: Recording) -> Sequence[ModelCall | None]:
    return new.calls if len(old.calls) == len(new.calls) else [None] * len(old.calls)


def _by_inputs(recording: Recording) -> dict[tuple, ModelCall]:
    """Key each call by what it was given, and by how often that was given before."""
    counts: Counter[tuple] = Counter()
    keyed = {}
    for call in recording.calls:
        counts[key := (call.name.removesuffix("_on_batch"), call.given)] += 1
        keyed[(*key, counts[key])] = call
    return keyed
