import math
import re
from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.epochs.continuous_epochs import steps_per_call
from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Trait
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.values import Integer
from workbench.outline.code import Obstacle, Opaque
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline

CALL_SECONDS = 0.0012  # about what `fit` spends in Python around each call, on one core
LONGEST_CALL_SECONDS, MOST = 0.25, 64  # so that the progress bar still moves
STEPPING = (".fit", ".evaluate", ".predict")
BATCH_HOOK = re.compile(r"on_(train_|test_)?batch_(begin|end)")


def check(job: JobFacts) -> None:
    if job.kind != "script":
        return
    fit = needs.fit_call(job)
    advice = "{} acts on each batch, and would be called only once for several."
    for callback in job.callbacks:
        if callback.each_batch:
            raise Obstacle(advice.format(callback.name), callback.site or fit.site)
    # Later calls share the compiled model, so their callbacks and numbers of steps count too.
    keywords = [(name, call.site) for call in job.source.calls for name in call.arguments]
    for name, site in (*job.source.functions, *keywords) if job.calls_of(".fit") else ():
        if BATCH_HOOK.fullmatch(name):
            raise Obstacle(advice.format("This"), site)
    for call in (each for each in job.source.calls if each.name in STEPPING):
        for name in ("steps", "steps_per_epoch", "validation_steps"):
            if call.arguments.get(name) not in (None, Opaque("builtins.len")):
                advice = f"With several steps in a call, Keras would run past {name} here."
                raise Obstacle(advice, call.site)


def check_value(outline: Outline, value: int) -> None:
    job = outline.job
    for name, data in (("steps_per_epoch", job.train), ("validation_steps", job.validation)):
        given = outline.fit.get(name) if job.fit and job.fit.arguments.get(name) else None
        if isinstance(given, int) and given % value and given != data.batches:
            advice = (
                f"With steps_per_execution={value}, Keras would run past {name}={given}. "
                f"Choose a number that divides {given}."
            )
            raise Obstacle(advice, job.loop_site)


def apply(outline: Outline, value: int) -> Outline:
    return outline.with_compile(steps_per_execution=value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if found.config.get("steps_per_execution") != 1:
        return
    saving, reason, steps = 0.04 * found.step_cost, "", 8
    overhead = 0.3 * found.overhead if found.overhead >= 0.25 else 0.0
    if found.step_seconds:
        saving = 0.0  # it is known, so a long step is not worth a trial
        overhead = min(0.8, CALL_SECONDS / found.step_seconds) * found.stepping_share
        wanted = min(LONGEST_CALL_SECONDS / found.step_seconds, found.steps or MOST, MOST)
        steps = max(2, 2 ** int(math.log2(max(wanted, 1))))
    if "tf_function" in found.knobs_on and overhead >= 0.05:
        reason = "Steps are short, and each one returns to Python."
    saving = max(saving, overhead) if "tf_function" in found.knobs_on else saving
    if isinstance(length := outline.fit.get("steps_per_epoch"), int) and outline.endless:
        steps = steps_per_call(length, steps)  # or Keras would run past the end of the epoch
    largest = {"steps_per_execution": found.steps} if found.steps else {}
    yield Proposal({"steps_per_execution": steps}, saving, reason, (), KERNEL_CHOICES, largest)


KNOB = Knob(
    "steps_per_execution",
    GROUP,
    Integer(1),
    1,
    Card(
        does="Runs this many steps in each call from Python.",
        helps="Steps are so short that returning to Python, and syncing the device, shows.",
        backfires="Callbacks run less often, and the wait for input can no longer be timed.",
    ),
    read=lambda outline: outline.compile.get("steps_per_execution", 1),
    check=check,
    apply=apply,
    check_value=check_value,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, _: k["steps_per_execution"] > 1 and not k["tf_function"],
            "steps_per_execution above 1 loops inside a graph, so it needs tf_function=True.",
        ),
    ),
    traits=Trait.ON_THE_MODEL,
    held={Purpose.SCALING: 1, Purpose.RANGE_TEST: 1},
    position=1,
)
