"""The data in stan/data/marginal_coordinates.stan, which set the sampler's coordinates.

An SD's unit is the standard error of one of the effects that it describes. The log likelihood is
nearly polynomial in the SD below that value, and nearly linear in the log SD above it.
"""

import numpy as np

from ratscli.backends.initial.linear_models import InitialEstimate, build_variance_coordinates
from ratscli.backends.initial.variances import Variances, compute_multiplier
from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Ints
from ratscli.common.factor_codes import group_indices
from ratscli.model.design import Design
from ratscli.model.terms.clusters import get_standardized_prior_time

CURVE_SD_MULTIPLIER = 0.7


def build_coordinate_data(
    design: Design, estimate: InitialEstimate, program_data: StanData
) -> StanData:
    """Return the offsets, multipliers and units of all parameters, from an initial `estimate`.

    `program_data` is the rest of the program's data, which counts those parameters.
    """
    subject_count = np.count_nonzero(design.study.row_counts)
    data = build_variance_coordinates(design, estimate)
    reliability = estimate.variances.compute_reliability(estimate.ZZ).clip(1e-3, 1)
    error = np.diag(estimate.variances.Sigma) * np.maximum(1 / reliability - 1, 1e-12)
    sd_unit = np.sqrt(error)[: len(data["log_sd_offset"])]
    sampled_rows = np.flatnonzero(design.study.is_censored & (program_data["sampled_count"] > 0))
    return data | {
        "sd_unit": sd_unit,
        "sd_offset": np.arcsinh(np.exp(data["log_sd_offset"]) / sd_unit),
        "logit_rho_multiplier": min(1, 3 * compute_multiplier(0.3 * subject_count)),
        **_build_cluster_coordinates(design, estimate),
        **_build_curve_coordinates(design, estimate.variances, program_data["curve_sd_count"]),
        **_build_distance_coordinates(design, estimate, sampled_rows),
    }


def _build_cluster_coordinates(design: Design, estimate: InitialEstimate) -> StanData:
    """Return the coordinates of clusters' SDs, which start at half the SDs of subjects' lines."""
    model, study, variances = design.model, design.study, estimate.variances
    names = model.clusters.names if model.clusters else ()
    cluster_counts = np.repeat([len(study.get_cluster(name).levels) for name in names], 2)
    to_mean_time = np.array([[1, get_standardized_prior_time(model.prior_context)], [0, 1]])
    line_error = variances.variance * np.linalg.inv(estimate.ZZ.mean(0)[:2, :2])
    line_covariance = to_mean_time @ (variances.Sigma[:2, :2] + line_error) @ to_mean_time.T
    line_variance = np.tile(np.diag(line_covariance), len(names))
    error = line_variance * cluster_counts / np.count_nonzero(study.row_counts)
    unit = np.sqrt(error)
    return {
        "cluster_sd_unit": unit,
        "cluster_sd_offset": np.arcsinh(0.5 * np.sqrt(line_variance) / unit),
        "cluster_sd_multiplier": compute_multiplier(0.5 * cluster_counts),
    }


def _build_curve_coordinates(design: Design, variances: Variances, sd_count: int) -> StanData:
    """Return the coordinates of the bends' SDs, which start at the residual SD.

    The units are the standard errors of the first bend, in all groups and then in one.
    """
    study = design.study
    bend_variance = variances.Sigma[2, 2] if len(variances.Sigma) > 2 else 0
    error = variances.variance / len(study.time) + bend_variance / len(study.subjects)
    unit = np.sqrt(error * np.array([1, design.model.groups.count]))[:sd_count]
    return {
        "curve_sd_unit": unit,
        "curve_sd_offset": np.arcsinh(np.sqrt(variances.variance) / unit),
        "curve_sd_multiplier": np.full(sd_count, CURVE_SD_MULTIPLIER),
    }


def _build_distance_coordinates(design: Design, estimate: InitialEstimate, rows: Ints) -> StanData:
    """Return the coordinates of the censored `rows` that are sampled.

    They start on their subjects' curves. A subject's distances vary together, as far as its effects
    are uncertain.
    """
    study, variances = design.study, estimate.variances
    subject, Z = study.subject[rows], study.censored_side[rows, None] * design.matrices.Z[rows]
    band = np.zeros((len(rows), np.bincount(subject).max(initial=0)))
    for run in filter(len, group_indices(subject)):
        covariance = variances.compute_conditional_covariance(estimate.ZZ[subject[run[0]]])
        relative_covariance = np.eye(len(run)) + Z[run] @ covariance @ Z[run].T / variances.variance
        a, b = np.tril_indices(len(run))
        band[run[a], a - b] = np.linalg.cholesky(relative_covariance)[a, b]
    sigma = np.sqrt(variances.variance)
    return {
        "distance_scale": sigma,
        "distance_offset": estimate.compute_distances(design)[rows].clip(0) / sigma,
        "max_run_length": band.shape[1],
        "distance_band": band,
    }
