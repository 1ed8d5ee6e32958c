"""The names of the parts that a run's time is divided into. They are keys of `Run.breakdown`."""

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


def callback_part(name: str) -> str:
    return CALLBACK + name
