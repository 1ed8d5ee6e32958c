"""Follows a job's loss from its initial weights, and tells whether two jobs learn alike."""

import math
from functools import partial

from workbench.common.losses import Tolerance, losses_agree
from workbench.jobs.plan import Plan
from workbench.measure.arm import Arm
from workbench.measure.context import RunContext
from workbench.outline.hardware import Hardware
from workbench.runtime import requests

ROUNDING = 1e-5  # what another order of summing does to a float32 result
TF32_ROUNDING = 2**-11


def arms_for(context: RunContext, *plans: Plan) -> list[Arm]:
    """Return arms with workers at their initial weights, for requests that start training."""
    arms = [Arm(plan, context.on_wait) for plan in plans]
    scripts = [plan.script.from_the_start() for plan in plans]
    for arm, worker in zip(arms, context.take(scripts), strict=True):
        arm.worker, worker.script_key = worker, arm.plan.script.key
    return arms


def loss_curve(context: RunContext, plan: Plan, steps: int, nudge: float = 0) -> list[float]:
    """Return the loss of each first step. Those in one execution each get their mean loss."""
    together = plan.config["steps_per_execution"]
    request = requests.FollowLoss(plan.script, math.ceil(steps / together), nudge)
    with context.device_lock(timing=False, scripts=[plan.script]):
        context.monitor.report("warming", "Following the loss")
        means = context.with_room(lambda: arms_for(context, plan)[0].call(request))
    return [loss for loss in means for _ in range(together)]


def learns_alike(context: RunContext, before: Plan, after: Plan) -> bool | None:
    """Whether two plans have the same loss, from the same weights and batches.

    None where the losses cannot tell.
    """
    together = [plan.config["steps_per_execution"] for plan in (before, after)]
    singly = max(together) == 1
    steps = before.loss_steps if singly else math.lcm(*together)
    old, new = (loss_curve(context, plan, steps) for plan in (before, after))
    starts_alike = not singly or _close(old[0], new[0])
    if starts_alike and losses_agree(old, new, Tolerance.SAME_BATCHES):
        return True
    # In some models, such as an untrained MobileNetV2, rounding alone parts the curves at once.
    nudged = loss_curve(context, before, steps, nudge=_rounding(context.hardware, before))
    if all(map(_close, old, nudged)):
        return False
    return starts_alike if singly and _close(old[0], nudged[0]) else None


def trains_the_same(context: RunContext, before: Plan, after: Plan) -> bool:
    """Whether two plans have the same first batches and trainable weights.

    An untrained model's loss hardly shows that.
    """

    def fingerprint(plan: Plan) -> object:
        (arm,) = arms_for(context, plan)
        arm.call(requests.Start(plan.script))
        return arm.call(requests.Fingerprint(plan.script))

    with context.device_lock(timing=False, scripts=[before.script, after.script]):
        old, new = (context.with_room(partial(fingerprint, plan)) for plan in (before, after))
    return old == new


def _rounding(hardware: Hardware, plan: Plan) -> float:
    """Return the relative error that other kernels may bring. With TF32, they keep only 10 bits."""
    has_tf32 = hardware.gpu and (hardware.gpu_capability or (8, 0)) >= (8, 0)
    return TF32_ROUNDING if has_tf32 and plan.config.get("tf32") is not False else ROUNDING


def _close(old: float, new: float) -> bool:
    return losses_agree([old], [new], Tolerance.ONE_STEP)
