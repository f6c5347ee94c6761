"""Convert Stan's unconstrained variables to the parameters that a model's terms name."""

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.draws import Draws, invert_logit
from ratscli.model.model import Model
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.clusters import Clusters
from ratscli.model.terms.subjects import Subjects
from ratscli.model.terms.unstructured import Unstructured


def read_term_draws(model: Model, variables: Draws, rng: np.random.Generator) -> Draws:
    """Return the draws of all of `model` but its coefficients, from Stan's `variables`."""
    draws: Draws = {}
    if isinstance(model.curve, SmoothCurve):
        draws["sigma_curve"] = np.exp(variables["log_sd_curve"])
    if model.subjects.is_integrated:
        draws |= _read_subject_draws(model.subjects, variables)
    if model.clusters:
        draws |= _read_cluster_draws(model, model.clusters, variables)
    sigma = np.exp(variables["log_sigma"])
    if isinstance(model.residuals, Unstructured):
        V = variables["visit_cholesky"] @ variables["visit_cholesky"].mT
        draws |= model.residuals.decompose_covariance(model.prior_context, V, sigma, rng)
    else:
        draws["sigma"] = sigma
    if isinstance(model.residuals, AR1):
        draws["log_rho"] = variables["log_rho"][:, 0]
    if model.noise:
        draws["size_share"] = invert_logit(variables["logit_size_share"][:, 0])
    if model.tails:
        draws["nu"] = variables["nu"][:, 0]
    if model.dropout:
        draws["dropout_intercept"] = variables["dropout_intercept"][:, 0]
    return draws


def _read_subject_draws(subjects: Subjects, variables: Draws) -> Draws:
    sd = np.exp(variables["log_sd"])[:, subjects.sd_indices, None]
    factor = sd * _build_correlation_factor(subjects, variables)
    draws = {"Sigma": factor @ factor.mT}
    if subjects.by_group:
        draws["spread"] = np.exp(variables["log_spread"])
    return draws


def _build_correlation_factor(subjects: Subjects, variables: Draws) -> Floats:
    """Return the Cholesky factor of the effects' correlations, as in build_cholesky_factor."""
    factor = np.tile(np.eye(subjects.size), (len(variables["log_sd"]), 1, 1))
    pairs = zip(*np.tril_indices(subjects.correlated_count, -1), strict=True)
    for index, (a, b) in enumerate(pairs):
        partial_correlation = np.tanh(variables["atanh_r"][:, index])
        factor[:, a, b] = factor[:, a, a] * partial_correlation
        factor[:, a, a] *= np.sqrt(1 - partial_correlation**2)
    return factor


def _read_cluster_draws(model: Model, clusters: Clusters, variables: Draws) -> Draws:
    sd = np.exp(variables["log_sd_cluster"]).reshape(-1, len(clusters.names), clusters.size)
    r = np.tanh(variables["atanh_r_cluster"]) if clusters.is_correlated else np.zeros(sd.shape[:2])
    draws = {"Sigma_cluster": clusters.build_covariance(model.prior_context, sd, r)}
    if clusters.recurring:  # a share of exactly 0 or 1 would leave a singular covariance
        draws["label_share"] = invert_logit(variables["logit_share"].clip(-30, 30))
    return draws
