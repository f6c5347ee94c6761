"""The `interaction` figure of crossed factors."""

import textwrap

import numpy as np

from ratscli.model.factorial import get_cells
from ratscli.model.quantities.curve_quantities import compute_level, compute_slope
from ratscli.model.quantities.group_curve import GroupCurve, compute_log_change_contrast
from ratscli.model.quantities.quantity import Quantity
from ratscli.posterior.summaries import summarize_draws
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.groups import get_group_order
from ratscli.reporting.figures.style import EXTENDED_PALETTE, Style, truncate_label
from ratscli.reporting.figures.ticks import set_log_scale
from ratscli.reporting.wording.meanings import describe_quantities
from ratscli.reporting.wording.phrases import format_time
from ratscli.results.fit import Fit

_FOLD_CHANGE = "fold_change"
SERIES_OFFSET = 0.06  # between neighbouring lines, as a fraction of the distance between levels


def draw_interaction(canvas: Canvas, fit: Fit) -> None:
    """Draw each group's growth in one panel and its level in another.

    The last factor is on the x axis, with a line for each combination of the other factors.
    """
    groups = get_group_order(canvas, fit)
    cells = get_cells(fit.study)  # each group's level code in every factor
    *series_factors, x_factor = fit.study.factors
    x_codes = list(dict.fromkeys(cells[group][-1] for group in groups))
    x_labels = [truncate_label(x_factor.levels[code], 36 // len(x_codes)) for code in x_codes]
    x_by_group = {group: x_codes.index(cells[group][-1]) for group in groups}
    groups_by_series: dict[str, list[int]] = {}
    for group in groups:
        levels = zip(series_factors, cells[group][:-1], strict=True)
        label = ", ".join(f"{factor.name} {factor.levels[code]}" for factor, code in levels)
        groups_by_series.setdefault(label, []).append(group)

    quantities_by_panel = _compute_growth_and_level(fit, groups, canvas.estimand)
    for axes, quantities in zip(canvas.create_panels(2, 2, 2.7), quantities_by_panel, strict=True):
        for index, (label, series) in enumerate(
            zip(groups_by_series, EXTENDED_PALETTE, strict=False)
        ):
            series_groups = sorted(groups_by_series[label], key=lambda group: x_by_group[group])
            draws = np.array([quantities[group].draws for group in series_groups])
            summary = summarize_draws(draws, fit.model.reports_back_transformed)
            offset = SERIES_OFFSET * (index - (len(groups_by_series) - 1) / 2)
            x = np.array([x_by_group[group] for group in series_groups]) + offset
            style: Style = series.line_style | {"ms": 4.5}
            axes.plot(x, summary["estimate"], **style, lw=1.2, gid="cells")
            axes.vlines(x, summary["q2.5"], summary["q97.5"], color=series.color, lw=1.2)
            canvas.add_legend_line(label, **style)
        if fit.model.scales.geometric_mean:  # so that multiplicative effects give parallel lines
            set_log_scale(axes.yaxis)
        axes.set_xticks(range(len(x_codes)), x_labels)
        axes.set(xlim=(-0.4, len(x_codes) - 0.6), xlabel=truncate_label(x_factor.name))
        axes.set_ylabel(
            textwrap.fill(truncate_label(_describe_quantity(fit, quantities[groups[0]]), 80), 40)
        )
    canvas.add_note(
        "Fitted values with 95% intervals. Lines that are not parallel show an interaction."
    )


def _compute_growth_and_level(
    fit: Fit, groups: list[int], estimand: str
) -> tuple[dict[int, Quantity], dict[int, Quantity]]:
    """Return the growth and the level of each of `groups`, within the follow-up that they share.

    Growth is the slope, or the fold change if the log scale was selected from the data.
    """
    study, model = fit.study, fit.model
    window, time = model.groups.get_shared_window(groups)
    growth, level = {}, {}
    for group in groups:
        curve = GroupCurve(study, model, fit.posterior.draws, group, *window, estimand=estimand)
        if model.scales.geometric_mean:
            fold_change = np.exp(compute_log_change_contrast([curve], [1], time))
            growth[group] = Quantity(_FOLD_CHANGE, fold_change, time=time)
        else:
            growth[group] = compute_slope(curve)
        level[group] = compute_level(curve, time)
    return growth, level


def _describe_quantity(fit: Fit, quantity: Quantity) -> str:
    """Return the axis label for `quantity`, which is a slope, a level or a fold change."""
    names = fit.study.names
    if quantity.name == _FOLD_CHANGE:
        return f"fold change in {names.response} by {format_time(names.time, quantity.time or 0)}"
    return describe_quantities(fit.study, fit.model, [quantity])[0]
