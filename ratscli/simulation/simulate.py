"""`simulate`: a simulated study as a table, from a fit or from stated parameters."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from ratscli.common.arguments import require_type
from ratscli.common.errors import InputError
from ratscli.data.study import Study
from ratscli.results.fit import Fit
from ratscli.sampling.retry import DEFAULT_SEED
from ratscli.sampling.sample import check_sampler_options
from ratscli.simulation.plan import build_plans, draw_study
from ratscli.simulation.population import LineParameters, Population, build_stated_population
from ratscli.simulation.target_effect import impose_effect

_FIXED_COLUMNS = ("subject", "group", "time", "response")  # the reader needs no option for these


def simulate(
    fit: Fit | None = None,
    *,
    subjects: int | None = None,
    clusters: int | None = None,
    cluster_size: int | None = None,
    times: Sequence[float] | None = None,
    effect: float | None = None,
    dropout: float = 0,
    seed: int = DEFAULT_SEED,
    **stated: Unpack[LineParameters],
) -> pd.DataFrame:
    """Simulate one study, from a fit or from stated parameters of a line.

    Args:
        fit: The fit whose population and design are imitated.
        subjects: The number of subjects in each group. The default is 10.
        clusters: The number of clusters, such as cages, in each group.
        cluster_size: The number of a group's subjects in each cluster. The default is the fit's.
        times: The times of the visits. The default is the fit's.
        effect: With this, there are two groups: a control, and a treated group whose slope is
            greater by this much.
        dropout: The probability that a subject leaves before each visit after its first.
        seed: The seed of the random numbers.
        **stated: Without `fit`, the population: `intercept`, `slope`, `intercept_sd`, `slope_sd`
            and `sigma`, and optionally `r`, `rho`, `cluster_intercept_sd` and `cluster_slope_sd`.
            They mean the same as the options of `rats simulate`.

    Returns:
        A data frame with a row for each measurement, which `fit` can read.

    Raises:
        InputError: A parameter is missing or out of range, or the sizes contradict each other.
    """
    check_sampler_options({"seed": seed})
    if unknown := stated.keys() - LineParameters.__annotations__.keys():
        raise InputError(f"Unknown parameter {min(unknown)!r}.")
    require_type("fit", fit, Fit | None, "a Fit")
    require_type("times", times, Sequence[float] | None)
    for name, value in {"effect": effect, "dropout": dropout, **stated}.items():
        require_type(name, value, float | None)
    if fit and stated:
        raise InputError("Give a saved fit or stated parameters, not both.")
    population = (
        Population.from_fit(fit) if fit else build_stated_population(stated, times is not None)
    )
    if effect is not None:
        population, _ = impose_effect(population, effect, times, {"measure": "slope"})
    plans = build_plans(population, subjects, clusters, cluster_size, times, dropout)
    if len(plans) > 1:
        raise InputError("A simulation takes one size. `power` takes several.")
    return to_frame(draw_study(population, plans[0], np.random.default_rng(seed)))


def to_frame(study: Study) -> pd.DataFrame:
    """Return `study` as a long table, with a further column for each cluster and crossed factor."""
    columns = {"subject": study.subjects[study.subject]}
    if study.groups:
        columns["group"] = np.array(study.groups, dtype=object)[study.group]
    labelled = [(factor, study.group) for factor in study.factors if len(study.factors) > 1]
    labelled += [(factor, study.subject) for factor in study.clusters]
    for factor, index in labelled:
        name = f"{factor.name}_label" if factor.name.casefold() in _FIXED_COLUMNS else factor.name
        columns[name] = np.array(factor.levels, dtype=object)[factor.codes[index]]
    return pd.DataFrame(columns | {"time": study.time, "response": study.response})
