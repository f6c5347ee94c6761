"""The `contrasts` and `difference` figures: comparisons as a forest plot, and over time."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ratscli.common.formatting import format_time_value
from ratscli.posterior.measures.definitions import ENDPOINT_MEASURES, MEASURES
from ratscli.posterior.measures.evaluation import CURVE, resolve_measure_names
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.groups import get_group_order, get_group_style
from ratscli.reporting.figures.style import BLUE, GRAY, REFERENCE_STYLE, truncate_label
from ratscli.reporting.figures.ticks import create_round_locator, set_log_scale
from ratscli.reporting.tables.cells import format_group_pair
from ratscli.reporting.tables.document import to_records
from ratscli.reporting.wording.numbers import format_input_number, get_null_value
from ratscli.reporting.wording.phrases import format_group_phrase
from ratscli.results.default_measures import add_default_measures
from ratscli.results.fit import Fit

MAX_FOREST_ROWS = 120
MAX_DIFFERENCE_PANELS = 30
FOREST_ROW_HEIGHT = 0.16  # inches
_ARROW_STYLE = {"arrowstyle": "->", "color": BLUE, "lw": 1.5, "shrinkA": 0, "shrinkB": 0}


def draw_contrasts(canvas: Canvas, fit: Fit) -> None:
    """Draw a forest plot with a row for each comparison and a panel for each measure."""
    canvas.add_note("Estimates with 95% intervals. The dashed line is no effect.")
    table = _build_forest_table(canvas, fit)
    if table["extrapolated"].any():
        canvas.add_note("Open points are extrapolated beyond the data.")
    labels = [truncate_label(label, 36) for label in table["label"].unique()]
    if len(labels) > MAX_FOREST_ROWS:
        canvas.add_note(f"Shown: the first {MAX_FOREST_ROWS} of {len(labels):,} rows.")
        labels = labels[:MAX_FOREST_ROWS]
        table = table[table["row_index"] < MAX_FOREST_ROWS]
    rows_by_measure = [rows for _, rows in table.groupby("measure", sort=False)]
    panel_height = 0.9 + FOREST_ROW_HEIGHT * len(labels)
    panels = canvas.create_panels(len(rows_by_measure), 2, panel_height, sharey=True)
    for rows, axes in zip(rows_by_measure, panels, strict=True):
        _draw_forest_panel(axes, rows)
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(len(labels) - 0.4, -0.6)


def _label_and_sort(canvas: Canvas, fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """Return the contrasts in `table` with a "label" column that names the groups compared.

    With --order, each measure's rows are sorted by group.
    """
    table = table.assign(label=[format_group_pair(row) for row in to_records(table)])
    if "order" not in canvas.options:
        return table
    rank_by_label = {
        fit.posterior.group_labels[group]: rank
        for rank, group in enumerate(get_group_order(canvas, fit))
    }
    measure_ranks = pd.factorize(table["name"])[0]
    group_ranks = table["group"].map(rank_by_label).fillna(0)
    return table.iloc[np.lexsort([group_ranks, measure_ranks])]


def _select_contrasts(canvas: Canvas, fit: Fit) -> pd.DataFrame:
    """Return the contrasts that the options request.

    By default they are those under each dropout effect if the fit has any, a sigmoid's contrasts
    of parameters, or else the default measures.
    """
    options = canvas.contrast_options
    if len(fit.dropout) and not options:
        return fit.dropout[fit.dropout["kind"] == "contrast"]
    is_sigmoid = not fit.model.curve.is_linear
    if options or not is_sigmoid:
        return fit.contrast(**add_default_measures(fit, options))
    return fit.contrasts


def _build_forest_table(canvas: Canvas, fit: Fit) -> pd.DataFrame:
    """Return the contrasts to draw, with their "measure" (panel), "label" and "row_index".

    What all labels would have in common, such as the comparator, goes in a note on `canvas`.
    """
    table = _label_and_sort(canvas, fit, _select_contrasts(canvas, fit))
    name_parts = table["name"].str.extract(r"(main_|interaction_|)(.*)")
    prefixes = name_parts[0]
    # interaction_ratio is the interaction of change_ratio, and shares its panel.
    measures = name_parts[1].replace("ratio", "change_ratio")

    labels = table["label"]
    comparators = table["versus"][prefixes == ""].dropna().unique()
    if len(comparators) == 1:
        canvas.add_note(
            f"Comparisons are against {format_group_phrase(fit.study, comparators[0])}."
        )
        labels = table["group"].fillna(labels)
    labels = labels.mask(prefixes == "main_", table["label"] + ", main effect")
    labels = labels.mask(prefixes == "interaction_", table["group"] + ", interaction")
    table = table.assign(label=labels, measure=measures)

    labels = _disambiguate_labels(canvas, fit, table)
    return table.assign(
        label=labels,
        row_index=pd.factorize(labels)[0],
        words=table.get("words", table["meaning"]),
        extrapolated=table.get("extrapolated", False),
    )


def _disambiguate_labels(canvas: Canvas, fit: Fit, table: pd.DataFrame) -> pd.Series:
    """Return `table["label"]`, with the dropout effect or time wherever a measure repeats a label.

    If no label repeats but the comparisons end at different times, a note on `canvas` lists them.
    """
    labels = table["label"]
    if "dropout_effect" in table:
        return labels + ", dropout effect " + table["dropout_effect"].map(format_input_number)
    times = fit.study.names.time + " " + table["time"].map(format_time_value)
    is_repeated = times.groupby([table["name"], labels]).transform("size") > 1
    if is_repeated.any():
        return labels + (", " + times).where(is_repeated, "")
    ends_with_follow_up = table["versus"].notna() & ~table["measure"].isin(ENDPOINT_MEASURES)
    if times[ends_with_follow_up].nunique() > 1:
        end_times = "; ".join(dict.fromkeys((labels + ", " + times)[ends_with_follow_up]))
        canvas.add_note(f"They end when follow-up does: {truncate_label(end_times, 200)}.")
    return labels


def _draw_forest_panel(axes: Axes, rows: pd.DataFrame) -> None:
    """Draw the estimates and 95% intervals in `rows`, which all have the same measure."""
    measure, y = rows["measure"].iloc[0], rows["row_index"]
    null_value = MEASURES[measure].null_value if measure in MEASURES else get_null_value(measure)
    if null_value is not None:
        axes.axvline(null_value, **REFERENCE_STYLE)
    axes.hlines(y, rows["q2.5"], rows["q97.5"], color=BLUE, lw=1.5, gid="intervals")
    axes.plot(rows["estimate"], y, "o", color=BLUE, ms=4.5, gid="estimates")
    extrapolated = rows[rows["extrapolated"]]
    open_points = extrapolated["estimate"], extrapolated["row_index"]
    axes.plot(*open_points, "o", color=BLUE, mfc="white", ms=4.5, gid="extrapolated")
    axes.xaxis.set_major_locator(create_round_locator(4))
    if null_value == 1:  # a ratio
        set_log_scale(axes.xaxis)
    _draw_unbounded_intervals(axes, rows[rows["q97.5"].isna()])
    axes.autoscale_view()
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    axes.set_xlabel(textwrap.fill(truncate_label(_describe_measure(rows), 130), 30), size=8.5)


def _draw_unbounded_intervals(axes: Axes, rows: pd.DataFrame) -> None:
    """Draw `rows` without an upper bound: an arrow from the lower bound, or text if none."""
    transform = axes.get_yaxis_transform()  # x is a fraction of the panel's width
    for row in to_records(rows):
        lower, y = row["q2.5"], row["row_index"]
        if np.isnan(lower):
            text = "not given" if np.isnan(row["p_reached"]) else "not reached"
            axes.text(
                0.98, y, text, transform=transform, ha="right", va="center", size=7.5, color=GRAY
            )
        else:
            axes.update_datalim([(1.2 * lower, y)])
            axes.annotate("", (1, y), (lower, y), transform, "data", _ARROW_STYLE)


def _describe_measure(rows: pd.DataFrame) -> str:
    """Return the axis label for the `rows` of one measure.

    It comes from a simple contrast, if there is one, not from a main effect or an interaction.
    """
    simple_rows = rows[rows["name"] == rows["measure"].iloc[0]]
    if simple_rows.empty:
        simple_rows = rows
    column = "meaning" if simple_rows["meaning"].nunique() == 1 else "words"
    description = simple_rows[column].iloc[0]
    if rows["rests_on_prior"].any():
        description += " (rests on the prior)"
    return description


def draw_difference(canvas: Canvas, fit: Fit) -> None:
    """Draw a panel for each comparison over time, with pointwise and joint 95% bands."""
    measure = _choose_pointwise_measure(canvas, fit)
    table = _compute_contrast_curves(canvas, fit, measure)
    comparisons = [rows for _, rows in table.groupby("label", sort=False)]
    if len(comparisons) > MAX_DIFFERENCE_PANELS:
        canvas.add_note(
            f"Shown: the first {MAX_DIFFERENCE_PANELS} of {len(comparisons)} comparisons."
        )
        comparisons = comparisons[:MAX_DIFFERENCE_PANELS]
    column_count = 2 if len(comparisons) == 4 else min(len(comparisons), 3)
    panels = canvas.create_panels(
        len(comparisons), column_count, 1.3 + 2 / column_count, sharex=True, sharey=True
    )
    for rows, axes in zip(comparisons, panels, strict=True):
        group = fit.posterior.group_labels.index(rows["group"].iloc[0])
        axes.axhline(MEASURES[measure].null_value or 0, **REFERENCE_STYLE)
        _draw_contrast_curve(axes, rows, get_group_style(fit, group).color)
        axes.set_title(truncate_label(rows["label"].iloc[0], 80 // column_count))
    if canvas.options.get("log_axis", True) and measure == "level_ratio":
        set_log_scale(panels[0].yaxis)
    if table["extrapolated"].any():
        canvas.add_note("Where a curve is dotted, it is extrapolated beyond the data.")
    canvas.set_axis_labels(fit.study.names.time, table["words"].iloc[0])
    canvas.add_note(
        "Darker band: the 95% interval at each time. Lighter band: intervals that hold at all "
        "times and in all panels together. The dashed line is no effect."
    )


def _choose_pointwise_measure(canvas: Canvas, fit: Fit) -> str:
    """Return the first --measure that has a value at each time.

    Without one, return "level_ratio" for a fit on the log scale, and else "level".
    """
    options = canvas.contrast_options
    names = [name for name in resolve_measure_names(options, True) if MEASURES[name].is_pointwise]
    if names and "measure" in options:
        return names[0]
    return "level_ratio" if fit.model.scales.log else "level"


def _compute_contrast_curves(canvas: Canvas, fit: Fit, measure: str) -> pd.DataFrame:
    """Return `measure` on a grid of times, with a labelled row for each comparison and time."""
    options, scales = canvas.contrast_options, fit.model.scales
    use_whole_study = canvas.options.get("extrapolate")
    table = fit.contrast(
        measure,
        at=CURVE,
        pairs=options.get("pairs", "within"),
        estimand=options.get("estimand"),
        from_=options.get("from_", scales.first_time if use_whole_study else None),
        to=options.get("to", scales.last_time if use_whole_study else None),
    )
    return _label_and_sort(canvas, fit, table[table["name"] == measure])


def _draw_contrast_curve(axes: Axes, rows: pd.DataFrame, color: str) -> None:
    """Draw one comparison's `rows` over time: both bands, and a line, dotted if extrapolated."""
    time = rows["time"]
    for lower, upper, alpha in (("joint_low", "joint_high", 0.12), ("q2.5", "q97.5", 0.25)):
        axes.fill_between(time, rows[lower], rows[upper], color=color, alpha=alpha, lw=0, gid=lower)
    axes.plot(time, rows["estimate"], color=color, lw=1, ls=":", gid="extrapolated")
    axes.plot(time, rows["estimate"].mask(rows["extrapolated"]), color=color, lw=1.5, gid="curve")
