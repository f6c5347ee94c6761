"""The figure of power against the number of subjects per group."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.style import GRAY, PALETTE, REFERENCE_STYLE, Style

DEFAULT_TARGET_POWER = 0.8


def draw_power(canvas: Canvas, table: pd.DataFrame) -> None:
    """Draw a `table` from `ratscli.power`: a line for each cluster size, with error bars."""
    axes = canvas.create_panel(3.2)
    target_power = table["wanted"].iloc[0] if "wanted" in table else DEFAULT_TARGET_POWER
    axes.axhline(target_power, **REFERENCE_STYLE)
    lower = np.clip(table["power"] - table["power_mcse"], 0, 1)
    upper = np.clip(table["power"] + table["power_mcse"], 0, 1)
    axes.vlines(table["subjects"], lower, upper, color=GRAY, lw=1.2, gid="errors")
    rows_by_size = table.groupby("cluster_size") if "cluster_size" in table else [(None, table)]
    for (cluster_size, rows), series in zip(rows_by_size, cycle(PALETTE)):
        style: Style = series.line_style | {"ms": 4, "lw": 1.2}
        axes.plot(rows["subjects"], rows["power"], gid="power", **style)
        if cluster_size:
            canvas.add_legend_line(f"clusters of {cluster_size}", **style)
    axes.set_ylim(-0.02, 1.02)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.set_axis_labels("subjects per group", "power")
    canvas.add_note(
        f"The chance of a clear result when {table['measure'].iloc[0]} is "
        f"{table['effect'].iloc[0]:.3g}. Bars: one Monte Carlo standard error either way, from "
        f"{table['studies'].iloc[0]:,} simulated studies of each size. "
        f"Dashed line: {target_power:.0%}."
    )
