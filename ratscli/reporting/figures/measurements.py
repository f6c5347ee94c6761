"""Select the subjects that a figure shows, and position and draw their measurements."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.factor_codes import group_indices
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.posterior.subjects import compute_fitted_values, compute_mean_effects
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.style import (
    CENSORED_MARKERS,
    CENSORED_STYLE,
    FOREGROUND,
    MAX_VECTOR_POINTS,
    SeriesStyle,
    Style,
)
from ratscli.reporting.wording.limits import describe_limits
from ratscli.sampling.posterior import Posterior

MAX_MEASUREMENTS = 30_000  # expected in a sample of subjects
MIN_SUBJECTS = 30  # in a sample, even if their measurements exceed MAX_MEASUREMENTS
MAX_UNBINNED_TIMES = 20  # distinct times; more are pooled into bins
MIN_MEASUREMENTS_PER_TIME = 3  # on average; with fewer, times are pooled into bins
MIN_MEASUREMENTS_PER_BIN = 8  # on average
MAX_TIME_BINS = 10


@dataclass(frozen=True, eq=False)
class SubjectSubset:
    """The subjects of `posterior` for which `subject_mask` is true, renumbered from zero."""

    posterior: Posterior
    subject_mask: Bools

    @cached_property
    def study(self) -> Study:
        return self.posterior.study.select_subjects(self.subject_mask)

    @cached_property
    def design(self) -> Design:
        return Design(self.posterior.model, self.study)

    @cached_property
    def mean_effects(self) -> Floats:
        """The posterior means of the subjects' random effects, as [subject, effect]."""
        return compute_mean_effects(self.posterior, self.subject_mask)

    def compute_residuals(self, effects: Floats) -> Floats:
        """Return each measurement minus its fitted value, given `effects` [subject, effect].

        The residuals are on the scale that the model is linear on.
        """
        fitted_values = compute_fitted_values(self.posterior, self.design, effects)
        return self.posterior.model.scales.response_sd * (self.design.y - fitted_values)


def sample_subjects(
    canvas: Canvas, posterior: Posterior, max_subjects: int, is_eligible: Bools | bool = True
) -> SubjectSubset:
    """Return at most `max_subjects` of the subjects that have measurements and are eligible.

    The sample is balanced across groups, and has a fixed seed. It is smaller if it would exceed
    MAX_MEASUREMENTS. If it omits any such subject, a note on `canvas` says so.
    """
    study = posterior.study
    candidates = np.flatnonzero((study.row_counts > 0) & is_eligible)
    subject_limit = int(MAX_MEASUREMENTS / study.row_counts[candidates].mean())
    sample_size = min(max_subjects, max(MIN_SUBJECTS, subject_limit))
    shuffled = np.random.default_rng(0).permutation(candidates)
    rank_in_group = pd.Series(shuffled).groupby(study.subject_group[shuffled]).cumcount()
    round_robin_order = np.argsort(rank_in_group.to_numpy(), kind="stable")
    subject_mask = np.zeros(len(study.subjects), dtype=bool)
    subject_mask[shuffled[round_robin_order[:sample_size]]] = True
    if sample_size < len(candidates):
        balance = ", evenly across groups" if posterior.model.groups.count > 1 else ""
        canvas.add_note(
            f"Shown: {sample_size:,} of {len(study.subjects):,} subjects, picked at random with a "
            f"fixed seed{balance}. The fit uses them all."
        )
    return SubjectSubset(posterior, subject_mask)


def draw_measurements(
    canvas: Canvas,
    axes: Axes,
    study: Study,
    row_mask: Bools,
    coordinates: tuple[Floats, Floats],
    series: SeriesStyle,
    scatter_style: Style,
) -> None:
    """Draw the measurements that `row_mask` selects, with a distinct marker for censored ones.

    `coordinates` holds an x and a y for every measurement of `study`.
    """
    x, y = coordinates
    uncensored_mask = row_mask & ~study.is_censored
    axes.plot(
        x[uncensored_mask],
        y[uncensored_mask],
        color=series.color,
        marker=series.marker,
        gid="measured",
        **scatter_style,
    )
    for side, label in describe_limits(study).items():
        if (censored_mask := row_mask & (study.censored_side == side)).any():
            style: Style = CENSORED_STYLE | {"marker": CENSORED_MARKERS[side]}
            axes.plot(
                x[censored_mask],
                y[censored_mask],
                color=series.color,
                gid="censored",
                rasterized=bool(study.is_censored.sum() > MAX_VECTOR_POINTS),
                **style,
            )
            canvas.add_legend_line(label, color=FOREGROUND, **style)


def offset_times_by_group(study: Study, group_count: int) -> Floats:
    """Return each measurement's time, shifted by its group so that groups do not overplot.

    Without several groups and a shared schedule of visits, return `study.time` itself.
    """
    if group_count < 2 or study.schedule is None or len(study.schedule) < 2:
        return study.time
    shortest_interval = np.diff(study.schedule).min()
    total_width = min(0.5 * shortest_interval, 0.009 * group_count * np.ptp(study.schedule))
    return study.time + total_width * (study.group - (group_count - 1) / 2) / group_count


def bin_times(time: Floats) -> tuple[Floats, list[Ints]]:
    """Return the mean time of each bin, and the indices into `time` of its measurements.

    Each distinct time is a bin. If those are too many or too sparse, bins start at quantiles.
    """
    bin_starts = np.unique(time)
    is_sparse = len(time) < MIN_MEASUREMENTS_PER_TIME * len(bin_starts)
    if len(bin_starts) > MAX_UNBINNED_TIMES or is_sparse:
        bin_count = int(np.clip(len(time) // MIN_MEASUREMENTS_PER_BIN, 1, MAX_TIME_BINS))
        bin_starts = np.unique(np.quantile(time, np.arange(bin_count) / bin_count, method="lower"))
    rows_by_bin = group_indices(np.searchsorted(bin_starts, time, side="right") - 1)
    return np.array([time[rows].mean() for rows in rows_by_bin]), rows_by_bin
