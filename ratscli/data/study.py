"""A validated study in long form."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.factor_codes import factorize_rows
from ratscli.data.parsing.response_names import is_percentage

MAX_SCORE = 10  # the largest response on a scale that counts as a score


def find_nearest_visit(planned_times: Floats, times: Floats) -> Ints:
    """Return, for each of `times`, the index of the nearest of the sorted `planned_times`."""
    return np.searchsorted((planned_times[1:] + planned_times[:-1]) / 2, times)


@dataclass(frozen=True)
class ColumnNames:
    """The user's names for the study's variables, as shown in tables and on axes."""

    subject: str = "subject"
    time: str = "time"
    response: str = "response"
    group: str | None = None  # with several factors, as in 'genotype:diet'


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical variable. Each element of `codes` is an index into `levels`."""

    name: str
    levels: tuple[str, ...]
    codes: Ints


class FixedBaseline(NamedTuple):
    """A starting value that all subjects share by design, such as 100%. Its rows are left out."""

    time: float
    response: float


class Death(NamedTuple):
    """A subject's death, as recorded in the data."""

    subject: str
    time: float  # of the first visit that records it
    is_culled: bool  # whether the cell says that it was killed, and not that it died


def cross_factors(factors: Sequence[Factor], size: int) -> Ints:
    """Return, for each of `size` elements, a code for its combination of levels of `factors`.

    The combinations that occur are numbered from 0, in the order of the levels.
    """
    codes = np.zeros(size, dtype=int)
    for factor in factors:
        codes = np.unique(codes * len(factor.levels) + factor.codes, return_inverse=True)[1]
    return codes


@dataclass(frozen=True, eq=False)
class Study:
    """A study's measurements and design.

    A row is one measurement. Rows are sorted by subject and then by time, and a missing response
    has no row. A study is immutable, and is compared and hashed by identity.
    """

    names: ColumnNames
    subjects: pd.Index  # distinct labels; a subject may have no measurement
    groups: tuple[str, ...]  # level combinations that have a subject; empty without a group column
    subject_group: Ints  # per subject, an index into `groups`; all 0 without a group column
    subject: Ints  # per row, an index into `subjects`
    time: Floats  # per row
    response: Floats  # per row; on the original scale, even if `log` is set
    covariates: pd.DataFrame  # per row; float or categorical columns, with no missing value
    factors: tuple[Factor, ...] = ()  # the group columns, coded per group
    clusters: tuple[Factor, ...] = ()  # the cluster columns, coded per subject
    has_inferred_clusters: bool = False  # from column names, and not from --cluster
    unused_factors: tuple[Factor, ...] = ()  # other columns of labels, coded per subject
    confounders: tuple[Factor, ...] = ()  # clusters that each hold whole groups, coded per group
    deaths: tuple[Death, ...] = ()
    missing_count: int = 0  # response cells that were blank or marked as missing
    left_out: tuple[tuple[str, int], ...] = ()  # (reason, count) of the values that were dropped
    log: bool = False  # whether the response is modelled on the log scale
    detection_limit: float | None = None  # responses at or below it are censored
    upper_limit: float | None = None  # responses at or above it are censored
    baseline: FixedBaseline | None = None
    first_date: str | None = None  # ISO; the date of time 0, when times were dates
    layout: str = "long"  # a short description of the file's layout
    notes: tuple[str, ...] = ()  # for the user, on how the data were read

    @cached_property
    def row_counts(self) -> Ints:
        """The number of measurements of each subject."""
        return np.bincount(self.subject, minlength=len(self.subjects))

    @property
    def is_same_subject(self) -> Bools:
        """For each row after the first, whether it has the subject of the previous row."""
        return np.diff(self.subject) == 0

    @property
    def is_same_visit(self) -> Bools:
        """For each row after the first, whether it has the subject and time of the previous row."""
        return self.is_same_subject & (np.diff(self.time) == 0)

    @cached_property
    def visit_counts(self) -> Ints:
        """The number of distinct times of each subject: replicates count once."""
        replicate_subjects = self.subject[1:][self.is_same_visit]
        return self.row_counts - np.bincount(replicate_subjects, minlength=len(self.subjects))

    @property
    def left_out_description(self) -> str:
        """The values that the reader dropped, as in '3 values by --exclude'."""
        return "; ".join(
            f"{count:,} {'values' if count > 1 else 'value'} {reason}"
            for reason, count in self.left_out
        )

    def count_left_out(self, is_outlier: Bools) -> int:
        """Return the number of values that the reader dropped, plus the rows in `is_outlier`."""
        return sum(count for _, count in self.left_out) + int(is_outlier.sum())

    @cached_property
    def first_row(self) -> Ints:
        """The index of each subject's first row; meaningless for a subject without a row."""
        return np.cumsum(self.row_counts) - self.row_counts

    @cached_property
    def last_row(self) -> Ints:
        """The index of each subject's last row; meaningless for a subject without a row."""
        return np.cumsum(self.row_counts) - 1

    def get_subject_rows(self, subjects: Ints) -> Ints:
        """Return the row indices [subject, visit] of `subjects`, which have equal row counts."""
        return self.first_row[subjects, None] + np.arange(self.row_counts[subjects[0]])

    @cached_property
    def group(self) -> Ints:
        """The group index of each row."""
        return self.subject_group[self.subject]

    @cached_property
    def group_time_ranges(self) -> tuple[Floats, Floats]:
        """The first times and the last times, per group; NaN for a group without a row."""
        times = pd.Series(self.time).groupby(self.group).agg(["min", "max"])
        times = times.reindex(range(max(1, len(self.groups))))
        return times["min"].to_numpy(), times["max"].to_numpy()

    @cached_property
    def distinct_times(self) -> Floats:
        """The distinct measurement times, in increasing order."""
        return np.sort(pd.unique(self.time))

    @property
    def earliest_time(self) -> float:
        """The time of a fixed baseline, which has no rows, or else of the first measurement."""
        return self.baseline.time if self.baseline else self.distinct_times[0]

    @cached_property
    def schedule(self) -> Floats | None:
        """The distinct times if subjects share them, or None if times are subject-specific."""
        time_count = len(self.distinct_times)
        is_shared = len(self.time) >= 2 * time_count and not self._is_sparse(time_count)
        return self.distinct_times if is_shared else None

    def _is_sparse(self, time_count: int) -> bool:
        """Return whether a table of subjects by `time_count` times is under a quarter full."""
        return bool(4 * len(self.time) < np.count_nonzero(self.row_counts) * time_count)

    @cached_property
    def median_interval(self) -> float:
        """The median time between a subject's consecutive visits, or 0 if there are none."""
        intervals = np.diff(self.time)[self.is_same_subject]
        return float(np.median(intervals[intervals > 0])) if intervals.any() else 0.0

    @cached_property
    def planned_times(self) -> Floats | None:
        """The times of the planned visits, or None if the study has no common plan.

        Nearby times form one visit, at their median, so a subject measured a day late does not
        add a visit. Times are nearby if they differ by at most half the median interval.
        """
        times = self.distinct_times
        time_indices = np.searchsorted(times, self.time)
        index_steps = np.diff(time_indices) * self.is_same_subject
        is_new_visit = np.diff(times, prepend=-np.inf) > self.median_interval / 2
        is_new_visit[time_indices[1:][index_steps == 1]] = True  # one subject has both times
        visit_indices = (np.cumsum(is_new_visit) - 1)[time_indices]
        has_merged_visits = (np.diff(visit_indices)[index_steps > 0] == 0).any()
        if has_merged_visits or self._is_sparse(int(is_new_visit.sum())):
            return None
        if is_new_visit.all():
            return times
        times_by_visit = pd.Series(self.time).groupby(visit_indices)
        return times_by_visit.quantile(0.5, interpolation="lower").to_numpy()

    @cached_property
    def left_early(self) -> Bools:
        """For each subject, whether its last measurement precedes the last planned visit.

        Without planned visits, it must be more than two median intervals before the 90th
        percentile of the subjects' last times.
        """
        has_left, has_data = np.zeros(len(self.subjects), dtype=bool), self.row_counts > 0
        last_times, planned_times = self.time[self.last_row[has_data]], self.planned_times
        if planned_times is None:
            has_left[has_data] = (
                last_times < np.quantile(last_times, 0.9) - 2 * self.median_interval
            )
        else:
            has_left[has_data] = (
                find_nearest_visit(planned_times, last_times) < len(planned_times) - 1
            )
        return has_left

    @property
    def limits(self) -> tuple[float, float]:
        """The detection limit and the upper limit, each infinite if the study has none."""
        return (
            -np.inf if self.detection_limit is None else self.detection_limit,
            np.inf if self.upper_limit is None else self.upper_limit,
        )

    @property
    def has_limit(self) -> bool:
        """Whether the study has a detection limit or an upper limit."""
        return self.detection_limit is not None or self.upper_limit is not None

    @property
    def is_bounded(self) -> bool:
        """Whether the limits are the ends of the response's scale, and not of an instrument's.

        They are for a range that starts at zero, and for a percentage that ends at 100.
        """
        if self.detection_limit is None:
            return self.upper_limit == 100 and is_percentage(self.names.response)
        return self.detection_limit == 0 and self.upper_limit is not None

    @cached_property
    def censored_side(self) -> Ints:
        """For each row, -1 at or below the detection limit, 1 at or above the upper one, else 0."""
        lower, upper = self.limits
        return (self.response >= upper).astype(np.int8) - (self.response <= lower)

    @property
    def has_upper_censoring(self) -> bool:
        return bool((self.censored_side > 0).any())

    @cached_property
    def is_censored(self) -> Bools:
        """For each row, whether its response is known only to be at or beyond a limit."""
        return self.censored_side != 0

    @cached_property
    def has_censored_row(self) -> Bools:
        """For each subject, whether any of its responses is censored."""
        return np.bincount(self.subject[self.is_censored], minlength=len(self.subjects)) > 0

    @cached_property
    def constant_groups(self) -> list[str]:
        """The groups whose subjects all have the same uncensored response at each time."""
        visit, reference = factorize_rows(self.group, self.time), np.empty(len(self.time))
        reference[visit] = self.response
        is_different = (self.response != reference[visit]) | self.is_censored
        group_count = len(self.groups)
        has_replicates = np.bincount(self.group, np.bincount(visit)[visit] > 1, group_count) > 0
        is_constant = has_replicates & (np.bincount(self.group, is_different, group_count) == 0)
        return list(compress(self.groups, is_constant))

    @cached_property
    def is_score(self) -> bool:
        """Whether the response is a small score: whole or half points, from 0 to MAX_SCORE."""
        y = self.response
        return bool(y.min() >= 0 and y.max() <= MAX_SCORE and (2 * y % 1 == 0).all())

    def get_start_rows(self, start: float | None) -> Ints:
        """Return, per subject, the row of its last visit up to `start`, or else of its first."""
        if start is None:
            return self.first_row
        run_in_count = np.bincount(self.subject[self.time <= start], minlength=len(self.subjects))
        return self.first_row + np.maximum(run_in_count - 1, 0)

    def get_direction(self, endpoint: float, start: float | None) -> int:
        """Return 1 if subjects must grow from time `start` to reach `endpoint`, and else -1."""
        start_values = self.response[self.get_start_rows(start)[self.row_counts > 0]]
        level = (
            self.baseline.response if self.baseline and start is None else np.median(start_values)
        )
        return 1 if endpoint >= level else -1

    def has_reached(self, endpoint: float, start: float | None) -> Bools:
        """Return, per measurement, whether it is at or past `endpoint` and not before `start`."""
        is_past = self.get_direction(endpoint, start) * (self.response - endpoint) >= 0
        return is_past if start is None else is_past & (self.time >= start)

    def is_confounded(self, groups: Sequence[int]) -> bool:
        """Return whether a difference between `groups` is also one between single clusters."""
        return any(len(set(factor.codes[list(groups)])) > 1 for factor in self.confounders)

    def get_cell_codes(self, names: Collection[str]) -> Ints:
        """Return, per group, a code for its combination of levels of the factors `names`."""
        factors = [factor for factor in self.factors if factor.name in names]
        return cross_factors(factors, max(1, len(self.groups)))

    def get_spanned_factors(self, cluster: Factor) -> list[str]:
        """Return the names of the factors that vary within some level of `cluster`."""
        cluster_count = len(np.unique(cluster.codes))
        names = []
        for factor in self.factors:
            pair_codes = cluster.codes * len(factor.levels) + factor.codes[self.subject_group]
            if len(np.unique(pair_codes)) > cluster_count:
                names.append(factor.name)
        return names

    def get_cluster(self, name: str) -> Factor:
        """Return the cluster factor of column `name`, which must exist."""
        return next(factor for factor in self.clusters if factor.name == name)

    def select_rows(self, rows: Bools | Ints) -> Study:
        """Return a study of `rows` (a mask or indices), with every subject still listed."""
        return replace(
            self,
            subject=self.subject[rows],
            time=self.time[rows],
            response=self.response[rows],
            covariates=self.covariates.iloc[rows].reset_index(drop=True),
        )

    def select_subjects(self, subject_mask: Bools) -> Study:
        """Return a study of the subjects in `subject_mask`, with all groups and levels listed."""

        def select_codes(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
            return tuple(replace(factor, codes=factor.codes[subject_mask]) for factor in factors)

        subset = self.select_rows(subject_mask[self.subject])
        return replace(
            subset,
            subjects=self.subjects[subject_mask],
            subject_group=self.subject_group[subject_mask],
            clusters=select_codes(self.clusters),
            unused_factors=select_codes(self.unused_factors),
            subject=(np.cumsum(subject_mask) - 1)[subset.subject],
        )
