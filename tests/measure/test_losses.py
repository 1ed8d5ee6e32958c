"""The one comparison of losses, without TensorFlow."""

import math

import pytest

from workbench.common.losses import Tolerance, losses_agree


@pytest.mark.parametrize(
    ("old", "new", "tolerance", "agree"),
    [
        ([1.0, 3.0], [2.01, 2.01], Tolerance.SAME_BATCHES, True),
        ([2.0], [2.01], Tolerance.ONE_STEP, False),
        ([2.0], [2.4], Tolerance.OTHER_DRAWS, False),
        ([2.0], [2.4], Tolerance.OTHER_BATCHES, True),
        ([1e-9], [3e-9], Tolerance.ONE_STEP, True),  # near zero, a ratio is only rounding
        ([math.inf], [math.inf], Tolerance.OTHER_BATCHES, False),
        ([1.0], [1.0, math.nan], Tolerance.OTHER_BATCHES, False),
    ],
)
def test_mean_losses_agree_within_the_tolerance(old, new, tolerance, agree):
    assert losses_agree(old, new, tolerance) is agree
