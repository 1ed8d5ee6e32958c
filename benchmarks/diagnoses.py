"""Is the planted bottleneck named, do the suggestions help, and what does sampling cost?"""

import contextlib
import math
import statistics

import workbench as wb
from benchmarks.common import flower_photos, log, planted_bench
from workbench.diagnostics.sampling import Sampler
from workbench.measure.arm import Arm

COLUMNS = ("Planted", "Diagnosis", "Suggestions: measured gain (bound)", "Met")
FED = {"cache": True, "prefetch": True}
INPUT, COMPUTE, OVERHEAD = "input-bound", "compute-bound", "overhead-bound"
SAMPLED_PAIRS, SAMPLED_BLOCK_SECONDS = 200, 0.22


def _flowers(**job):
    return wb.Workbench(flower_photos(), **job)


# The job, its verdict, its slowest stage where input is the cause, and whether a knob can fix it.
JOBS = {
    "slow storage": (lambda: planted_bench("slow_storage"), "limited by storage", "read", True),
    "heavy decode": (lambda: planted_bench("large_photos"), INPUT, "decode", True),
    "heavy augmentation": (lambda: planted_bench("heavy_augmentation"), INPUT, "augment", True),
    "Python in the pipeline": (lambda: planted_bench("python_in_pipeline"), INPUT, "python", True),
    "an untuned pipeline": (_flowers, INPUT, "decode", True),
    "eager steps": (lambda: _flowers(tf_function=False, **FED), OVERHEAD, None, True),
    "a tiny batch": (lambda: _flowers(batch_size=1, **FED), OVERHEAD, None, True),
    "a heavy model": (lambda: _flowers(**{"model.width": 4}), COMPUTE, None, False),
    "none": (lambda: _flowers(**FED), COMPUTE, None, False),
}


def planted_bottlenecks():
    for name, (make, verdict, stage, fixable) in JOBS.items():
        with make() as bench:
            diagnosis = bench.run().profile.diagnosis
            log(name, diagnosis.summary)
            bench.watch(lambda progress: progress.phase == "verdict" and bench.stop())
            tried = [
                (advice, bench.compare({}, {advice.knob: advice.value}, 15 if fixable else 5))
                for advice in diagnosis.suggestions
            ]
        slowest = diagnosis.stages[0].name if stage else None
        named = (diagnosis.verdict, slowest) == (verdict, stage)
        fixed = not fixable or any(result.verdict == "faster" for _, result in tried)
        bounded = all(
            (result._gain[1] or 0) <= (advice.max_gain or math.inf) for advice, result in tried
        )
        gains = (
            f"`{advice.knob}` {result._gain[0]:.2f}x "
            + (f"({advice.max_gain:.3g}x)" if advice.max_gain else "(no bound)")
            for advice, result in tried
        )
        found = ", ".join(filter(None, [diagnosis.verdict, slowest]))
        yield name, found, ", ".join(gains) or "none", named and fixed and bounded


def sampler_cost():
    """One worker, with the sampler on and off in turns."""
    with _flowers(**FED) as bench, bench._session.working() as context, context.device_lock():
        bench._session.job.refresh(context)
        side = Arm(bench._session.job.plan(bench._session.knobs, context), context.on_wait)
        context.warm_up([side])
        logs = []
        for pair in range(SAMPLED_PAIRS):
            rates = {}
            for sampled in (True, False)[:: 1 if pair % 2 else -1]:
                with Sampler(side.worker.pid) if sampled else contextlib.nullcontext():
                    block = side.block(SAMPLED_BLOCK_SECONDS)
                rates[sampled] = block.examples / block.seconds
            logs.append(math.log(rates[False] / rates[True]))
    cost, error = statistics.mean(logs), 1.96 * statistics.stdev(logs) / math.sqrt(len(logs))
    yield "Throughput lost to the samplers", "under 2%", f"{cost:.1%} ± {error:.1%}", cost < 0.02
