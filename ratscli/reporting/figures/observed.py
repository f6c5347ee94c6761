"""The `means` and `endpoint` figures: each group's observed data, above its subject counts."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.markers import CARETRIGHTBASE
from matplotlib.ticker import PercentFormatter

from ratscli.common.arrays import Floats
from ratscli.data.dropouts import find_dropouts
from ratscli.data.study import Study, find_nearest_visit
from ratscli.model.scales import get_clipped_response
from ratscli.posterior.endpoints import estimate_survival
from ratscli.reporting.figures.bands import compute_group_band, configure_response_axes, draw_band
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.groups import (
    add_group_legend,
    format_group_label,
    select_group_styles,
)
from ratscli.reporting.figures.measurements import bin_times
from ratscli.reporting.figures.style import FOREGROUND, GRAY, SeriesStyle, Style
from ratscli.reporting.wording.limits import LIMIT_DIRECTIONS, format_limits
from ratscli.reporting.wording.numbers import format_input_number
from ratscli.reporting.wording.phrases import get_average_name
from ratscli.results.fit import Fit

MAX_COUNT_INTERVALS = 19.2  # the time range over the least distance between printed counts
MAX_VISITS = 40  # with more, only about half this number get a mean
BIASING_DROPOUT_FRACTION = 0.1  # once this much of a group has left, its means are marked biased
MAX_AXIS_RATIO = 1.5  # the top of the y axis over the highest mean; a wider band is clipped
MEANS_BAND_ALPHA = 0.13


def draw_means(canvas: Canvas, fit: Fit) -> None:
    """Draw each group's observed means ± SEM and fitted curve, above its remaining subjects."""
    study = fit.posterior.study
    group_styles = select_group_styles(canvas, fit)
    group_count = len(group_styles)
    is_positive = bool(get_clipped_response(study).min() > 0)
    is_geometric = canvas.options.get("log_axis", study.log) and is_positive
    means = _compute_observed_means(study, is_geometric)
    axes, strip = canvas.create_panel_with_strip(group_count)
    add_group_legend(canvas, fit, has_lines=True)

    times = np.unique(means["time"])
    shortest_interval = np.diff(times).min(initial=np.inf)
    offset_range = min(0.4 * shortest_interval, 0.006 * group_count * np.ptp(times))
    for index, (group, series) in enumerate(group_styles.items()):
        draw_band(axes, compute_group_band(canvas, fit, group), series, 1.4, MEANS_BAND_ALPHA)
        time_offset = offset_range * ((index + 0.5) / group_count - 0.5)
        _draw_group_means(axes, means[means["group"] == group], time_offset, series)
    if study.baseline:
        axes.plot(*study.baseline, marker="o", color=FOREGROUND, ms=4.5, gid="baseline")
    configure_response_axes(canvas, [axes], study)
    highest = means[["mean", "upper"]].max(axis=None)
    exceeds_limit = 0 < MAX_AXIS_RATIO * highest < axes.get_ylim()[1]
    if exceeds_limit and not is_geometric and means["mean"].min() >= 0:
        axes.set_ylim(-0.03 * highest, MAX_AXIS_RATIO * highest)

    _draw_counts(
        strip, study, group_styles, times, lambda group, time: _count_remaining(study, group, time)
    )
    strip.set_title("Subjects still in the study", loc="left", size=7.5)
    _add_means_notes(canvas, fit, list(group_styles), means, is_geometric)


def _compute_observed_means(study: Study, is_geometric: bool) -> pd.DataFrame:
    """Return the mean over subjects, geometric if `is_geometric`, for each "group" and "time".

    "lower" and "upper" are one standard error from "mean". "is_biased" is true once
    BIASING_DROPOUT_FRACTION of the group has dropped out.
    """
    response = get_clipped_response(study)
    values = pd.Series(np.log(response) if is_geometric else response)
    subject_means = values.groupby([study.group, _assign_visit_times(study), study.subject]).mean()
    means = subject_means.groupby(level=[0, 1]).agg(["mean", "sem"])
    means = means.rename_axis(["group", "time"]).reset_index()
    means["lower"] = means["mean"] - means["sem"]
    means["upper"] = means["mean"] + means["sem"]
    if is_geometric:
        means[["mean", "lower", "upper"]] = np.exp(means[["mean", "lower", "upper"]])

    is_measured = study.row_counts > 0
    dropout_times = np.where(find_dropouts(study), study.time[study.last_row], np.inf)
    times_by_group = pd.Series(dropout_times[is_measured]).groupby(study.subject_group[is_measured])
    bias_start = times_by_group.quantile(BIASING_DROPOUT_FRACTION, interpolation="lower")
    tolerance = study.median_interval / 2
    means["is_biased"] = means["time"] > means["group"].map(bias_start).astype(float) + tolerance
    return means


def _draw_group_means(
    axes: Axes, means: pd.DataFrame, time_offset: float, series: SeriesStyle
) -> None:
    """Draw one group's `means` and error bars, shifted by `time_offset`. Biased means are open."""
    x = means["time"] + time_offset
    axes.vlines(x, means["lower"], means["upper"], color=series.color, lw=0.9, zorder=4, gid="sem")
    for row_mask, fill_color, gid in (
        (~means["is_biased"], series.color, "means"),
        (means["is_biased"], "white", "biased"),
    ):
        style: Style = series.point_style | {"mfc": fill_color, "ms": 4.5}
        axes.plot(x[row_mask], means["mean"][row_mask], **style, zorder=5, gid=gid)


def _count_remaining(study: Study, group: int, time: float) -> int:
    """Return how many subjects of `group` were in the study at `time`.

    A subject counts from its baseline or first visit to its last, give or take half the median
    interval between visits.
    """
    subject_mask = (study.row_counts > 0) & (study.subject_group == group)
    first_times = study.time[study.first_row[subject_mask]]
    last_times = study.time[study.last_row[subject_mask]]
    if study.baseline is not None:
        first_times = np.minimum(first_times, study.baseline.time)
    tolerance = study.median_interval / 2
    return int(((first_times - tolerance <= time) & (time <= last_times + tolerance)).sum())


def _add_means_notes(
    canvas: Canvas, fit: Fit, groups: list[int], means: pd.DataFrame, is_geometric: bool
) -> None:
    """Add the notes that explain the `means` of `groups`, and any dropout or exclusion."""
    study = fit.posterior.study
    canvas.add_note(f"Points: observed {'geometric means' if is_geometric else 'means'} ± SEM.")
    is_mean_curve = get_average_name(fit.model, canvas.estimand) == "mean"
    curve_name = "mean" if is_mean_curve else "typical (median)"
    canvas.add_note(f"Lines: the fitted {curve_name} curves, with 95% intervals.")
    last_times = study.group_time_ranges[1]
    if any(fit.model.groups.follow_up[group][1] < last_times[group] for group in groups):
        or_censored = " or reached the upper limit" if study.has_upper_censoring else ""
        canvas.add_note(f"A curve ends once two thirds of its group have left{or_censored}.")
    if means["is_biased"][means["group"].isin(groups)].any():
        canvas.add_note(
            "Open points lack subjects that have left, so are biased; the curves allow for that."
        )
    for side, limit in format_limits(study).items():
        if side in study.censored_side:
            canvas.add_note(f"In the means, values {LIMIT_DIRECTIONS[side]} {limit} count as that.")
    if fit.is_outlier.any():
        canvas.add_note(f"Measurements excluded: {fit.is_outlier.sum():,}.")


def draw_endpoint(canvas: Canvas, fit: Fit) -> None:
    """Draw each group's Kaplan–Meier curve and modelled time to --endpoint, and numbers at risk."""
    study, endpoint = fit.study, canvas.options["endpoint"]
    group_styles = select_group_styles(canvas, fit)
    axes, strip = canvas.create_panel_with_strip(len(group_styles), 3)
    all_events = fit.endpoints(endpoint)
    events = {group: _select_group_rows(fit, all_events, group) for group in group_styles}
    modeled_times = fit.contrast("endpoint_time", endpoint=endpoint, estimand=canvas.estimand)
    start = study.earliest_time if fit.model.groups.start is None else fit.model.groups.start
    axes.axhline(0.5, color=GRAY, lw=0.5, ls=":")
    for index, (group, series) in enumerate(group_styles.items()):
        _draw_survival_curve(axes, events[group], start, series)
        modeled_time = _select_group_rows(fit, modeled_times, group).iloc[0]
        _draw_modeled_time(axes, modeled_time, -0.06 - 0.04 * index, series)
    add_group_legend(canvas, fit, has_lines=True)
    axes.set_yticks(np.linspace(0, 1, 5))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.set_axis_labels(
        study.names.time, f"subjects yet to reach {format_input_number(endpoint)}"
    )

    def count_at_risk(group: int, time: float) -> int:
        return (events[group]["time"] >= time).sum()

    times = np.unique(_assign_visit_times(study))
    _draw_counts(strip, study, group_styles, times[~np.isnan(times)], count_at_risk)
    strip.set_title("Subjects at risk", loc="left", size=7.5)
    canvas.add_note(
        f"Steps: Kaplan–Meier curves of the first visit with {study.names.response} at or past "
        f"{format_input_number(endpoint)}. Ticks: last seen short of it. "
        "Below: when the fitted curve "
        "gets there, with its 95% interval, as far as the group was followed."
    )


def _select_group_rows(fit: Fit, table: pd.DataFrame, group: int) -> pd.DataFrame:
    """Return the rows of `table` that belong to `group`: all, if the study has no groups."""
    if not fit.study.groups:
        return table
    return table[table["group"] == fit.posterior.group_labels[group]]


def _draw_survival_curve(
    axes: Axes, events: pd.DataFrame, start: float, series: SeriesStyle
) -> None:
    """Draw a Kaplan–Meier curve from the time `start`, with a tick for each censored subject.

    `events` has a row for each subject, with its "time" and whether it "reached" the endpoint.
    """
    survival = estimate_survival(events)
    steps = np.append(start, survival.quantiles), np.append(1, survival.probabilities)
    axes.step(*steps, where="post", color=series.color, ls=series.linestyle, lw=1.5, gid="survival")
    censoring_times = events.query("not reached")["time"]
    heights = survival.evaluate(censoring_times)
    axes.plot(censoring_times, heights, "|", color=series.color, ms=7, gid="censored")


def _draw_modeled_time(axes: Axes, row: pd.Series, y: float, series: SeriesStyle) -> None:
    """Draw the median and 95% interval in an endpoint_time `row`, at the height `y`.

    An interval with no upper bound ends in an arrowhead, at the last time that was searched.
    """
    upper = np.nan_to_num(row["q97.5"], nan=row["time"])
    axes.hlines(y, row["q2.5"], upper, color=series.color, lw=1.3)
    if np.isnan(row["q97.5"]) and not np.isnan(row["q2.5"]):
        axes.plot(upper, y, marker=CARETRIGHTBASE, color=series.color, ms=5)
    axes.plot(row["median"], y, color=series.color, marker=series.marker, ms=4.5, gid="model")


def _assign_visit_times(study: Study) -> Floats:
    """Return each measurement's nearest planned visit time, or else the mean time of its bin.

    With more than MAX_VISITS planned visits, only every few are retained, and the measurements at
    the others get NaN. Pooling neighbouring visits instead would mislead where a curve is steep.
    """
    planned_times = study.planned_times
    if planned_times is None:
        visit_times: Floats = np.empty(len(study.time))
        for mean_time, rows in zip(*bin_times(study.time), strict=True):
            visit_times[rows] = mean_time
        return visit_times
    visit_times = planned_times[find_nearest_visit(planned_times, study.time)]
    if len(planned_times) <= MAX_VISITS:
        return visit_times
    step = len(planned_times) // (MAX_VISITS // 2)
    return np.where(np.isin(visit_times, planned_times[::step]), visit_times, np.nan)


def _draw_counts(
    strip: Axes,
    study: Study,
    group_styles: dict[int, SeriesStyle],
    times: Floats,
    count_subjects: Callable[[int, float], int],
) -> None:
    """Print `count_subjects(group, time)` in a row of `strip` for each group.

    Of the ascending `times`, any that is too close to the previous one printed is skipped.
    """
    min_spacing = np.ptp(times) / MAX_COUNT_INTERVALS
    printed_times = [times[0]]
    for time in times[1:]:
        if time - printed_times[-1] >= min_spacing:
            printed_times.append(time)
    for y, (group, series) in enumerate(group_styles.items()):
        for time in printed_times:
            text = f"{count_subjects(group, time):,}"
            strip.text(
                time, y, text, ha="center", va="center", size=7.5, color=series.color, gid="count"
            )
    labels = [format_group_label(study, group, 24) for group in group_styles]
    strip.set_yticks(range(len(labels)), labels, size=7.5)
    strip.set_ylim(len(labels) - 0.5, -0.5)
