"""The `clusters` figure: each cluster's random effects, with their intervals."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ratscli.posterior.conditioning.conditioner import Conditioner
from ratscli.posterior.summaries import summarize_draws
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.groups import format_group_label, select_group_styles
from ratscli.reporting.figures.style import REFERENCE_STYLE, UNGROUPED_SERIES, Style, truncate_label
from ratscli.reporting.figures.ticks import create_round_locator
from ratscli.reporting.wording.meanings import describe_effects
from ratscli.results.fit import Fit

MAX_CLUSTERS = 60  # rows of the figure
CLUSTER_DRAW_COUNT = 2000  # posterior draws behind each interval
_EFFECT_NAMES = ("level", "slope", "inflection")  # only a sigmoid has the third
_NO_GROUP = -1  # the group index of a cluster that is drawn in no group's style


def draw_clusters(canvas: Canvas, fit: Fit) -> None:
    """Draw a forest plot with a row for each cluster and a panel for each of its effects."""
    study, model = fit.study, fit.model
    group_styles = select_group_styles(canvas, fit)
    table = _summarize_cluster_effects(fit)
    if len(table) > MAX_CLUSTERS:
        canvas.add_note(f"Shown: {MAX_CLUSTERS} of {len(table):,}, evenly spaced by their growth.")
        table = table.iloc[np.linspace(0, len(table) - 1, MAX_CLUSTERS).round()].reset_index()
    has_group_style = table["group"].isin(group_styles) & bool(study.groups)
    table["group"] = table["group"].where(has_group_style, _NO_GROUP)
    effect_count = sum(f"{effect} estimate" in table for effect in _EFFECT_NAMES)
    panels = canvas.create_panels(effect_count, effect_count, 0.8 + 0.13 * len(table), sharey=True)
    meanings = describe_effects(study, model, model.scales.mean_time)
    for effect, (meaning, _), axes in zip(_EFFECT_NAMES, meanings, panels, strict=False):
        axes.axvline(0, **REFERENCE_STYLE)
        for group, series in (group_styles | {_NO_GROUP: UNGROUPED_SERIES}).items():
            rows = table[table["group"] == group]
            if rows.empty:
                continue
            style: Style = series.point_style | {"ms": 4}
            _draw_intervals(axes, rows, effect, style)
            if group != _NO_GROUP:
                canvas.add_legend_line(format_group_label(study, group), **style)
        axes.set_xlabel(textwrap.fill(truncate_label(f"effect on {meaning}"), 36))
        axes.xaxis.set_major_locator(create_round_locator(5))
    panels[0].set_yticks(
        table.index, [truncate_label(label, 22) for label in table["label"]], size=7
    )
    canvas.add_note("How far each lies from its group's curve: estimates with 95% intervals.")
    if geometric_mean := model.scales.geometric_mean:
        canvas.add_note(f"They are sized as if {study.names.response} were {geometric_mean:.3g}.")


def _draw_intervals(axes: Axes, rows: pd.DataFrame, effect: str, style: Style) -> None:
    """Draw each row's estimate and 95% interval of `effect`, at the height of its index."""
    lower, upper = rows[f"{effect} q2.5"], rows[f"{effect} q97.5"]
    axes.hlines(rows.index, lower, upper, color=style["color"], lw=1.1)
    axes.plot(rows[f"{effect} estimate"], rows.index, **style, gid=effect)


def _summarize_cluster_effects(fit: Fit) -> pd.DataFrame:
    """Return a row for each cluster, sorted by --cluster column and then by effect on the slope.

    The columns are "column", "label", "group" (_NO_GROUP if the cluster spans groups), and
    summaries such as "slope estimate" and "level q2.5". The level is that at the mean time.
    """
    study, model = fit.posterior.study, fit.model
    conditioner = Conditioner.from_posterior(fit.posterior, CLUSTER_DRAW_COUNT)
    to_user_units = model.subjects.build_unit_transform(model.prior_context, model.scales.mean_time)
    tables = []
    for column_index, column_name in enumerate(model.clusters.names if model.clusters else ()):
        # A label that recurs across groups has two levels of effects, which are summed: one that
        # the groups share, and one within each group. The last level is the finer.
        levels = {
            level_index: level
            for level_index, level in enumerate(conditioner.levels)
            if level.column == column_index
        }
        cluster_codes = levels[max(levels)].codes
        first_subjects = np.unique(cluster_codes, return_index=True)[1]
        effects_by_level = [
            conditioner.cluster_effects[level_index][level.codes[first_subjects]]
            for level_index, level in levels.items()
        ]
        effects = np.sum(effects_by_level, axis=0)  # [cluster, draw, effect]
        effect_count = effects.shape[-1]
        effects = effects @ to_user_units[:effect_count, :effect_count].T

        factor = study.get_cluster(column_name)
        labels = [f"{column_name} {factor.levels[code]}" for code in factor.codes[first_subjects]]
        group_range = pd.Series(study.subject_group).groupby(cluster_codes).agg(["min", "max"])
        groups = np.where(group_range["min"] == group_range["max"], group_range["min"], _NO_GROUP)
        columns = {"column": column_index, "label": labels, "group": groups}
        for effect, draws in zip(_EFFECT_NAMES, effects.transpose(2, 0, 1), strict=False):
            for statistic, values in summarize_draws(draws).items():
                columns[f"{effect} {statistic}"] = values
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables).sort_values(["column", "slope estimate"], ignore_index=True)
