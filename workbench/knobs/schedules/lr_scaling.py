from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Conflict, Knob, Purpose
from workbench.knobs.schedules import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline

POWERS = {"none": 0, "linear": 1, "sqrt": 0.5}
WARM_UP_EPOCHS, MOST_WARM_UP_STEPS, USUAL_WARM_UP_STEPS = 5, 500, 100


def check(job: JobFacts) -> None:
    needs.generated_script(job)
    needs.fixed_rate(job)


def apply(outline: Outline, value: str) -> Outline:
    outline = outline.with_optimizer(scaling=value)
    rate, size, data = outline.optimizer.rate, outline.batch_size, outline.job.train
    if not (rate and size and data.batch_size) or size == data.batch_size:
        return outline
    target = float(f"{rate * (size / data.batch_size) ** POWERS[value]:.4g}")
    # By the whole set, also where a part is measured, so that an export warms up alike.
    steps = USUAL_WARM_UP_STEPS
    if data.examples and WARM_UP_EPOCHS * data.examples >= size:
        steps = min(WARM_UP_EPOCHS * data.examples // size, MOST_WARM_UP_STEPS)
    return outline.with_optimizer(rate=min(rate, target), target=target, warm_up_steps=steps)


KNOB = Knob(
    "lr_scaling",
    GROUP,
    OneOf(("none", "linear", "sqrt")),
    "none",
    Card(
        does=(
            "Scales learning_rate by the ratio of batch_size to 32, or to your pipeline's own. "
            "Warm-up takes 5 epochs or 500 steps, whichever is sooner."
        ),
        helps="A larger batch makes fewer updates, which then need to be larger.",
        backfires="Past some batch size, the scaled rate diverges.",
        changes_learning=True,
    ),
    check=check,
    apply=apply,
    conflicts=(
        Conflict(
            lambda k, _: k["lr_finder"] and k["lr_scaling"] != "none",
            "lr_finder finds the rate for this batch size already, so it needs lr_scaling='none'.",
        ),
    ),
    held={Purpose.RANGE_TEST: "none"},
    position=2,
)
