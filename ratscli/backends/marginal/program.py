"""The input of stan/marginal.stan, which integrates out the effects of a linear mixed model."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ratscli.backends.initial.linear_models import InitialEstimate, estimate_linear_model
from ratscli.backends.initial.variances import remove_least_squares
from ratscli.backends.marginal import censored_proposal
from ratscli.backends.marginal.columns import ColumnLayout
from ratscli.backends.marginal.coordinates import build_coordinate_data
from ratscli.backends.marginal.measurements import build_measurement_data
from ratscli.backends.metropolis_coordinates import (
    MAX_PROPOSAL_DIMENSION,
    MetropolisCoordinates,
    StandardNormal,
)
from ratscli.backends.stan_input import StanInput
from ratscli.backends.term_data import NORMAL_LINEAR_TERMS, StanData, build_linear_term_data
from ratscli.model.design import Design
from ratscli.model.draws import Draws
from ratscli.model.model import Model

MAX_DENSE_METRIC_SIZE = 15  # groups plus visits' parameters, up to which warm-up can adapt one
MAX_SUBJECTS_WITH_RIDGE = 500  # in a smaller study, AR(1) residuals trade off with subject effects
MIN_UNITS_FOR_NORMALITY = 1000  # from here, draws are slow and the posterior is nearly normal
# Limits on the censored responses that are truncated coefficients.
MAX_TRUNCATED_COUNT = 250
MAX_TRUNCATED_IN_SHORT_RUNS = 50
MAX_INDICATOR_SIZE = 400_000  # their number times that of all rows
_COORDINATES = MetropolisCoordinates(
    names=(
        "sd_z", "r_z", "log_spread_z", "curve_sd_z", "cluster_sd_z", "cluster_r_z", "logit_share",
        "log_sigma_z", "logit_rho", "log_diagonal", "below_diagonal", "sampled_z",
    ),
    folded=("sd_z", "cluster_sd_z", "curve_sd_z"),
    unfolded={"r_z": "atanh_r", "cluster_r_z": "atanh_r_cluster"},
    logs=("log_sigma_z",),
)  # fmt: skip


def supports_model(model: Model) -> bool:
    """Return whether marginal.stan has every term of `model`."""
    return {*map(type, model.terms)} <= NORMAL_LINEAR_TERMS


def can_truncate(design: Design) -> bool:
    """Return whether the censored responses of `design` should be truncated coefficients.

    That gives the best Metropolis proposal, but its cost grows with the cube of their number.
    """
    count = int(design.study.is_censored.sum())
    has_cheaper_proposal = censored_proposal.is_applicable(design)
    return (
        0 < count <= (MAX_TRUNCATED_IN_SHORT_RUNS if has_cheaper_proposal else MAX_TRUNCATED_COUNT)
        and count * len(design.study.time) <= MAX_INDICATOR_SIZE
        and _count_variable_parameters(design.model) <= MAX_PROPOSAL_DIMENSION
    )


def can_use_metropolis(design: Design) -> bool:
    """Return whether a Metropolis proposal can be fitted to this program's parameters."""
    has_fixed_proposal = can_truncate(design) or censored_proposal.is_applicable(design)
    censored_count = 0 if has_fixed_proposal else int(design.study.is_censored.sum())
    return _count_variable_parameters(design.model) + censored_count <= MAX_PROPOSAL_DIMENSION


def _count_variable_parameters(model: Model) -> int:
    """Return the number of variance parameters that belong to single groups or visits."""
    spread_count = model.groups.count if model.subjects.by_group else 1
    sigma_count = model.residuals.count_sigmas(model.groups.count) - bool(model.residuals.schedule)
    return spread_count + sigma_count + _count_visit_parameters(model)


def _count_visit_parameters(model: Model) -> int:
    """Return the number of parameters of a free covariance between visits."""
    return math.comb(len(model.residuals.schedule) + 1, 2)


def build_input(design: Design, allow_truncation: bool = True) -> StanInput:
    """Return the data of marginal.stan for `design`, with its default sampler settings.

    Without `allow_truncation`, any censored responses are sampled.
    """
    model, study, layout = design.model, design.study, ColumnLayout.from_design(design)
    estimate, censored_rows = estimate_linear_model(design), np.flatnonzero(study.is_censored)
    if allow_truncation and can_truncate(design):
        # Stan draws the last column first, and that should be the one closest to its limit.
        order = np.argsort(-estimate.compute_distances(design)[censored_rows])
        layout = replace(layout, truncated_rows=censored_rows[order])
    # Subtracting a least-squares fit from y avoids cancellation in Stan's cross-products.
    W = np.column_stack([design.matrices.X, design.y])
    offset = remove_least_squares(design, W, include_bends=False)
    data = {
        **build_linear_term_data(model, layout.nested + layout.crossed),
        **build_measurement_data(design, layout, W[:, -1]),
        "block_count": layout.block_count,
        "own_count": layout.own_count,
        "M_size": layout.M_size,
        "fixed_prior": layout.build_fixed_prior(offset),
    }
    data |= build_coordinate_data(design, estimate, data)

    def read_coefficients(variables: Draws) -> Draws:
        draws = layout.read_coefficients(variables["beta"], offset)
        if count := data["truncated_count"]:
            distance = variables["beta"][:, -count:][:, np.argsort(layout.truncated_rows)]
        elif data["sampled_count"]:
            distance = variables["sampled_distance"]
        else:
            return draws
        side = study.censored_side[censored_rows]
        return draws | {"unseen": design.y[censored_rows] + side * distance}

    stan_input = StanInput(
        "marginal",
        data,
        read_coefficients,
        values_per_draw=2 * layout.block_count * layout.M_size + 4 * _count_latent_values(design),
        coordinates=_build_metropolis_coordinates(design, estimate, data),
    )
    if data["truncated_count"]:  # they make each gradient slow
        build_nuts_input = partial(build_input, design, allow_truncation=False)
        stan_input = replace(stan_input, build_nuts_input=build_nuts_input)
    return _choose_sampler_settings(design, stan_input)


def _count_latent_values(design: Design) -> int:
    """Return the number of censored responses and of parameters of a covariance between visits."""
    return int(design.study.is_censored.sum()) + _count_visit_parameters(design.model)


def _build_metropolis_coordinates(
    design: Design, estimate: InitialEstimate, data: StanData
) -> MetropolisCoordinates | None:
    """Return the coordinates of the program with this `data`, or None if they are too many."""
    if not can_use_metropolis(design):
        return None
    coordinates = _COORDINATES
    if count := data["truncated_count"]:
        coordinates = replace(coordinates, latent=StandardNormal(("truncated_z",), count))
    elif estimate.point and censored_proposal.is_applicable(design):
        proposal = censored_proposal.CensoredProposal(design, estimate.point, data)
        coordinates = replace(coordinates, latent=proposal)
    if data["unit_count"] >= MIN_UNITS_FOR_NORMALITY:
        return coordinates.tune_for_normal_posterior()
    return coordinates


def _choose_sampler_settings(design: Design, stan_input: StanInput) -> StanInput:
    """Return `stan_input` with the number of draws, and the settings of NUTS, that suit it."""
    model, study, data = design.model, design.study, stan_input.data
    visit_parameter_count, is_censored = _count_visit_parameters(model), study.is_censored.any()
    fits_dense_metric = visit_parameter_count + model.groups.count <= MAX_DENSE_METRIC_SIZE
    draws = 1000 if data["sampled_count"] or visit_parameter_count else 600
    if data["has_ar1"] and len(study.subjects) < MAX_SUBJECTS_WITH_RIDGE:
        draws, warmup, adapt_delta = 1000, 400, 0.95
    elif is_censored:
        warmup, adapt_delta = 250, 0.9
    elif visit_parameter_count:
        warmup, adapt_delta = 250, 0.85
    elif _count_variable_parameters(model) > MAX_PROPOSAL_DIMENSION and not model.clusters:
        # The groups' parameters are nearly independent and normal, so the step size can be large.
        warmup, adapt_delta = 200, 0.6
    else:
        warmup, adapt_delta = 150, 0.85
    return replace(
        stan_input,
        draws=draws,
        warmup=warmup,
        adapt_delta=adapt_delta,
        use_dense_metric=fits_dense_metric and not is_censored,
    )
