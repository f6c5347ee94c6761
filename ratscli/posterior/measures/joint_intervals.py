"""Simultaneous intervals, which all contain their true values together with 95% probability."""

import numpy as np

from ratscli.common.arrays import Floats

JOINT_PROBABILITY = 0.95


class JointIntervals:
    """Stretches several marginal intervals by one factor, until 95% of the draws are in all.

    Each side of an interval is stretched from its median. A ratio is stretched on the log scale.
    """

    def __init__(self, is_ratio: bool) -> None:
        self._is_ratio = is_ratio
        self._intervals: list[Floats] = []
        # For each draw, its largest distance from a median, in widths of that side of the interval.
        self._max_distance = np.zeros(())

    def add(self, draws: Floats, low: float, median: float, high: float) -> None:
        """Add the quantity with these `draws`, and its marginal interval from `low` to `high`."""
        interval = np.array([low, median, high])
        if self._is_ratio:
            interval, draws = np.log(interval), np.log(draws)
        low, median, high = interval
        # The few draws that never reach a time count as far as the furthest that does.
        finite = draws[np.isfinite(draws)]
        draws = draws.clip(finite.min(), finite.max())
        width = np.where(draws > median, high - median, median - low)
        distance = abs(draws - median) / np.where(width > 0, width, np.inf)
        self._max_distance = np.maximum(self._max_distance, distance)
        self._intervals.append(interval)

    def compute_bounds(self) -> Floats:
        """Return the joint bounds as [quantity, (low, high)], in the order of `add`."""
        intervals, factor = np.array(self._intervals), 1.0
        if len(intervals) > 1:
            factor = max(1.0, float(np.quantile(self._max_distance, JOINT_PROBABILITY)))
        median = intervals[:, 1:2]
        bounds = median + factor * (intervals[:, ::2] - median)
        return np.exp(bounds) if self._is_ratio else bounds
