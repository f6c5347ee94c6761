"""The variants that sample subject effects, compared with the same models and priors in JAGS."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.posteriors import compute_max_difference, summarize_peer_run, summarize_rats_run
from benchmarks.studies import simulate_rats, write_study
from benchmarks.tables import print_header, print_row
from benchmarks.targets import Metrics
from benchmarks.timing import time_r_script, time_rats

# In the order in which variants.R writes them.
LINEAR_PARAMETERS = ["mu_beta[2]", "sigma_beta[2]", "sigma"]
SIGMOID_PARAMETERS = [
    "asymptote",
    "rate",
    "inflection",
    "sigma_asymptote",
    "sigma_rate",
    "sigma_inflection",
    "sigma",
]
SIGMOID_VARIANTS = ("gompertz", "logistic")
VARIANT_OPTIONS = {
    "birats-robust": ["--variant=birats-robust"],
    "censored": ["--variant=birats-mvn", "--detection-limit=150"],
    "rats-dropout": ["--variant=rats-dropout", "--dropout-effect=-0.02"],
    "gompertz": ["--variant=gompertz"],
    "logistic": ["--variant=logistic"],
}
JAGS_DRAW_COUNTS = {30: 10_000, 300: 3000}  # in each chain, by the number of subjects
# Factors on the draws of both programs, where start-up would otherwise dominate their times.
DRAW_FACTORS = {"censored": 10}


def _simulate_study(variant: str, subject_count: int) -> pd.DataFrame:
    """Return rats that suit `variant`: on sigmoid curves, or on lines with outliers or dropout."""
    rng = np.random.default_rng(subject_count)
    if variant in SIGMOID_VARIANTS:
        frame = simulate_rats(subject_count, range(2, 50, 6))
        parameters = rng.normal((np.log(400), np.log(0.15), 18), (0.1, 0.1, 2), (subject_count, 3))
        log_asymptote, log_rate, inflection = parameters[frame["rat"] - 1].T
        decay = np.exp(-np.exp(log_rate) * (frame["day"] - inflection))
        fraction = np.exp(-decay) if variant == "gompertz" else 1 / (1 + decay)
        weight = np.exp(log_asymptote) * fraction + rng.normal(0, 8, len(frame))
        return frame.assign(weight=weight.round(1))
    frame = simulate_rats(subject_count)
    if variant == "birats-robust":
        is_outlier = rng.random(len(frame)) < 0.03
        frame.loc[is_outlier, "weight"] += 40
    if variant == "rats-dropout":
        dropout_days = 8 + 7 * rng.geometric(0.15, subject_count)
        return frame[frame["day"] < dropout_days[frame["rat"] - 1]]
    return frame


def _format_prior_arguments(record: dict[str, Any]) -> str:
    """Return the PRIORS argument of variants.R, from the JSON `record` of a fit.

    That is the first and last argument of each prior, all separated by commas.
    """
    priors = record["priors"]["distributions"]
    if "asymptote" in priors:
        names = SIGMOID_PARAMETERS
    else:
        intercept = "alpha0" if "alpha0" in priors else "mu_beta[1]"
        names = [intercept, "mu_beta[2]", "sigma_beta[1]", "sigma_beta[2]", "sigma"]
    return ",".join(f"{priors[name]['args'][0]},{priors[name]['args'][-1]}" for name in names)


def _report_variant(variant: str, subject_count: int, directory: Path) -> float:
    """Print a row for `variant` in rats and in JAGS. Return rats' speedup, in ESS per second."""
    path = write_study(_simulate_study(variant, subject_count), directory)
    options = [*VARIANT_OPTIONS[variant]]
    jags_draw_count = JAGS_DRAW_COUNTS[subject_count]
    jags_warmup_count = jags_draw_count // 10
    if variant in DRAW_FACTORS:
        options.append(f"--draws={1000 * DRAW_FACTORS[variant]}")
        jags_draw_count *= DRAW_FACTORS[variant]

    rats_timing = time_rats("fit", path, *options, "--jobs=2", "--format=json")
    priors, draws_path = _format_prior_arguments(rats_timing.parse_json()), directory / "draws"
    jags_timing = time_r_script(
        "variants.R", variant, path, draws_path, jags_warmup_count, jags_draw_count, priors
    )
    parameter_names = SIGMOID_PARAMETERS if variant in SIGMOID_VARIANTS else LINEAR_PARAMETERS
    rats_run = summarize_rats_run(rats_timing, parameter_names)
    jags_run = summarize_peer_run(jags_timing, draws_path, parameter_names)
    speedup = rats_run.ess_per_second / jags_run.ess_per_second
    print_row(
        variant,
        subject_count,
        f"{rats_timing.seconds:.1f}",
        f"{rats_run.ess_per_second:,.0f}",
        f"{jags_timing.seconds:.1f}",
        f"{jags_run.ess_per_second:,.0f}",
        f"{speedup:.1f}×",
        f"{compute_max_difference(rats_run, jags_run):.2f}",
    )
    return speedup


def run_benchmark(directory: Path) -> Metrics:
    """Print the speed of each variant at each size, in rats and in JAGS. Return the speedups."""
    print_header(
        "Model", "Subjects", "rats, s", "ESS/s", "JAGS, s", "ESS/s", "rats is", "Difference, sd"
    )
    metrics: Metrics = {}
    for variant in VARIANT_OPTIONS:
        for subject_count in JAGS_DRAW_COUNTS:
            case = f"{variant.capitalize()} line, {subject_count} subjects"
            metrics[case, "× JAGS"] = _report_variant(variant, subject_count, directory)
    return metrics
