"""The commands that run a study of many measurements."""

from argparse import Namespace
from typing import Any

from workbench.cli.commands import Answer, open_bench, parsed_knobs
from workbench.errors import WorkbenchError

OWN_SWEEPS = {
    "threads": "intra_op_threads",
    "alignment": "batch_size",
    "conv_alignment": "batch_size",
}


def sweep(args: Namespace) -> Answer:
    with open_bench(args, set_knobs=True) as bench:
        grid: dict[str, Any] = {}
        for name, sign, values in (each.partition("=") for each in args.knob):
            like = OWN_SWEEPS.get(name, name)  # a knob that takes the same values
            parsed = (parsed_knobs(bench, [f"{like}={x}"])[like] for x in values.split(","))
            grid[name] = list(parsed) if sign else None
        if len(grid) == 1:
            result = bench.sweep(*grid.popitem(), seconds=args.seconds)
        else:
            result = bench.sweep(grid, seconds=args.seconds)
    return Answer(str(result), result.to_dict(), failed=not result.measured)


def race(args: Namespace) -> Answer:
    if not args.set and args.against is None:
        raise WorkbenchError(
            "A race needs two versions to compare. Give a knob in --set, or --against."
        )
    rules = _given(args, "accuracy", "metric", "seeds", "epochs", "seconds", "price_per_hour")
    with open_bench(args) as bench:
        before = parsed_knobs(bench, args.base)
        after = before | parsed_knobs(bench, args.set)
        result = bench.race(before, after, against=args.against, **rules)
    return Answer(str(result), result.to_dict(), failed=bool(result.error))


def lr(args: Namespace) -> Answer:
    with open_bench(args, set_knobs=True) as bench:
        result = bench.find_lr(**_given(args, "steps"))
    return Answer(str(result), result.to_dict(), failed=bool(result.error))


def scaling(args: Namespace) -> Answer:
    with open_bench(args, set_knobs=True) as bench:
        result = bench.scaling(**_given(args, "replicas", "distribute", "seconds", "gigabits"))
    return Answer(str(result), result.to_dict(), failed=not result.measured)


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}
