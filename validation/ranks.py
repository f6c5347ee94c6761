"""Simulation-based calibration of every Stan program.

Each replicate draws parameters from fixed priors, simulates a study and fits it. If the sampler is
correct, the rank of each true value among its posterior draws is uniformly distributed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import ratscli
from ratscli.backends.prepare import choose_program, prepare_stan_input
from ratscli.backends.stan_input import StanInput
from ratscli.batching.executor import open_worker_pool
from ratscli.common.options import FitOptions
from ratscli.data.read import read_study
from ratscli.model.design import Design
from ratscli.model.quantities.table import compute_quantities
from ratscli.model.simulation import draw_from_priors, simulate_study
from ratscli.model.specification.build import build_model
from ratscli.sampling.chains import run_chains
from ratscli.sampling.settings import METROPOLIS, NUTS, SamplerSettings
from validation.common import print_header, print_row

RANK_COUNT = 100  # the possible ranks of a true value among 99 thinned draws
THINNING_INTERVAL = 8
BIN_COUNT = 10  # of the chi-square test of uniformity
MIN_EXPECTED_BIN_COUNT = 5  # ranks in a bin, for the chi-square distribution to apply
SIGNIFICANCE_LEVEL = 0.01  # a case fails if any Bonferroni-adjusted p-value is at most this


class RankCase(NamedTuple):
    """A model to calibrate, and the size of its experiment."""

    replicate_count: int
    options: FitOptions
    method: str = METROPOLIS  # which falls back to NUTS, as in a fit
    group_size: int = 6


_MEAN_PRIORS = {"alpha0": "normal(50, 5)", "mu_beta[2]": "normal(2, 1)"}
_LINE_PRIORS = _MEAN_PRIORS | {
    "sigma_beta[1]": "half_normal(5)",
    "sigma_beta[2]": "lognormal(-0.7, 0.5)",
    "sigma": "lognormal(0.5, 0.4)",
}
_BIVARIATE_PRIORS = _LINE_PRIORS | {"r": "lkj(2)"}
_CLUSTER_PRIORS = _BIVARIATE_PRIORS | {
    "sigma_cluster[1]": "half_normal(4)",
    "sigma_cluster[2]": "half_normal(0.5)",
}
_COVARIATE_PRIORS = {"beta[size]": "normal(0, 2)", "beta[size:time]": "normal(0, 0.3)"}
_CURVED_SUBJECT_PRIORS = _BIVARIATE_PRIORS | {"sigma_bend": "half_normal(2)"}
_SMOOTH_PRIORS = {"sigma_curve": "half_normal(3)", "sigma_curve_group": "half_normal(2)"}
_SIGMOID_PRIORS = {
    "asymptote": "lognormal(4.5, 0.2)",
    "rate": "lognormal(-0.3, 0.15)",
    "inflection": "normal(4, 0.5)",
    "sigma_asymptote": "half_normal(0.2)",
    "sigma_rate": "half_normal(0.15)",
    "sigma_inflection": "half_normal(0.5)",
}
_SIGMOID_EFFECT_PRIORS = {
    "sigma_cluster[1]": "half_normal(0.15)",
    "sigma_cluster[2]": "half_normal(0.1)",
    "sigma_cluster[3]": "half_normal(0.4)",
    "beta[size:asymptote]": "normal(0, 0.05)",
    "beta[size:rate]": "normal(0, 0.05)",
    "beta[size:inflection]": "normal(0, 0.2)",
}
_DROPOUT_PRIORS = {name: prior for name, prior in _LINE_PRIORS.items() if name != "alpha0"} | {
    "dropout_intercept": "normal(-2, 0.5)",
    "mu_beta[1]": "normal(50, 5)",
}
_AUTO_OPTIONS: FitOptions = {
    "variant": "auto",
    "priors": _CLUSTER_PRIORS | _CURVED_SUBJECT_PRIORS | _SMOOTH_PRIORS,
    "group": "group",
    "cluster": "cage",
}
CASES = {
    "auto, with cages": RankCase(150, _AUTO_OPTIONS),
    "auto, by NUTS": RankCase(150, _AUTO_OPTIONS, method=NUTS),
    "auto, censored, explicit": RankCase(
        150, _AUTO_OPTIONS | {"detection_limit": 38, "backend": "explicit"}
    ),
    "auto, both limits": RankCase(150, _AUTO_OPTIONS | {"detection_limit": 38, "upper_limit": 62}),
    "independent": RankCase(
        1000,
        {
            "priors": _BIVARIATE_PRIORS | {"bend": "normal(0, 3)"},
            "group": "group",
            "curve": "quadratic",
            "subject_curve": "linear",
            "sigma_by_group": True,
        },
    ),
    "nested clusters, covariate": RankCase(
        200,
        {
            "priors": _CLUSTER_PRIORS | _COVARIATE_PRIORS,
            "group": "group",
            "cluster": ["cage", "room"],
            "covariate": "size",
        },
    ),
    "crossed clusters, recurring labels": RankCase(
        150,
        {
            "priors": _CLUSTER_PRIORS | {"label_share": "beta(0.5, 0.5)"},
            "group": "group",
            "cluster": ["cage", "litter"],
        },
    ),
    "smooth curves and subjects": RankCase(
        200,
        {"priors": _CURVED_SUBJECT_PRIORS | _SMOOTH_PRIORS, "group": "group", "curve": "smooth"},
    ),
    "spread by group, quadratic subjects": RankCase(
        200,
        {
            "priors": _CURVED_SUBJECT_PRIORS,
            "group": "group",
            "spread_by_group": True,
            "subject_curve": "quadratic",
        },
    ),
    "ar1, censored, dropout, clusters": RankCase(
        150,
        {
            "priors": _CLUSTER_PRIORS
            | {"rho": "beta(2, 2)", "dropout_intercept": "normal(-2, 0.5)"},
            "cluster": "cage",
            "residuals": "ar1",
            "detection_limit": 34,
            "dropout_effect": -0.15,
        },
    ),
    "ar1": RankCase(
        200, {"variant": "birats-ar1", "priors": _BIVARIATE_PRIORS | {"rho": "beta(2, 2)"}}
    ),
    "unstructured": RankCase(
        200,
        {"variant": "birats-unstructured", "priors": _MEAN_PRIORS | {"sd": "half_t(4, 4)"}},
    ),
    "many censored values": RankCase(
        150,
        {"priors": _BIVARIATE_PRIORS, "detection_limit": 39},
        group_size=50,  # the default size would not reach the code for many censored values
    ),
    "robust": RankCase(200, {"variant": "birats-robust", "priors": _BIVARIATE_PRIORS}),
    "robust, censored": RankCase(
        150,
        {"variant": "birats-robust", "priors": _BIVARIATE_PRIORS, "detection_limit": 32},
    ),
    "dropout": RankCase(
        200,
        {
            "variant": "rats-dropout",
            "priors": _DROPOUT_PRIORS,
            "dropout_effect": -0.15,
        },
    ),
    "logistic": RankCase(
        600, {"variant": "logistic", "priors": _SIGMOID_PRIORS | {"sigma": "lognormal(1, 0.3)"}}
    ),
    "logistic, precise, with a floor": RankCase(
        200,
        {
            "variant": "logistic",
            "floor": True,
            "priors": _SIGMOID_PRIORS | {"sigma": "lognormal(-1, 0.2)", "floor": "normal(10, 2)"},
        },
    ),
    "logistic, cages, covariate, ar1, growing noise": RankCase(
        150,
        {
            "variant": "logistic",
            "cluster": "cage",
            "covariate": "size",
            "residuals": "ar1",
            "sigma_by_size": True,
            "priors": _SIGMOID_PRIORS
            | _SIGMOID_EFFECT_PRIORS
            | {"sigma": "lognormal(1, 0.3)", "rho": "beta(2, 4)"},
        },
    ),
    "gompertz, log": RankCase(
        200,
        {
            "variant": "gompertz",
            "log": True,
            "priors": _SIGMOID_PRIORS
            | {"sigma": "lognormal(-2, 0.3)", "rate": "lognormal(-1, 0.15)"},
        },
    ),
}


@dataclass(frozen=True)
class Replicate:
    """One simulation and fit. `template` gives the model, the subjects and their visits."""

    template: Design
    seed: int
    build_stan_input: Callable[[Design], StanInput]
    method: str


def build_template(options: FitOptions, group_size: int) -> Design:
    """Return the design that replicates share: two groups of `group_size`, modelled by `options`.

    Its responses only set the model's scales. Every seventh measurement is missing, unless the
    model has dropout.
    """
    frame = ratscli.simulate(
        subjects=group_size,
        times=[1, 2, 4, 7, 12],
        effect=0,
        intercept=40,
        slope=2,
        intercept_sd=4,
        slope_sd=0.5,
        sigma=2,
    )
    subject = frame["subject"].astype(int) - 1
    frame = frame.assign(
        cage=subject // 2,
        room=subject // 6 * 2 + subject % 6 // 4,
        litter=subject % 3,
        size=subject % 5,
    )
    if "dropout_effect" not in options:
        frame = frame.drop(index=frame.index[3::7])
    study = read_study(frame, {"cluster": "none"} | options)
    return Design(build_model(study, {"variant": "birats-mvn"} | options), study)


def _compute_ranks(replicate: Replicate) -> dict[str, int]:
    """Simulate and fit `replicate`. Return, by quantity, the number of draws below the truth."""
    rng = np.random.default_rng([2024, replicate.seed])
    model = replicate.template.model
    truth = draw_from_priors(model, rng)
    study = simulate_study(replicate.template, truth, rng)
    if model.dropout:
        study = model.dropout.simulate_dropout(model.scales, study, truth, rng)
    design = Design(model, study)
    stan_input = replicate.build_stan_input(design)
    settings = SamplerSettings(
        chains=1,
        draws=THINNING_INTERVAL * (RANK_COUNT - 1),
        warmup=300,
        seed=replicate.seed,
        adapt_delta=stan_input.adapt_delta,
        use_dense_metric=stan_input.use_dense_metric,
        method=replicate.method,
    )
    draws = run_chains(design, stan_input, settings, 1).draws
    # The truth is prepended as draw 0, so that one call derives the quantities for both.
    truth_and_draws = {
        name: np.concatenate([[truth[name]], draws[name][::THINNING_INTERVAL]]) for name in truth
    }
    ranks = {}
    for quantity in compute_quantities(design.study, model, truth_and_draws):
        if not quantity.name.startswith(("doubling_time", "peak_")):
            label = f"{quantity.name} {quantity.group or ''} {quantity.column or ''}".strip()
            ranks[label] = int(np.sum(quantity.draws[1:] < quantity.draws[0]))
    return ranks


def compute_uniformity_p_values(ranks: pd.DataFrame) -> pd.Series:
    """Return a Bonferroni-adjusted chi-square p-value for the uniformity of each column of `ranks`.

    `ranks` is [replicate, quantity], with values from 0 to RANK_COUNT - 1. With too few replicates
    for the chi-square distribution, the null distribution of the statistic is simulated.
    """
    replicate_count, quantity_count = ranks.shape
    bin_counts = ranks.apply(
        lambda column: np.bincount(column * BIN_COUNT // RANK_COUNT, minlength=BIN_COUNT)
    )
    if replicate_count >= MIN_EXPECTED_BIN_COUNT * BIN_COUNT:
        p_values = bin_counts.apply(lambda column: stats.chisquare(column).pvalue)
    else:
        rng = np.random.default_rng(0)
        null_counts = rng.multinomial(replicate_count, [1 / BIN_COUNT] * BIN_COUNT, 200_000)
        # The chi-square statistic increases with the sum of the squared counts.
        null_statistics = (null_counts**2).sum(axis=1)
        p_values = (bin_counts**2).sum().map(lambda observed: (null_statistics >= observed).mean())
    return (p_values * quantity_count).clip(upper=1)


def run_rank_test(
    case: RankCase, build_stan_input: Callable[[Design], StanInput] | None = None
) -> pd.Series:
    """Fit the replicates of `case`. Return each quantity's adjusted p-value for uniform ranks.

    A test can pass a faulty `build_stan_input`, to show that the fault is detected.
    """
    template, backend = build_template(case.options, case.group_size), case.options.get("backend")
    build_stan_input = build_stan_input or partial(prepare_stan_input, backend=backend)
    replicates = (
        Replicate(template, seed, build_stan_input, case.method)
        for seed in range(case.replicate_count)
    )
    with open_worker_pool() as pool:
        pool.ensure_compiled(choose_program(template, backend))
        results = pool.map(_compute_ranks, replicates, case.replicate_count, "Ranks")
        rank_table = pd.DataFrame([ranks for _, ranks in results])
    return compute_uniformity_p_values(rank_table)


def report_ranks() -> bool:
    """Print the rank test of each of CASES. Return whether all pass."""
    print_header(["Model"], ["Replicates", "Quantities", "Smallest adjusted p"])
    verdicts = []
    for name, case in CASES.items():
        p_values = run_rank_test(case)
        verdicts.append(p_values.min() > SIGNIFICANCE_LEVEL)
        result = "pass" if verdicts[-1] else f"FAIL: {p_values.idxmin()}"
        print_row(name, case.replicate_count, len(p_values), f"{p_values.min():.2f}", result)
    return all(verdicts)
