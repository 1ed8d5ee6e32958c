"""What an epoch costs beyond its training steps, and the order of the user's own stages."""

from workbench.knobs.proposal import Findings
from workbench.outline.parts import EPOCH_START, INPUT, STEPS
from workbench.outline.stages import Pipeline, Stage

GROUP = "Whole epochs"
LEAST_SAVING = 0.03  # of the epoch; less could not be told from noise


def epoch_seconds(found: Findings) -> float | None:
    training = sum(found.epoch_shares.get(part, 0.0) for part in (STEPS, INPUT))
    if not (training and found.steps and found.step_seconds):
        return None
    return found.steps * found.step_seconds / training


def start_share(found: Findings) -> float:
    return found.epoch_shares.get(EPOCH_START, 0.0)


def refilling_shuffle(stages: Pipeline) -> Stage | None:
    """Return the first shuffle whose buffer holds what has to be prepared again in every epoch."""
    costly = False
    for stage in stages:
        if stage.kind == "shuffle" and costly:
            return stage
        if stage.kind in ("map", "interleave", "flat_map", "generator", "cache"):
            costly = stage.kind != "cache"
    return None
