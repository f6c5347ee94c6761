"""The `ppc` figure: percentiles of the data against those of studies simulated from the fit.

ArviZ's posterior predictive checks pool the responses into one density, in which growth hides any
misfit. This one keeps time on the x axis. It also checks the gains between visits, which show the
variation within a subject.
"""

import numpy as np
from matplotlib.axes import Axes

from ratscli.common.arrays import Floats
from ratscli.model.draws import count_draws, take_draws
from ratscli.model.scales import get_clipped_response
from ratscli.model.simulation import simulate_study
from ratscli.posterior.summaries import summarize_draws
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.measurements import SubjectSubset, bin_times, sample_subjects
from ratscli.reporting.figures.style import BLUE, FOREGROUND, GRAY, Style, truncate_label
from ratscli.reporting.figures.ticks import set_log_scale
from ratscli.reporting.wording.phrases import get_time_unit
from ratscli.results.fit import Fit

MAX_SUBJECTS = 2000
MAX_SIMULATED_STUDIES = 200
PERCENTILES = (10, 50, 90)
BAND_ALPHA = 0.28
_MEDIAN_STYLE: Style = {"color": FOREGROUND, "lw": 1.2, "marker": "o", "ms": 3.5}
_TAIL_STYLE: Style = _MEDIAN_STYLE | {"lw": 0.8, "ls": "--", "ms": 3, "mfc": "white", "mew": 0.7}


def draw_ppc(canvas: Canvas, fit: Fit) -> None:
    """Draw the check of the measurements and, if any subject has two visits, of the gains."""
    subset = sample_subjects(canvas, fit.posterior, MAX_SUBJECTS)
    study, is_log = subset.study, fit.model.scales.log
    names = study.names
    responses = _simulate_responses(subset)
    # The rows that are followed by a later visit of the same subject.
    start_rows = np.flatnonzero((np.diff(study.subject) == 0) & (np.diff(study.time) > 0))
    panels = canvas.create_panels(2 if len(start_rows) else 1, 2, 2.9)

    _draw_percentiles(panels[0], study.time, responses)
    response_label = f"{names.response} (log scale)" if is_log else names.response
    panels[0].set_ylabel(truncate_label(response_label, 45))
    if is_log:
        set_log_scale(panels[0].yaxis)
    if len(start_rows):
        intervals = np.diff(study.time)[start_rows]
        gains = np.diff(np.log(responses) if is_log else responses)[:, start_rows] / intervals
        _draw_percentiles(panels[1], study.time[start_rows + 1], gains)
        gain_label = f"{names.response} gain per {get_time_unit(fit.study)}"
        panels[1].set_ylabel(truncate_label(f"log {gain_label}" if is_log else gain_label, 45))
    titles = ("Measurements", "Gains since the previous visit")
    for axes, title in zip(panels, titles, strict=False):
        axes.set(title=title, xlabel=truncate_label(names.time, 40))

    canvas.add_legend_line("observed median", **_MEDIAN_STYLE)
    canvas.add_legend_line("observed 10th and 90th percentiles", **_TAIL_STYLE)
    pooling = ", with the groups pooled" if fit.model.groups.count > 1 else ""
    canvas.add_note(
        f"Bands: where each percentile falls in 95% of {len(responses) - 1} studies simulated from "
        f"the fit{pooling}. A line that strays from its band shows what the model misses."
    )
    if fit.model.dropout and fit.model.dropout.effect:
        canvas.add_note("Simulated subjects keep the observed visits, whatever their response.")


def _simulate_responses(subset: SubjectSubset) -> Floats:
    """Return [study, measurement]: the observed responses, then one simulation for each draw.

    The values are clipped to be finite, and positive in a fit on the log scale.
    """
    posterior = subset.posterior
    draws = posterior.thin_draws(MAX_SIMULATED_STUDIES)
    rng = np.random.default_rng(posterior.settings.seed)
    with np.errstate(over="ignore"):  # the exponential of a Student-t residual can overflow
        simulated = [
            simulate_study(subset.design, take_draws(draws, draw_index), rng).response
            for draw_index in range(count_draws(draws))
        ]
    responses = np.stack([get_clipped_response(subset.study), *simulated])
    return responses.clip(1e-300 if posterior.model.scales.log else None, 1e300)


def _draw_percentiles(axes: Axes, time: Floats, values: Floats) -> None:
    """Draw the observed PERCENTILES in each time bin, over their 95% range in the simulations.

    `values` is [study, measurement], with the observed study first, and `time` is [measurement].
    """
    mean_times, rows_by_bin = bin_times(time)
    by_bin = [np.percentile(values[:, rows], PERCENTILES, axis=1) for rows in rows_by_bin]
    by_percentile = np.stack(by_bin, 1)  # [percentile, bin, study]
    for percentile, statistics in zip(PERCENTILES, by_percentile, strict=True):
        color, line_style = (BLUE, _MEDIAN_STYLE) if percentile == 50 else (GRAY, _TAIL_STYLE)
        summary = summarize_draws(statistics[:, 1:])
        band = mean_times, summary["q2.5"], summary["q97.5"]
        if len(mean_times) > 1:
            gid = f"simulated {percentile}"
            axes.fill_between(*band, color=color, alpha=BAND_ALPHA, lw=0, gid=gid)
        else:
            axes.vlines(*band, color=color, alpha=BAND_ALPHA, lw=14)
        axes.plot(mean_times, statistics[:, 0], gid=f"observed {percentile}", **line_style)
