"""The names of the parts that a run's time is divided into. They are keys of `Run.breakdown`."""

SET_UP = "set-up"
COMPILING = "compiling"
CACHE_FILL = "filling the cache"
EPOCH_START = "start of each epoch"
INPUT = "waiting for input"
STEPS = "training steps"
VALIDATION = "validation"
CALLBACK = "callback "
ONE_OFF = (SET_UP, COMPILING, CACHE_FILL)


def callback_part(name: str) -> str:
    return CALLBACK + name
