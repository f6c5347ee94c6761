"""The design of a simulated study (its sizes, clusters and visits), and studies drawn under it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats, Ints, expand_ranges
from ratscli.common.errors import InputError
from ratscli.common.factor_codes import is_nested
from ratscli.data.study import Factor, Study
from ratscli.model.design import Design
from ratscli.model.draws import count_draws, take_draws
from ratscli.model.simulation import simulate_study
from ratscli.posterior.prediction import require_residuals_defined
from ratscli.simulation.population import Population

MAX_ROWS = 10_000_000
DEFAULT_SUBJECT_COUNT = 10  # in each group
Sizes = int | Sequence[int] | None


@dataclass(frozen=True)
class Plan:
    subject_count: int  # in each group
    times: Sequence[float] | None = None  # of the visits; None for those of the template study
    dropout: float = 0  # the probability of leaving before each visit after the first
    cluster_size: int = 0  # subjects of one group in each cluster; the last may have fewer

    @property
    def cluster_count(self) -> int:
        """The number of clusters in each group; 0 without clusters."""
        return -(-self.subject_count // self.cluster_size) if self.cluster_size else 0

    @property
    def seed_key(self) -> list[int]:
        """The sizes, which enter the random seed so that each plan has its own studies."""
        return (
            [self.subject_count, self.cluster_size] if self.cluster_size else [self.subject_count]
        )


def build_plans(
    population: Population,
    subjects: Sizes,
    clusters: Sizes,
    cluster_size: Sizes,
    times: Sequence[float] | None,
    dropout: float,
) -> list[Plan]:
    """Return a plan for each combination of the sizes, or raise InputError.

    `subjects`, `clusters` and `cluster_size` are the values of those options. Any two of them
    determine the third.
    """
    sizes = _combine_sizes(
        population,
        _parse_sizes("subjects", subjects),
        _parse_sizes("clusters", clusters),
        _parse_sizes("cluster-size", cluster_size),
    )
    plans = [Plan(subject_count, times, dropout, size) for subject_count, size in sizes]
    for plan in plans:
        _check_plan(population, plan)
    return plans


def _parse_sizes(option: str, sizes: Sizes) -> list[int]:
    """Return the distinct `sizes` given for `option` in ascending order; empty if it is unset."""
    if sizes is None:
        return []
    numbers = np.atleast_1d(sizes).tolist()
    if not numbers or not all(type(number) is int and number > 0 for number in numbers):
        raise InputError(f"--{option} takes whole numbers above zero.")
    return sorted(set(numbers))


def _combine_sizes(
    population: Population,
    subject_counts: list[int],
    cluster_counts: list[int],
    cluster_sizes: list[int],
) -> list[tuple[int, int]]:
    """Return each (subjects in a group, subjects in a cluster) that the three lists imply."""
    if not population.model.clusters:
        if cluster_counts or cluster_sizes:
            raise InputError(
                "Nothing says how much clusters differ. Fit the pilot with --cluster or, without a "
                "fit, state --cluster-intercept-sd and --cluster-slope-sd."
            )
        return [(count, 0) for count in subject_counts or [DEFAULT_SUBJECT_COUNT]]
    if pairs := [*product(subject_counts, cluster_counts)]:
        if cluster_sizes or any(subjects % clusters for subjects, clusters in pairs):
            raise InputError(
                "Give two of --subjects, --clusters and --cluster-size, so that the subjects "
                "divide evenly into the clusters."
            )
        return [(subjects, subjects // clusters) for subjects, clusters in pairs]
    cluster_sizes = cluster_sizes or [population.cluster_layouts[0].size]
    if not cluster_sizes[0]:
        raise InputError("With stated parameters, give --cluster-size.")
    if cluster_counts:
        return [(count * size, size) for size, count in product(cluster_sizes, cluster_counts)]
    subject_counts = subject_counts or [DEFAULT_SUBJECT_COUNT]
    return [(count, size) for size, count in product(cluster_sizes, subject_counts)]


def _check_plan(population: Population, plan: Plan) -> None:
    """Raise InputError if the dropout, times or size of `plan` cannot be simulated."""
    if not 0 <= plan.dropout < 1:
        raise InputError("--dropout is the chance of leaving at each visit, from 0 to below 1.")
    if plan.times is not None:
        times = np.asarray(plan.times, dtype=float)
        if not np.isfinite(times).all() or len(np.unique(times)) < max(2, len(times)):
            raise InputError("--times needs two or more finite times, all different.")
        require_residuals_defined(population.model, times)
    visit_count = population.template.row_counts.max() if plan.times is None else len(plan.times)
    row_count = plan.subject_count * population.model.groups.count * int(visit_count)
    if plan.subject_count < 2 or row_count > MAX_ROWS:
        raise InputError(f"--subjects must be 2 or more, and give at most {MAX_ROWS:,} rows.")


def draw_study(population: Population, plan: Plan, rng: np.random.Generator) -> Study:
    """Return a study with the design of `plan`, simulated from one random draw of `population`."""
    model, template = population.model, population.template
    parameters = take_draws(population.draws, rng.integers(count_draws(population.draws)))
    subject_group = np.arange(plan.subject_count * model.groups.count) // plan.subject_count
    subject, time = _draw_visits(population, plan, len(subject_group), rng)
    unmeasured = Study(
        names=replace(template.names, group=":".join(f.name for f in population.factors) or None),
        subjects=pd.RangeIndex(1, len(subject_group) + 1).astype(str),
        groups=population.groups,
        subject_group=subject_group,
        subject=subject,
        time=time,
        response=np.empty(len(time)),
        covariates=pd.DataFrame(index=pd.RangeIndex(len(time))),
        factors=population.factors,
        clusters=_assign_clusters(population, plan, subject_group),
        log=template.log,
        detection_limit=template.detection_limit,
        upper_limit=template.upper_limit,
    )
    return simulate_study(Design(model, unmeasured), parameters, rng)


def _draw_visits(
    population: Population, plan: Plan, subject_count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return the subject index and the time of each row, after any dropout.

    Without a shared schedule, each subject copies the times of a random subject of the template.
    """
    template, times = population.template, population.shared_times
    if plan.times is not None:
        times = np.sort(np.asarray(plan.times, dtype=float))
    if times is None:
        copied, times = (
            rng.choice(np.flatnonzero(template.row_counts), subject_count),
            template.time,
        )
        first_index, visit_counts = template.first_row[copied], template.row_counts[copied]
    else:
        first_index = np.zeros(subject_count, dtype=int)
        visit_counts = np.full(subject_count, len(times))
    if plan.dropout:
        visit_counts = np.minimum(visit_counts, rng.geometric(plan.dropout, subject_count))
    subject, time_index = expand_ranges(first_index, visit_counts)
    return subject, times[time_index]


def _assign_clusters(population: Population, plan: Plan, subject_group: Ints) -> tuple[Factor, ...]:
    """Return each cluster column for subjects that are sorted by their `subject_group`.

    `plan` sets the size of the smallest clusters. Another column contains those or is crossed with
    them, as in the template study.
    """
    index_in_group, factors = np.arange(len(subject_group)) % plan.subject_count, []
    for layout in population.cluster_layouts:
        smallest, cluster = population.cluster_layouts[0], index_in_group // plan.cluster_size
        if layout is not smallest and is_nested(smallest.template_codes, layout.template_codes):
            cluster //= max(1, round(layout.size / smallest.size))
        elif layout is not smallest:
            cluster = index_in_group % max(2, round(plan.subject_count / layout.size))
        codes = layout.stratum[subject_group] * (cluster.max() + 1) + cluster
        factors.append(Factor(layout.name, tuple(map(str, range(1, codes.max() + 2))), codes))
    return tuple(factors)
