"""The Stan data that describe a model's terms and priors, whichever program fits it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ratscli.common.arrays import Floats, Ints
from ratscli.model.curves.curve import Curve
from ratscli.model.curves.sigmoid import SigmoidCurve
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.distributions import SD_FAMILIES, Prior
from ratscli.model.model import Model
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.censoring import Censoring
from ratscli.model.terms.clusters import ClusterLevel, Clusters, get_standardized_prior_time
from ratscli.model.terms.covariates import Covariates
from ratscli.model.terms.groups import Groups
from ratscli.model.terms.proportional_noise import REFERENCE_SIZE
from ratscli.model.terms.randomization import Randomization
from ratscli.model.terms.residuals import Residuals
from ratscli.model.terms.subjects import Subjects
from ratscli.model.terms.unstructured import AbsorbedSubjects, Unstructured

StanData = dict[str, Any]

# The terms that both marginal.stan and linear.stan have.
NORMAL_LINEAR_TERMS = {
    Curve, SmoothCurve, Covariates, Subjects, AbsorbedSubjects, Clusters, Residuals, AR1,
    Unstructured, Censoring, Groups, Randomization,
}  # fmt: skip
# The sizes, switches and unused priors of the terms that a linear model may lack.
_ABSENT_TERM_DATA: StanData = {
    # Subjects
    "K": 0, "sd_count": 0, "sd_family": (), "sd_args": (), "effect_sd": (), "correlated_count": 0,
    "lkj": 1, "wishart_df": 0, "wishart_scale": np.zeros((2, 2)), "spread_count": 1, "spread_sd": 1,
    # Clusters
    "cluster_column_count": 0, "cluster_sd_family": (), "cluster_sd_args": (), "cluster_lkj": (),
    "share_count": 0, "share_args": (),
    # Smooth curves
    "curve_sd_count": 0, "curve_sd_family": (), "curve_sd_args": (), "penalized_count": (),
    # Residuals
    "log_sigma_sd": 0, "has_ar1": 0, "rho_args": (1, 1), "has_student_t": 0, "nu_args": (1, 1),
    "T": 0, "visit_sd_args": (1, 1),
    # Dropout
    "has_dropout": 0, "dropout_effect": 0, "dropout_args": (1, 1),
}  # fmt: skip


def build_linear_term_data(model: Model, levels: list[ClusterLevel]) -> StanData:
    """Return the data in stan/data/terms.stan for a linear `model`, with these cluster `levels`."""
    return {
        **_ABSENT_TERM_DATA,
        **build_term_data(model),
        "P": len(model.curve.columns),
        "B": model.curve.penalized_count,
        "mean_time": get_standardized_prior_time(model.prior_context),
        "L": len(levels),
        "level_column": [level.column + 1 for level in levels],
        "level_share": [level.share for level in levels],
        "level_size": [level.count for level in levels],
    }


def build_lag_data(model: Model, subject: Ints, time: Floats) -> StanData:
    """Return the distinct lags of AR(1) residuals, for rows sorted by `subject` and `time`."""
    if not isinstance(model.residuals, AR1):
        return {"lag_count": 0, "lag": (), "row_lag": ()}
    noninitial_rows, row_lag = np.flatnonzero(np.diff(subject) == 0) + 1, np.zeros_like(subject)
    lags, indices = np.unique(np.diff(time)[noninitial_rows - 1], return_inverse=True)
    row_lag[noninitial_rows] = indices + 1
    return {"lag_count": len(lags), "lag": lags / model.residuals.reference_lag, "row_lag": row_lag}


def build_term_data(model: Model) -> StanData:
    """Return the sizes, switches and standardized priors of every term of `model`."""
    priors, data = model.priors, _build_curve_data(model) | _build_residual_data(model)
    data["G"] = model.groups.count
    if model.subjects.is_integrated:
        data |= _build_subject_data(model)
    if model.clusters:
        data |= _build_cluster_data(model, model.clusters)
    if model.noise:
        data["by_size"], data["reference_size"] = 1, REFERENCE_SIZE
        data["size_share_args"] = priors["size_share"].args
    if model.tails:
        data["has_student_t"], data["nu_args"] = 1, priors["nu"].args
    if model.dropout:
        data["has_dropout"], data["dropout_args"] = 1, priors["dropout_intercept"].args
        data["dropout_effect"] = model.dropout.effect * model.scales.response_sd
    return data


def _build_curve_data(model: Model) -> StanData:
    curve, group_count = model.curve, model.groups.count
    if isinstance(curve, SigmoidCurve):
        flags = {
            "gompertz": curve.is_gompertz,
            "logged": model.scales.log,
            "floored": curve.has_floor,
        }
        return {name: int(flag) for name, flag in flags.items()}
    if not isinstance(curve, SmoothCurve):
        return {}
    names = curve.get_sd_names(group_count)
    priors = [(model.priors[name], model.scales.response_sd) for name in names]
    counts = [curve.penalized_count, curve.penalized_count * group_count][: len(names)]
    if model.randomization:
        counts[-1] -= model.randomization.count_constrained_coefficients(group_count)
    return {"curve_sd_count": len(names), "penalized_count": counts} | encode_sd_priors(
        "curve_sd", priors
    )


def _build_subject_data(model: Model) -> StanData:
    subjects, priors = model.subjects, model.priors.named
    units = subjects.get_units(model.prior_context)
    sd_priors = [*zip(map(priors.get, subjects.sd_names), units, strict=False)]
    return encode_sd_priors("sd", sd_priors) | {
        "sd_count": len(sd_priors),
        "K": subjects.size,
        "effect_sd": np.add(subjects.sd_indices, 1),
        "correlated_count": subjects.correlated_count,
        **build_correlation_prior_data(model, units[:2]),
        "spread_count": model.groups.count if subjects.by_group else 1,
        "spread_sd": priors["spread"].args[1] if subjects.by_group else 1,
    }


def build_correlation_prior_data(model: Model, units: Floats) -> StanData:
    """Return the prior that ties subjects' intercepts to their slopes, in multiples of `units`."""
    priors = model.priors.named
    wishart_df, *wishart_diagonal = priors["Sigma"].args if "Sigma" in priors else (0, 0, 0)
    return {
        "lkj": priors["r"].args[0] if "r" in priors else 1,
        "wishart_df": wishart_df,
        "wishart_scale": np.diag(np.array(wishart_diagonal) / units**2),
    }


def _build_cluster_data(model: Model, clusters: Clusters) -> StanData:
    priors, column_count = model.priors.named, len(clusters.names)
    units = clusters.get_units(model.prior_context)
    sd_priors = [*zip(map(priors.get, clusters.sd_names), units, strict=True)]
    return encode_sd_priors("cluster_sd", sd_priors * column_count) | {
        "cluster_column_count": column_count,
        "cluster_lkj": priors["r_cluster"].args * column_count if clusters.is_correlated else (),
        "share_count": len(clusters.recurring),
        "share_args": [priors["label_share"].args for _ in clusters.recurring],
    }


def _build_residual_data(model: Model) -> StanData:
    residuals, priors, unit = model.residuals, model.priors, model.scales.response_sd
    count = residuals.count_sigmas(model.groups.count)
    if isinstance(residuals, Unstructured):  # Stan's sigma is then each later group's SD ratio
        df, scale = priors["sd"].args
        data = encode_sd_priors("sigma", [(priors.named.get("sd_ratio"), 1.0)] * (count - 1))
        return data | {
            "S": count - 1,
            "T": len(residuals.visits),
            "visit_sd_args": (df, scale / unit),
        }
    data = encode_sd_priors("sigma", [(priors["sigma"], unit)] * count) | {"S": count}
    if residuals.is_pooled:
        data["log_sigma_sd"] = priors["noise"].args[1]
    if isinstance(residuals, AR1):
        data["has_ar1"], data["rho_args"] = 1, priors["rho"].args
    return data


def encode_sd_priors(prefix: str, priors: Sequence[tuple[Prior | None, float]]) -> StanData:
    """Return the data of Stan's compute_log_sd_prior, from each SD's prior or None, and unit."""
    encoded = [
        _encode_sd_prior(prior, unit) if prior else (0, (0.0, 0.0)) for prior, unit in priors
    ]
    return {
        f"{prefix}_family": [family for family, _ in encoded],
        f"{prefix}_args": [args for _, args in encoded],
    }


def _encode_sd_prior(prior: Prior, unit: float) -> tuple[int, tuple[float, float]]:
    """Return Stan's code and two arguments for `prior`, on an SD in multiples of `unit`."""
    first, last = prior.args[0], prior.args[-1]
    args = {
        "half_t": (first, last / unit),
        "half_normal": (first / unit, 0.0),
        "exponential": (first * unit, 0.0),
        "lognormal": (first - math.log(unit), last),
        "gamma_precision": (first, last / unit**2),
    }
    return SD_FAMILIES.index(prior.family) + 1, args[prior.family]
