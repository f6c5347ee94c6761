"""The `trace` figure: the chains of the reported estimates, drawn by ArviZ."""

import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.model.quantities.quantity import Quantity
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.style import (
    FOREGROUND,
    PALETTE,
    format_qualified_label,
    truncate_label,
)
from ratscli.reporting.figures.ticks import set_log_scale
from ratscli.results.fit import Fit

MAX_PANELS = 12
MAX_DRAWS_PER_CHAIN = 2500  # longer chains are thinned


def draw_trace(canvas: Canvas, fit: Fit) -> None:
    """Draw the chains of the estimates with the highest R-hat, and mark any divergences."""
    posterior, chain_count = fit.posterior, fit.posterior.settings.chains
    reported_names = set(fit.table["name"])  # a fit saved by an earlier release may lack some
    quantities = [
        quantity for quantity in posterior.compute_quantities() if quantity.name in reported_names
    ]
    r_hat = fit.table["r_hat"].to_numpy()
    # A quantity is constant if its curves are at the limit of a bounded response.
    is_constant = np.array([np.ptp(quantity.draws) == 0 for quantity in quantities])
    priority = np.where(is_constant, 0, np.nan_to_num(r_hat, nan=np.inf))
    descending_rows = np.argsort(-priority, kind="stable")
    rows = np.sort(descending_rows[:MAX_PANELS])
    canvas.add_note("The chains should overlap, and none should drift.")
    if len(rows) < len(quantities):
        canvas.add_note(
            f"Shown: the {len(rows)} of {len(quantities):,} estimates with the highest R-hat."
        )

    draws = np.stack([posterior.split_by_chain(quantities[row].draws) for row in rows])
    draw_count = draws.shape[-1]
    thinning = math.ceil(draw_count / MAX_DRAWS_PER_CHAIN)
    draw_indices = np.arange(0, draw_count, thinning)
    if thinning > 1:
        canvas.add_note(f"One draw in {thinning} is drawn.")
    # A retained draw is marked if it diverged, or if any that was dropped before the next did.
    divergences = posterior.split_by_chain(posterior.sampler_stats["divergent__"])
    is_divergent = np.logical_or.reduceat(divergences, draw_indices, 1)

    panels = canvas.create_panels(len(rows), 2, 1.15, sharex=True)
    colors = [PALETTE[chain % len(PALETTE)].color for chain in range(chain_count)]
    _plot_chains(panels, draws[..., draw_indices], draw_indices, is_divergent, colors)
    for row, axes in zip(rows, panels, strict=True):
        axes.set_title(_format_title(fit, quantities[row], r_hat[row]))
        if quantities[row].is_heavy_tailed:
            set_log_scale(axes.yaxis)
    canvas.set_axis_labels("draw")
    if chain_count <= len(PALETTE):
        for chain_number, color in enumerate(colors, 1):
            canvas.add_legend_line(f"chain {chain_number}", color=color)
    if is_divergent.any():
        canvas.add_legend_line("divergence", color=FOREGROUND, marker="|", ls="")


def _plot_chains(
    panels: list[Axes], draws: Floats, draw_indices: Ints, is_divergent: Bools, colors: list[str]
) -> None:
    """Plot `draws` [panel, chain, draw] against `draw_indices`, each chain in one of `colors`.

    `is_divergent` is [chain, draw].
    """
    import arviz_plots  # slow to import, and only this figure needs it

    sample_coords = {"chain": np.arange(len(colors)), "draw": draw_indices}
    panel_coords = {"estimate": np.arange(len(panels))}
    estimates = xr.Dataset(
        {"value": (("estimate", "chain", "draw"), draws)}, sample_coords | panel_coords
    )
    sample_stats = xr.Dataset({"diverging": (("chain", "draw"), is_divergent)}, sample_coords)
    # Passing the axes keeps ArviZ from opening a pyplot figure.
    targets = xr.Dataset({"plot": ("estimate", np.array(panels))}, panel_coords)
    arviz_plots.plot_trace(
        xr.DataTree.from_dict({"posterior": estimates, "sample_stats": sample_stats}),
        sample_dims=["chain", "draw"],
        plot_collection=arviz_plots.PlotCollection(
            estimates,
            xr.DataTree(targets),
            aes={"color": ["chain"], "overlay": ["chain"]},
            color=colors,
            backend="matplotlib",
        ),
        visuals={
            "trace": {"width": 0.4, "alpha": 0.7, "rasterized": True},
            "divergence": {"color": FOREGROUND, "rasterized": True},
            "title": False,
            "xlabel": False,
            "ticklabels": False,
        },
    )


def _format_title(fit: Fit, quantity: Quantity, r_hat: float) -> str:
    """Return a panel's title, such as "slope, diet 2 vs 1 (R-hat 1.00)"."""
    groups = " vs ".join(label for label in (quantity.group, quantity.versus) if label is not None)
    name = quantity.name
    if groups:
        name += f", {format_qualified_label(str(fit.study.names.group), groups, 24)}"
    elif quantity.column:
        name += f", {quantity.column}"
    return f"{truncate_label(name, 32)} (R-hat {r_hat:.2f})"
