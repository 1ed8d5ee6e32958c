import math
from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.epochs.continuous_epochs import ordinary, steps_per_call
from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Trait
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.values import Integer
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline

CALL_SECONDS = 0.0012  # about what `fit` spends in Python around each call, on one core
LONGEST_CALL_SECONDS, MOST = 0.25, 64  # so that the progress bar still moves


def check(job: JobFacts) -> None:
    if job.kind != "script":
        return
    fit = needs.fit_call(job)
    for callback in job.callbacks:
        if callback.each_batch:
            advice = f"{callback.name} acts on each batch, so steps_per_execution must stay 1."
            raise Obstacle(advice, callback.site or fit.site)
    for data, steps in ((job.train, "steps_per_epoch"), (job.validation, "validation_steps")):
        is_sized = not data.stages or data.batches or fit.arguments.get(steps)
        if job.dialect.groups_sized_data and not is_sized:
            advice = f"{job.dialect.name} must know the data's length for this. Give fit {steps}."
            raise Obstacle(advice, fit.site)


def apply(outline: Outline, value: int) -> Outline:
    return outline.with_compile(steps_per_execution=value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if found.config.get("steps_per_execution") != 1 or found.steps == 1:
        return
    saving, reason, steps = 0.04 * found.step_cost, "", 8
    overhead = 0.3 * found.overhead if found.overhead >= 0.25 else 0.0
    if found.step_seconds:
        saving = 0.0  # it is known, so a long step is not worth a trial
        overhead = min(0.8, CALL_SECONDS / found.step_seconds) * found.stepping_share
        wanted = min(LONGEST_CALL_SECONDS / found.step_seconds, ordinary(found.steps or MOST), MOST)
        steps = max(2, 2 ** int(math.log2(max(wanted, 1))))
    if "tf_function" in found.knobs_on and overhead >= 0.05:
        reason = (
            "Steps are short, and each one returns to Python; this knob runs several steps in "
            "each call."
        )
    saving = max(saving, overhead) if "tf_function" in found.knobs_on else saving
    if isinstance(length := outline.fit.get("steps_per_epoch"), int) and outline.endless:
        steps = ordinary(steps_per_call(length, steps))  # or the script would settle for fewer
    largest = {"steps_per_execution": min(ordinary(found.steps), MOST)} if found.steps else {}
    yield Proposal({"steps_per_execution": steps}, saving, reason, (), KERNEL_CHOICES, largest)


KNOB = Knob(
    "steps_per_execution",
    GROUP,
    Integer(1),
    1,
    Card(
        does=(
            "Runs this many steps in each call from Python. In a script it affects only that fit, "
            "and falls to the largest number that divides steps_per_epoch and validation_steps."
        ),
        helps="Steps are so short that returning to Python and syncing the device matter.",
        backfires="Callbacks run less often, and the wait for input can no longer be timed.",
    ),
    read=lambda outline: outline.compile.get("steps_per_execution", 1),
    check=check,
    apply=apply,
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
