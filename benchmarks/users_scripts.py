"""Users' own scripts: how soon a verdict comes, how true the account is, and what tuning gains."""

import os
import time
from statistics import geometric_mean, median

import workbench as wb
from benchmarks.common import RESULTS, Clock, flower_photos, log, wait_until_idle
from benchmarks.expert import expert_text
from benchmarks.whole_runs import SCRIPTS, chosen_names, copy_of, run_whole

ACCOUNT_COLUMNS = (
    "Script", "Run alone", "`epoch_seconds` / true", "Interval",
    "Largest cost", "First suggestion", "Its gain (bound)", "Verdict in", "Sooner than a run",
)  # fmt: skip
TUNING_COLUMNS = (
    "Script", "As written", "Expert", "Tuned", "Tuned / expert",
    "Scores: written, tuned", "Knobs",
)  # fmt: skip
TUNING_SECONDS = 120
IDENTICAL_COMPARISONS = 40


def bench_on(name, text=None):
    file, arguments = copy_of(name, text)
    return wb.Workbench(script=file, args=arguments)


def refilling_bench():
    os.environ["PHOTOS"], file = flower_photos(), SCRIPTS / "shuffle_refill.py"
    return wb.Workbench(dataset=f"{file}:shuffle_refill", model=f"{file}:cnn")


def accounts():
    for name in chosen_names(also=["shuffle_refill"]):
        alone = run_whole(name)
        with refilling_bench() if name == "shuffle_refill" else bench_on(name) as bench:
            run = bench.run()
            log(run, run.profile, sep="\n")
            advice = run.profile.diagnosis.suggestions[0]
            wait_until_idle(bench)
            clock = Clock(bench, skip_profile=True)
            result = bench.toggle({advice.knob: advice.value})
            log(result)
        repeated = {part: s for part, s in run.breakdown.items() if part != "set-up"}
        bound = f"{advice.max_gain:.1f}x" if advice.max_gain else "none"
        yield (
            f"`{name}`",
            f"{alone.seconds:.0f} s",
            f"{run.epoch_seconds / alone.epoch_seconds:.2f}",
            f"±{run.high / run.examples_per_second - 1:.0%}" if run.high else "none",
            max(repeated, key=repeated.get),
            f"`{advice.knob}`",
            f"{result.run_speedup:.1f}x, {result.verdict} ({bound})",
            f"{clock.at['verdict']:.1f} s",
            f"{alone.seconds / clock.at['verdict']:.1f}x",
        )


def identical_scripts():
    """Each comparison has two new workers."""
    names, false = chosen_names(), 0
    for number in range(IDENTICAL_COMPARISONS):
        with bench_on(names[number % len(names)]) as bench:
            Clock(bench, skip_profile=True)
            result = bench.compare({}, {}, seconds=float(os.environ.get("SECONDS_EACH", 15)))
            log(names[number % len(names)], result.sentence)
        false += result.verdict in ("faster", "slower")
    yield "False verdicts on identical scripts", "at most 2 in 40", f"{false} in 40", false <= 2


def tuned_scripts():
    """REPEATS in the environment sets how often each version runs, each time with another seed."""
    ratios = []
    for name in chosen_names():
        began, written = time.monotonic(), (SCRIPTS / f"{name}.py").read_text()
        with bench_on(name) as bench:
            tuning, tuned = bench.tune(TUNING_SECONDS), bench.script()
            took = f"in {time.monotonic() - began:.0f} s"
            log(tuning, *tuning.trials, "Each alone:", *tuning.worth, took, sep="\n")
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / f"{name}_tuned.py").write_text(tuned)
        texts = (written, expert_text(name, written), tuned)
        rounds = [
            [
                run_whole(name, text.replace("random_seed(0)", f"random_seed({seed})"))
                for text in texts
            ]
            for seed in range(int(os.environ.get("REPEATS", 3)))
        ]
        versions = list(zip(*rounds, strict=True))
        plain, expert, ours = (median(run.seconds for run in runs) for runs in versions)
        ratios.append(expert / ours)
        yield (
            f"`{name}`",
            f"{plain:.0f} s",
            f"{plain / expert:.2f}x",
            f"{plain / ours:.2f}x",
            f"{expert / ours:.2f}",
            ", ".join(_spread([run.score for run in runs]) for runs in versions[::2]),
            ", ".join(f"`{knob}`" for knob in tuning.changes),
        )
    yield "Geometric mean", "", "", "", f"{geometric_mean(ratios):.2f}", "", ""


def retuned_scripts():
    """Of the scripts that `script_tuning` left in the results."""
    for name in chosen_names():
        tuned = (RESULTS / f"{name}_tuned.py").read_text()
        with bench_on(name, tuned) as bench:
            changes, again = bench.tune(TUNING_SECONDS / 2).changes, bench.script()
        gain = run_whole(name, tuned).seconds / run_whole(name, again).seconds if changes else 1.0
        found = f"{gain:.2f}x, with {', '.join(changes)}" if changes else "unchanged"
        yield f"`{name}`, tuned again", "never slower", found, gain > 0.95


def _spread(scores):
    return " to ".join(dict.fromkeys(f"{each:.3f}" for each in (min(scores), max(scores))))
