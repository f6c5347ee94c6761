"""Coverage of the 95% intervals of `birats-mvn` under the `auto` priors, on straight lines."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

import ratscli
from ratscli.backends.prepare import prepare_stan_input
from ratscli.batching.executor import open_worker_pool
from ratscli.data.read import read_study
from ratscli.model.design import Design
from ratscli.model.quantities.quantity import Quantity
from ratscli.model.specification.build import build_model
from ratscli.posterior.summaries import build_summary_table
from ratscli.sampling.sample import sample_posterior
from validation.common import format_verdict, print_header, print_row


class Population(NamedTuple):
    """Variance parameters. The intercept is the response at day 0, which is the mean time."""

    correlation: float  # of intercept and slope
    intercept_sd: float
    slope_sd: float
    sigma: float


class StudyTask(NamedTuple):
    population: Population
    group_size: int
    seed: int


POPULATIONS = {
    "like the rats": Population(0.65, 14, 0.5, 6),
    "fanning out": Population(0.95, 14, 0.6, 4),
    "noisy": Population(0, 6, 0.2, 8),
}
GROUP_SIZES = (5, 10, 30)
DAYS = [-14, -7, 0, 7, 14]


def _score_study(task: StudyTask) -> dict[str, bool]:
    """Simulate and fit two groups. Return, by quantity, whether its interval contains the truth."""
    population = task.population
    frame = ratscli.simulate(
        subjects=task.group_size,
        times=DAYS,
        effect=0.5,
        intercept=240,
        slope=6,
        intercept_sd=population.intercept_sd,
        slope_sd=population.slope_sd,
        r=population.correlation,
        sigma=population.sigma,
        seed=task.seed,
    )
    truth = {
        "slope": 0.5,
        "level": 14,
        "mu_beta[2]": 6,
        "sigma_beta[1]": population.intercept_sd,
        "sigma_beta[2]": population.slope_sd,
        "r": population.correlation,
        "sigma": population.sigma,
    }

    def is_scored(quantity: Quantity) -> bool:
        # `truth` has the control group's parameters and the contrasts, not the treated group's.
        is_treated_parameter = quantity.group == "treated" and quantity.versus is None
        return quantity.name in truth and not is_treated_parameter

    study = read_study(frame, {"group": "group"})
    design = Design(build_model(study, {"variant": "birats-mvn"}), study)
    stan_input = replace(prepare_stan_input(design), draws=1000)
    result = sample_posterior(
        design, stan_input, {"seed": task.seed, "chains": 2, "jobs": 1}, is_scored
    )
    table = build_summary_table(result.quantities, result.convergence).set_index("name")
    return {
        name: table.loc[name, "q2.5"] < value < table.loc[name, "q97.5"]
        for name, value in truth.items()
    }


def estimate_coverage(population_name: str, group_size: int, study_count: int) -> pd.Series:
    """Return, by quantity, the fraction of `study_count` studies whose interval has the truth."""
    first_seed = 1_000_000 * [*POPULATIONS].index(population_name) + 10_000 * group_size
    tasks = (
        StudyTask(POPULATIONS[population_name], group_size, first_seed + index)
        for index in range(study_count)
    )
    with open_worker_pool() as pool:
        pool.ensure_compiled("marginal_line")
        results = pool.map(_score_study, tasks, study_count, "Coverage")
        return pd.DataFrame([scores for _, scores in results]).mean()


def report_coverage(study_count: int = 400) -> bool:
    """Print the coverage in `study_count` studies of each population and group size.

    Return whether no coverage is more than three binomial standard errors below 95%.
    """
    min_coverage = 0.95 - 3 * np.sqrt(0.95 * 0.05 / study_count)
    coverages = {
        (population_name, group_size): estimate_coverage(population_name, group_size, study_count)
        for population_name in POPULATIONS
        for group_size in GROUP_SIZES
    }
    quantity_names = next(iter(coverages.values())).index
    print_header(["Population"], ["Subjects a group", *quantity_names])
    verdicts = []
    for (population_name, group_size), coverage in coverages.items():
        verdicts.append(coverage.min() >= min_coverage)
        cells = [f"{100 * fraction:.1f}" for fraction in coverage]
        print_row(population_name, group_size, *cells, format_verdict(verdicts[-1]))
    return all(verdicts)
