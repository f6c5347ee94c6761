"""The `curves` and `subjects` figures: the measurements with each group's or subject's curve."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.errors import InputError
from ratscli.data.study import Study
from ratscli.model.quantities.estimands import clip_bounded_curve
from ratscli.model.scales import get_clipped_response
from ratscli.posterior.conditioning.conditioner import Conditioner
from ratscli.reporting.figures.bands import (
    BAND_ALPHA,
    Band,
    build_time_grid,
    compute_group_band,
    configure_response_axes,
    draw_band,
    summarize_curve,
)
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.groups import (
    add_group_legend,
    format_group_label,
    get_group_order,
    get_group_style,
)
from ratscli.reporting.figures.measurements import (
    SubjectSubset,
    draw_measurements,
    offset_times_by_group,
    sample_subjects,
)
from ratscli.reporting.figures.style import (
    BLUE,
    FOREGROUND,
    GRAY,
    MAX_VECTOR_POINTS,
    PALETTE,
    REFERENCE_STYLE,
    UNGROUPED_SERIES,
    Style,
    format_qualified_label,
    get_scatter_style,
)
from ratscli.reporting.wording.phrases import get_average_name
from ratscli.results.fit import Fit

MAX_OVERLAID_GROUPS = 3  # with more, each group has a panel
MAX_PANELS_PER_PAGE = 30
MAX_PANEL_COLUMNS = 5
MAX_SUBJECTS = 5000  # on a page of `curves`
MAX_OUTLIER_MARKERS = 5000  # for one group or subject
SUBJECT_DRAW_COUNT = 1000  # posterior draws behind a subject's band
_CONTROL_STYLE: Style = REFERENCE_STYLE | {"color": FOREGROUND}
_OUTLIER_STYLE: Style = {"color": FOREGROUND, "marker": "x", "ms": 6, "mew": 1.2, "ls": ""}


def draw_curves(canvas: Canvas, fit: Fit) -> None:
    """Draw the measurements and each group's fitted curve, overlaid or in a panel per group."""
    adjustment = ", at the mean of the covariates" if fit.model.covariates else ""
    canvas.add_note(
        f"Thick lines: the {get_average_name(fit.model, canvas.estimand)} curve{adjustment}, "
        "with its 95% interval. Thin lines join a subject's measurements."
    )
    groups = _select_page(canvas, np.array(get_group_order(canvas, fit)), "groups").tolist()
    is_on_page = np.isin(fit.study.subject_group, groups)
    study = sample_subjects(canvas, fit.posterior, MAX_SUBJECTS, is_on_page).study
    bands = {group: compute_group_band(canvas, fit, group) for group in groups}
    is_overlaid = fit.model.groups.count <= MAX_OVERLAID_GROUPS
    if is_overlaid:
        panels = [canvas.create_panel()] * len(groups)
        time = offset_times_by_group(study, len(groups))
        add_group_legend(canvas, fit, has_lines=True)
        if time is not study.time:
            canvas.add_note("Groups are nudged apart at each visit.")
    else:
        panels = _create_group_panels(canvas, fit, groups)
        time = study.time
    coordinates = (time, get_clipped_response(study))
    scatter_style = get_scatter_style(len(time))
    for group, axes in zip(groups, panels, strict=True):
        curve_series = get_group_style(fit, group) if is_overlaid else PALETTE[0]
        # Where colour need not distinguish groups, grey data let the fitted curve stand out.
        needs_color = is_overlaid and len(groups) > 1
        data_series = curve_series if needs_color else curve_series._replace(color=GRAY)
        _draw_trajectories(axes, study, group, time, data_series.color)
        row_mask = study.group == group
        draw_measurements(canvas, axes, study, row_mask, coordinates, data_series, scatter_style)
        draw_band(axes, bands[group], curve_series, 1.8)
    configure_response_axes(canvas, panels, study)
    for group, axes in zip(groups, panels, strict=True):
        _draw_outliers(canvas, axes, fit, fit.study.group == group)


def _create_group_panels(canvas: Canvas, fit: Fit, groups: list[int]) -> list[Axes]:
    """Return a titled panel for each of `groups`, with the control's curve drawn for reference."""
    if len(groups) == 4:
        column_count = 2
    elif len(groups) <= 12:
        column_count = 3
    else:
        column_count = MAX_PANEL_COLUMNS
    row_height = 0.5 + 3.2 / column_count
    panels = canvas.create_panels(len(groups), column_count, row_height, sharex=True, sharey=True)
    control = fit.model.groups.control
    control_band = compute_group_band(canvas, fit, control)
    canvas.add_legend_line(f"control: {format_group_label(fit.study, control)}", **_CONTROL_STYLE)
    for group, axes in zip(groups, panels, strict=True):
        axes.set_title(format_group_label(fit.study, group, 75 // column_count))
        axes.plot(control_band.time, control_band.estimate, **_CONTROL_STYLE, zorder=4)
    return panels


def _draw_trajectories(axes: Axes, study: Study, group: int, time: Floats, color: str) -> None:
    """Draw a thin line through the measurements of each subject in `group`.

    `time` holds the x coordinate of every measurement of `study`.
    """
    points = np.column_stack([time, get_clipped_response(study)])
    trajectories = np.split(points, study.first_row[1:])
    axes.add_collection(
        LineCollection(
            [trajectories[subject] for subject in np.flatnonzero(study.subject_group == group)],
            colors=color,
            lw=0.4,
            zorder=1,
            alpha=0.45 * get_scatter_style(len(time))["alpha"],
            rasterized=len(time) > 10 * MAX_VECTOR_POINTS,
        )
    )


def draw_subjects(canvas: Canvas, fit: Fit) -> None:
    """Draw a panel for each subject on one page: its measurements, its curve and its group's."""
    group_rank = np.argsort(get_group_order(canvas, fit))
    sorted_subjects = np.argsort(group_rank[fit.study.subject_group], kind="stable")
    has_measurements = fit.posterior.study.row_counts[sorted_subjects] > 0
    page_subjects = _select_page(canvas, sorted_subjects[has_measurements], "subjects")
    subset = SubjectSubset(
        fit.posterior, np.isin(np.arange(len(fit.study.subjects)), page_subjects)
    )
    study = subset.study
    subject_bands = _compute_subject_bands(canvas, fit, subset)
    group_bands = {
        group: compute_group_band(canvas, fit, group) for group in set(study.subject_group.tolist())
    }
    column_count = 3 if len(subject_bands) <= 9 else MAX_PANEL_COLUMNS
    panels = canvas.create_panels(
        len(subject_bands), column_count, 0.4 + 3.8 / column_count, sharex=True, sharey=True
    )
    canvas.add_legend_line("own curve", color=BLUE, lw=1.2)
    canvas.add_legend_band("its 95% interval", BLUE, BAND_ALPHA)
    reference_label = "group's curve" if study.groups else "population curve"
    canvas.add_legend_line(reference_label, **REFERENCE_STYLE)
    coordinates = (study.time, get_clipped_response(study))
    style = get_scatter_style(MAX_PANELS_PER_PAGE * study.row_counts.max())
    style |= {"alpha": 1, "ms": 2.8, "zorder": 4}
    subset_indices = np.argsort(np.argsort(page_subjects)).tolist()
    for subject, axes in zip(subset_indices, panels, strict=True):
        axes.set_title(_format_subject_title(study, subject, 80 // column_count), size=7.5)
        group_band = group_bands[study.subject_group[subject]]
        axes.plot(group_band.time, group_band.estimate, **REFERENCE_STYLE)
        draw_band(axes, subject_bands[subject], PALETTE[0], 1.2)
        row_mask = study.subject == subject
        draw_measurements(canvas, axes, study, row_mask, coordinates, UNGROUPED_SERIES, style)
    configure_response_axes(canvas, panels, study)
    for subject, axes in zip(page_subjects, panels, strict=True):
        _draw_outliers(canvas, axes, fit, fit.study.subject == subject)


def _compute_subject_bands(canvas: Canvas, fit: Fit, subset: SubjectSubset) -> dict[int, Band]:
    """Return the band of each subject's curve over its visits, by its index in `subset`."""
    subset_indices = np.cumsum(subset.subject_mask) - 1
    conditioner = Conditioner.from_posterior(fit.posterior, SUBJECT_DRAW_COUNT)
    bands = {}
    for block_posterior in conditioner.iter_fitted_subjects(subject_mask=subset.subject_mask):
        block = block_posterior.block
        time_ranges = block.time[:, [0, -1]]  # [subject in the block, first or last]
        for time_range in np.unique(time_ranges, axis=0):
            grid = build_time_grid(canvas, fit, *time_range)
            curves = np.stack([block_posterior.compute_curve(time) for time in grid], axis=1)
            curves = clip_bounded_curve(fit.study, fit.model, curves)
            for row in np.flatnonzero((time_ranges == time_range).all(1)):
                bands[subset_indices[block.subjects[row]]] = summarize_curve(fit, grid, curves[row])
    return bands


def _format_subject_title(study: Study, subject: int, max_line_length: int) -> str:
    """Return the label of `subject`, with its group's on a second line if there are groups."""
    label = study.subjects[subject]
    if not study.groups:
        return format_qualified_label(study.names.subject, label, max_line_length)
    group = study.subject_group[subject]
    label = label.removeprefix(f"{study.groups[group]} ")
    subject_line = format_qualified_label(study.names.subject, label, max_line_length)
    return f"{subject_line}\n{format_group_label(study, group, max_line_length)}"


def _select_page(canvas: Canvas, indices: Ints, plural_noun: str) -> Ints:
    """Return those of the group or subject `indices` that are on the requested page.

    Pages are filled evenly, in whole rows, so that the last is not nearly empty. Set
    `canvas.page_count`, and raise InputError if the option `page` is out of range.
    """
    page_count = canvas.page_count = math.ceil(len(indices) / MAX_PANELS_PER_PAGE)
    page = canvas.options.get("page", 1)
    if not 1 <= page <= page_count:
        raise InputError(f"--page is from 1 to {page_count:,} for this study.")
    if page_count > 1:
        canvas.add_note(
            f"Page {page:,} of {page_count:,}, of {len(indices):,} {plural_noun} in all."
        )
    page_size = MAX_PANEL_COLUMNS * math.ceil(len(indices) / page_count / MAX_PANEL_COLUMNS)
    return indices[page_size * (page - 1) : page_size * page]


def _draw_outliers(canvas: Canvas, axes: Axes, fit: Fit, row_mask: Bools) -> None:
    """Mark the excluded measurements among `row_mask`, clipped to the current y limits."""
    rows = np.flatnonzero(fit.is_outlier & row_mask)[:MAX_OUTLIER_MARKERS]
    if not len(rows):
        return
    y = fit.study.response[rows].clip(*axes.get_ylim())
    axes.plot(
        fit.study.time[rows], y, **_OUTLIER_STYLE, scaley=False, clip_on=False, gid="outliers"
    )
    canvas.add_legend_line("excluded; at the edge if off scale", **_OUTLIER_STYLE)
