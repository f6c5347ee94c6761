"""An initial estimate of S-curves. It sets the sampler's coordinates, and enters no result."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ratscli.backends.initial.linearization import (
    INITIAL_NU,
    LinearizationPoint,
    build_flat_prior,
    fit_least_squares,
    get_flat_indices,
    linearize_model,
)
from ratscli.backends.initial.variances import Variances
from ratscli.model.design import Design
from ratscli.model.draws import Draws
from ratscli.model.likelihood import compute_residual_log_likelihood
from ratscli.model.terms.proportional_noise import compute_relative_variance


def estimate_curves(design: Design) -> LinearizationPoint:
    """Return the better of two least-squares fits, from the plateaus and from the prior's curve.

    They can differ, because a small subject may have reached its plateau or be growing slowly.
    """
    starts = _build_plateau_start(design), _build_prior_start(design)
    points = [fit_least_squares(design, start) for start in starts]
    return max(points, key=lambda point: _compute_log_evidence(design, point))


def _compute_log_evidence(design: Design, point: LinearizationPoint) -> float:
    """Return Laplace's approximation of the likelihood at `point`, up to a constant."""
    variances, mean = point.variances, point.compute_mean(design)
    sd = np.sqrt(variances.variance * compute_relative_variance(point.size_share, mean))
    nu = INITIAL_NU if design.model.tails else None
    log_likelihood = compute_residual_log_likelihood(
        (design.y - mean) / sd, sd, nu, design.study.censored_side
    )
    covariance = variances.compute_conditional_covariance(linearize_model(design, point).ZZ)
    log_det = np.linalg.slogdet(np.linalg.solve(variances.Sigma, covariance)).logabsdet
    distance = point.effect.T * np.linalg.solve(variances.Sigma, point.effect.T)
    return float(log_likelihood.sum() + (log_det.sum() - distance.sum()) / 2)


def _build_prior_start(design: Design) -> LinearizationPoint:
    """Return the point at which every subject has the curve of the prior means."""
    beta = np.linalg.solve(*build_flat_prior(design.model))
    effect = np.zeros((len(design.study.subjects), 3))
    return LinearizationPoint(beta, effect, Variances(0.05 * np.eye(3), 0.1))


def _build_plateau_start(design: Design) -> LinearizationPoint:
    """Return a point at which every subject's asymptote is just above its largest response."""
    model, study, indices = design.model, design.study, get_flat_indices(design.model)
    beta, y = np.linalg.solve(*build_flat_prior(model)), np.exp(design.y) if study.log else design.y
    floor = np.quantile(y, 0.05) * model.curve.columns.count("floor")
    rows = pd.DataFrame({"y": y - floor, "time": design.matrices.Z[:, 1]})
    maximum = rows["y"].groupby(study.subject).transform("max").clip(0.01)
    # The time of inflection is a mean of the times at which the response is near half its maximum.
    rows["weight"] = np.exp(-0.5 * ((rows["y"] / maximum - 0.5) / 0.15) ** 2) + 1e-9
    means = rows.eval("time = time * weight").assign(maximum=maximum).groupby(study.subject).mean()
    curves = pd.DataFrame(
        {"A": np.log(1.05 * means["maximum"]), "m": means["time"] / means["weight"]}
    ).reindex(range(len(study.subjects)))
    curves.insert(1, "k", beta[1] + 0.3)
    curves = curves.fillna(curves.mean())
    group_curves = curves.groupby(study.subject_group).mean().reindex(range(len(indices)))
    group_curves = group_curves.fillna(curves.mean())
    beta[indices[:, :3]] = group_curves
    if not study.log:
        beta[indices[:, 3 : len(model.curve.columns)]] = floor
    effect = curves.to_numpy() - group_curves.to_numpy()[study.subject_group]
    point = LinearizationPoint(beta, effect, Variances(0.2 * np.eye(3), 1))
    variance = float(np.mean((design.y - point.compute_mean(design)) ** 2)) / 4
    return replace(point, variances=Variances(0.2 * np.eye(3), variance))


def summarize_draws(design: Design, draws: Draws) -> LinearizationPoint:
    """Return a point at the center of the posterior `draws`."""
    parts = [draws[name].mean(0).ravel() for name in ("beta", "beta_covariate") if name in draws]
    beta, group = np.concatenate(parts), design.study.subject_group
    curves = np.median(draws["beta"][:, group, :3] + draws["effect"], axis=0)
    variances = Variances(draws["Sigma"].mean(0), float(draws["sigma"].mean() ** 2))
    effect = curves - draws["beta"].mean(0)[group, :3]
    return LinearizationPoint(beta, effect, variances, float(np.mean(draws.get("size_share", 0))))
