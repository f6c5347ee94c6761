"""The `residuals` figure: each measurement minus its subject's fitted curve, against time."""

import numpy as np
from matplotlib.axes import Axes

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.groups import add_group_legend, get_group_style
from ratscli.reporting.figures.measurements import (
    bin_times,
    draw_measurements,
    offset_times_by_group,
    sample_subjects,
)
from ratscli.reporting.figures.style import (
    FOREGROUND,
    PALETTE,
    REFERENCE_STYLE,
    Style,
    format_qualified_label,
    get_scatter_style,
    truncate_label,
)
from ratscli.reporting.wording.outliers import build_outlier_table, format_outliers
from ratscli.reporting.wording.phrases import format_response_name
from ratscli.results.fit import Fit

MAX_SUBJECTS = 2000
MAX_LABELED_OUTLIERS = 10
_TREND_STYLE: Style = {"color": FOREGROUND, "lw": 1.3, "marker": "_", "ms": 8, "mew": 1.3}


def draw_residuals(canvas: Canvas, fit: Fit) -> None:
    """Draw the residuals and their mean over time, by group if PALETTE has a style for each."""
    canvas.add_note("Each measurement less its subject's own curve.")
    subset = sample_subjects(canvas, fit.posterior, MAX_SUBJECTS)
    study = subset.study
    residuals = subset.compute_residuals(subset.mean_effects)
    axes = canvas.create_panel()
    series_count = fit.model.groups.count if fit.model.groups.count <= len(PALETTE) else 1
    if series_count > 1:
        add_group_legend(canvas, fit, has_lines=False)
    time = offset_times_by_group(study, series_count)
    scatter_style = get_scatter_style(len(time))
    axes.axhline(0, **REFERENCE_STYLE)
    for group in range(series_count):
        series = get_group_style(fit, group) if series_count > 1 else PALETTE[0]
        row_mask = (study.group == group) | (series_count == 1)
        draw_measurements(canvas, axes, study, row_mask, (time, residuals), series, scatter_style)
    _draw_mean_residuals(canvas, axes, study, residuals)
    _label_outliers(axes, fit, study, time, residuals)
    if fit.is_outlier.any():
        outliers = format_outliers(fit.study, build_outlier_table(fit.study, fit.is_outlier))
        canvas.add_note(f"Excluded, and not shown: {truncate_label(outliers, 150)}.")
    if geometric_mean := fit.model.scales.geometric_mean:
        canvas.add_note(
            "They are on the log scale, and sized as if "
            f"{study.names.response} were {geometric_mean:.3g}."
        )
    canvas.set_axis_labels(study.names.time, f"residual of {format_response_name(study)}")


def _draw_mean_residuals(canvas: Canvas, axes: Axes, study: Study, residuals: Floats) -> None:
    """Draw a line through the mean of the uncensored `residuals` in each time bin."""
    if study.is_censored.any():
        canvas.add_note("A censored residual is only a bound, and is left out of the mean.")
    is_uncensored = ~study.is_censored
    if is_uncensored.any():
        mean_times, rows_by_bin = bin_times(study.time[is_uncensored])
        means = np.array([residuals[is_uncensored][rows].mean() for rows in rows_by_bin])
        axes.plot(mean_times, means, gid="trend", **_TREND_STYLE)
        canvas.add_legend_line("mean residual", **_TREND_STYLE)


def _label_outliers(axes: Axes, fit: Fit, study: Study, x: Floats, y: Floats) -> None:
    """Write the subject's label beside each of the first `fit.outliers` that is in `study`.

    `study` has the measurements that are drawn, and `x` and `y` are their coordinates.
    """
    for subject, time, response in fit.outliers.head(MAX_LABELED_OUTLIERS).itertuples(index=False):
        subject_index = study.subjects.get_indexer([subject])[0]
        row_mask = (
            (study.subject == subject_index) & (study.time == time) & (study.response == response)
        )
        for point in zip(x[row_mask], y[row_mask], strict=True):
            label = format_qualified_label(study.names.subject, subject, 20)
            axes.annotate(label, point, (4, 2), textcoords="offset points", size=7)
