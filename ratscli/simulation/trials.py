"""Estimate the power of one plan, by simulating studies and fitting each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ratscli.api import specify_design
from ratscli.backends.prepare import choose_program, prepare_stan_input
from ratscli.batching.executor import WorkerPool
from ratscli.common.errors import InputError
from ratscli.common.options import ContrastOptions, FitOptions, SamplerOptions
from ratscli.model.design import Design
from ratscli.posterior.measures.definitions import MEASURES
from ratscli.results.contrast_table import build_contrast_table
from ratscli.sampling.sample import sample_posterior
from ratscli.selection.select import select_data
from ratscli.simulation.plan import Plan, draw_study
from ratscli.simulation.population import Population

MAX_REDRAWS = 20  # of a simulated study that dropout leaves with too little to fit
# One interval needs fewer draws than a full table does.
TRIAL_OPTIONS: SamplerOptions = {"chains": 2}
TRIAL_DRAWS = 600


@dataclass(frozen=True)
class Target:
    """The row of `rats contrast` that a study is planned to detect."""

    options: ContrastOptions  # with exactly one measure
    group: str | None

    def select_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of a contrast `table` that have this measure and, if set, this group."""
        rows = table[table["name"] == self.options["measure"]]
        return rows if self.group is None else rows[rows["group"] == self.group]


@dataclass(frozen=True)
class Trial:
    """One simulated study, with all that a worker process needs to fit it."""

    design: Design
    program: str
    sampler_options: SamplerOptions
    target: Target


@dataclass(frozen=True)
class PowerAnalysis:
    """What stays the same over all the plans of one power analysis."""

    population: Population
    fit_options: FitOptions
    target: Target
    study_count: int  # simulated for each plan
    seed: int


def estimate_power(pool: WorkerPool, analysis: PowerAnalysis, plan: Plan) -> dict[str, Any]:
    """Return the row of the power table for `plan`, from simulated studies that `pool` fits."""
    if plan.cluster_count == 1:
        raise InputError(
            "With one cluster in a group, the two cannot be told apart. Plan for more."
        )
    population, count = analysis.population, analysis.study_count
    results, visit_counts = np.empty((count, 3)), []

    def iter_trials() -> Iterator[Trial]:
        for index in range(count):
            trial = _draw_trial(analysis, plan, index)
            pool.ensure_compiled(trial.program)
            visit_counts.append(trial.design.study.row_counts.mean())
            yield trial

    for index, result in pool.map(
        _fit_trial, iter_trials(), count, f"{plan.subject_count} a group"
    ):
        results[index] = result
    low, high, has_converged = results.T
    null_value = MEASURES[str(analysis.target.options["measure"])].null_value
    # A time has no null value. It counts as detected if both ends of its interval are finite.
    is_detected = (
        np.isfinite(low + high) if null_value is None else (low > null_value) | (high < null_value)
    )
    # The Agresti-Coull estimate keeps the error above 0 when every study succeeds, or none does.
    adjusted_power, width = (is_detected.sum() + 2) / (count + 4), pd.Series(high - low)
    row: dict[str, Any] = {"subjects": plan.subject_count}
    if population.model.clusters:
        row["clusters"], row["cluster_size"] = plan.cluster_count, plan.cluster_size
        row["within_clusters"] = not population.cluster_layouts[0].stratum.any()
    return row | {
        "dropout": float(plan.dropout),
        "visits": np.mean(visit_counts),
        "studies": count,
        "power": is_detected.sum() / count,
        "power_mcse": np.sqrt(adjusted_power * (1 - adjusted_power) / count),
        "width": width.mean(),
        "width_mcse": width.sem(),
        "unsound": int((has_converged == 0).sum()),
    }


def _draw_trial(analysis: PowerAnalysis, plan: Plan, index: int) -> Trial:
    """Return the simulated study with this `index` under `plan`, redrawn until it can be fitted."""
    rng, options = (
        np.random.default_rng([analysis.seed, *plan.seed_key, index]),
        analysis.fit_options,
    )
    for _ in range(MAX_REDRAWS):
        study = draw_study(analysis.population, plan, rng)
        try:
            if study.row_counts.max() < 2:
                raise InputError("No subject has a second visit.")
            design = specify_design(select_data(study, options), options)
            sampler_options = TRIAL_OPTIONS | {"seed": int(rng.integers(2**31 - 1)), "jobs": 1}
            return Trial(design, choose_program(design), sampler_options, analysis.target)
        except InputError as error:
            last_error = error
    raise InputError(
        f"Studies of {plan.subject_count} subjects a group cannot be fitted. {last_error}"
    )


def _fit_trial(trial: Trial) -> tuple[float, float, bool]:
    """Return the target's 95% interval in `trial`, or NaN, and whether the chains converged."""
    stan_input = replace(prepare_stan_input(trial.design), draws=TRIAL_DRAWS)
    result = sample_posterior(
        trial.design, stan_input, trial.sampler_options, lambda quantity: quantity.name == "slope"
    )
    table = build_contrast_table(result.posterior, result.diagnostics, trial.target.options)
    row = trial.target.select_rows(table).iloc[-1]
    # A treated group that clearly never reaches the endpoint has a clear delay.
    is_never_reached = row["name"] == "delay" and row["p_reached"] < 0.025
    return np.inf if is_never_reached else row["q2.5"], row["q97.5"], result.diagnostics.ok
