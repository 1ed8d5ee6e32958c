"""The names of the parts that a run's time is divided into. They are keys of `Run.breakdown`."""

from collections.abc import Mapping

SET_UP = "set-up"  # all that comes ahead of the first training loop
COMPILING = "compiling"
CACHE_FILL = "filling the cache"
FIT_START = "start of each fit"
EPOCH_START = "start of each epoch"
STALLS = "tf.data stalls"  # as it frees an iterator
INPUT = "waiting for input"
STEPS = "training steps"
VALIDATION = "validation"
CALLBACK = "callback "
PREDICT = "predict"
EVALUATE = "evaluate"
SAVING = "saving"
OTHER = "other code"  # between the loops, and after them
EXIT = "exit"
ONE_OFF = (SET_UP, COMPILING, CACHE_FILL)
# With the callbacks' parts, these are the keys of `Findings.avoidable`.
SMALL_CALLS = {name: f"{name} on one batch" for name in ("predict", "evaluate", "fit")}
RETRACING = "tracing for Python numbers"
PAST_BEST = "epochs past the best"
PATIENCE = 5  # epochs without a lower validation loss, after which the rest count as past the best


def is_in_epochs(part: str) -> bool:
    """Tell whether a training loop spends this part anew in each epoch."""
    return part in (EPOCH_START, STALLS, INPUT, STEPS, VALIDATION) or part.startswith(CALLBACK)


def regrouped(breakdown: Mapping[str, float], first: float, pipeline: float) -> dict[str, float]:
    """Return the parts with the input's whole cost as one, and the time between epochs as one.

    `first` is the wait for each epoch's first batch. What the `pipeline` costs beyond the other
    waits comes out of the steps.
    """
    seconds = dict(breakdown)
    between = seconds.pop(EPOCH_START, 0.0) + seconds.pop(STALLS, 0.0) + first
    training = seconds.get(STEPS, 0.0) + (seconds.pop(INPUT, 0.0) - first)
    return seconds | {STEPS: training - pipeline, INPUT: pipeline, EPOCH_START: between}


def callback_part(name: str) -> str:
    return CALLBACK + name
