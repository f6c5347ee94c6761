"""Shape-preserving interpolation of a spline between visits, after Hyman (1983).

A cubic spline overshoots beside a sharp turn. This module limits its slope at each visit, in each
posterior draw. Values at the visits are unchanged, so the likelihood is too.
"""

from collections.abc import Callable

import numpy as np

from ratscli.common.arrays import Floats

# A cubic is monotone if its end slopes are from 0 to 3 times its secant slope.
MAX_SLOPE_RATIO = 3
# At a turning point, this ratio lets it overshoot by at most an eighth of the interval's change.
MIN_TURNING_SLOPE_RATIO = -1
DIFFERENCE_STEP = 1e-6  # of a one-sided difference, as a fraction of the interval


def compute_shape_correction(
    evaluate: Callable[[Floats], Floats], visits: Floats, corner: float | None, time: Floats
) -> Floats:
    """Return what to add to the spline `evaluate` at `time` to preserve its shape at `visits`.

    The slope may jump at `corner`, so a turn there permits no overshoot.
    """
    index = np.searchsorted(visits[1:-1], time)
    times = [visits[np.clip(index + offset, 0, len(visits) - 1)] for offset in (-1, 0, 1, 2)]
    before, left, right, after = map(evaluate, times)
    left_time, right_time = times[1:3]
    width = right_time - left_time
    secant, step = (right - left) / width, DIFFERENCE_STEP * width

    def compute_slope_change(slope: Floats, adjacent_change: Floats, visit: Floats) -> Floats:
        is_turning = (adjacent_change * secant < 0) & (visit != corner)
        bounds = MIN_TURNING_SLOPE_RATIO * is_turning * secant, MAX_SLOPE_RATIO * secant
        return slope.clip(np.minimum(*bounds), np.maximum(*bounds)) - slope

    left_slope = (evaluate(left_time + step) - left) / step
    right_slope = (right - evaluate(right_time - step)) / step
    left_change = compute_slope_change(left_slope, left - before, left_time)
    right_change = compute_slope_change(right_slope, after - right, right_time)
    position = (time - left_time) / width
    inside = position.clip(0, 1)
    # The Hermite basis functions of the two end slopes, which continue as lines beyond the visits.
    left_weight = inside * (1 - inside) ** 2 + np.minimum(position, 0)
    right_weight = inside**2 * (inside - 1) + np.maximum(position - 1, 0)
    return width * (left_change * left_weight + right_change * right_weight)
