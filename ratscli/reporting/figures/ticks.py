"""Tick locations for linear and logarithmic axes."""

from typing import Any

from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator


def create_round_locator(max_intervals: int) -> MaxNLocator:
    """Return a locator of ticks at round numbers, with at most `max_intervals` between them."""
    return MaxNLocator(max_intervals, steps=[1, 2, 5, 10])


class _AdaptiveLogLocator(LogLocator):
    """Ticks for a log axis of any range.

    They are evenly spaced values under one decade, 1, 2 and 5 times the powers of ten under two
    decades, and else the powers of ten.
    """

    def tick_values(self, vmin: float, vmax: float) -> Any:
        if vmax < 10 * vmin:
            return create_round_locator(6).tick_values(vmin, vmax)
        self.set_params(subs=(1, 2, 5) if vmax < 100 * vmin else (1,))
        return super().tick_values(vmin, vmax)


def set_log_scale(axis: Axis) -> None:
    """Give `axis` a log scale, with tick labels such as 200 rather than 2 × 10²."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    axis.set_major_locator(_AdaptiveLogLocator())
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
