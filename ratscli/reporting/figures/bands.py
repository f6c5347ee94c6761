"""Fitted curves with their 95% intervals, and the axes of the response against time."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.data.study import Study
from ratscli.model.quantities.estimands import compute_group_curve
from ratscli.model.scales import get_clipped_response
from ratscli.posterior.summaries import summarize_draws
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.style import SeriesStyle
from ratscli.reporting.figures.ticks import create_round_locator, set_log_scale
from ratscli.results.fit import Fit

MAX_GROUP_DRAWS = 10_000  # posterior draws behind a group's band
MAX_FULL_SIZE_PANELS = 3  # with more, the panels are small and get fewer ticks
CURVE_POINT_COUNT = 50
BAND_ALPHA = 0.3


class Band(NamedTuple):
    """A curve's estimate and 95% interval at each time, in the response's units."""

    time: Floats
    estimate: Floats
    lower: Floats
    upper: Floats


def summarize_curve(fit: Fit, time: Floats, standardized_draws: Floats) -> Band:
    """Return the band of a curve from its `standardized_draws` [time, draw]."""
    draws = fit.model.scales.to_response(standardized_draws)
    summary = summarize_draws(draws, not fit.model.typical_is_mean)
    return Band(time, summary["estimate"], summary["q2.5"], summary["q97.5"])


def build_time_grid(canvas: Canvas, fit: Fit, start: float, end: float) -> Floats:
    """Return the times at which to draw a curve from `start` to `end`.

    With the option `extrapolate`, they span the whole study instead.
    """
    if canvas.options.get("extrapolate"):
        start, end = fit.model.scales.first_time, fit.model.scales.last_time
    grid = np.linspace(start, end, CURVE_POINT_COUNT)
    curve = fit.model.curve
    if curve.corner is None or not curve.knots:
        return grid
    # The grid alone would cut off the sharp turns after the start of treatment.
    return np.union1d(grid, [knot for knot in curve.knots if start < knot < end])


def compute_group_band(canvas: Canvas, fit: Fit, group: int) -> Band:
    """Return the band of the population curve of `group`.

    Like the group's contrasts, it ends with the follow-up: while a third of its subjects remain.
    """
    first_times, last_times = fit.study.group_time_ranges
    follow_up_end = fit.model.groups.follow_up[group][1]
    time = build_time_grid(canvas, fit, first_times[group], min(follow_up_end, last_times[group]))
    draws = fit.posterior.thin_draws(MAX_GROUP_DRAWS)
    curve = compute_group_curve(fit.posterior.study, fit.model, draws, group, time, canvas.estimand)
    return summarize_curve(fit, time, curve)


def draw_band(
    axes: Axes, band: Band, series: SeriesStyle, line_width: float, alpha: float = BAND_ALPHA
) -> None:
    """Draw the estimate of `band` as a line, over its interval shaded with opacity `alpha`."""
    time, color = band.time, series.color
    axes.fill_between(
        time, band.lower, band.upper, color=color, alpha=alpha, lw=0, zorder=1.5, gid="band"
    )
    axes.plot(
        time, band.estimate, color=color, ls=series.linestyle, lw=line_width, zorder=3, gid="curve"
    )


def configure_response_axes(canvas: Canvas, panels: list[Axes], study: Study) -> None:
    """Set the labels, ticks and scale of `panels` that show the response against time.

    The panels must share their axes, so that setting the first sets them all.
    """
    is_log_axis = canvas.options.get("log_axis", study.log)
    scale_suffix = " (log scale)" if is_log_axis else ""
    canvas.set_axis_labels(study.names.time, study.names.response + scale_suffix)
    if len(panels) > MAX_FULL_SIZE_PANELS:
        panels[0].xaxis.set_major_locator(create_round_locator(4 if len(panels) > 9 else 6))
        panels[0].yaxis.set_major_locator(create_round_locator(5))
    if is_log_axis:
        _set_log_response_axis(panels, study)


def _set_log_response_axis(panels: list[Axes], study: Study) -> None:
    """Make the shared y axis logarithmic, or raise InputError if a response is not positive."""
    response = get_clipped_response(study)
    if response.min() <= 0:
        raise InputError(f"A log axis cannot show {study.names.response}, which is zero or less.")
    set_log_scale(panels[0].yaxis)
    # A sigmoid starts from zero, so the axis ends a fifth of the data's log range below them.
    min_bottom = response.min() * (response.min() / response.max()) ** 0.2
    bottom = max(min_bottom, min(axes.dataLim.y0 for axes in panels))
    top = max(axes.dataLim.y1 for axes in panels)
    margin = (top / bottom) ** 0.04
    panels[0].set_ylim(bottom / margin, top * margin)
