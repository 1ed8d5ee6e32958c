"""Gets past a loop quickly, and leaves the script what it needs to go on."""

import time
from collections.abc import Callable

from workbench.runtime.loop.loop import Loop, LoopEvent, Steering

# Later code may count on a result or a checkpoint for each epoch, so all run if that is quick.
LONGEST_SECONDS = 3
FEWEST_EPOCHS = 2
OUTSIDE = (LoopEvent.FOUND, LoopEvent.LEFT, LoopEvent.ENDED)


def cut_short(loop: Loop, after_epoch: Callable[[int], None] | None = None) -> Steering[LoopEvent]:
    """Run the loop just found for one step an epoch. Returns the next FOUND, or ENDED."""
    epochs, deadline = 0, 0.0
    event = yield True
    while True:
        if epochs and after_epoch and (event is LoopEvent.EPOCH or event in OUTSIDE):
            after_epoch(epochs)
        if event in OUTSIDE:
            return (yield True) if event is LoopEvent.LEFT else event
        if event is LoopEvent.EPOCH:
            epochs += 1
            if epochs == FEWEST_EPOCHS:  # the first also compiled
                deadline = time.monotonic() + LONGEST_SECONDS
            loop.leaving = epochs > FEWEST_EPOCHS and time.monotonic() > deadline
        event = yield False
