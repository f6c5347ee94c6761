"""All the quantities of a fit's table, in the user's units and in the order of its rows."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.draws import Draws, invert_logit, split_covariance
from ratscli.model.factorial import compare_pair, iter_interactions, iter_main_effects
from ratscli.model.model import Model
from ratscli.model.quantities.contrasts import iter_contrasts
from ratscli.model.quantities.curve_quantities import compute_estimates
from ratscli.model.quantities.group_curve import GroupCurve
from ratscli.model.quantities.quantity import Quantity
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.clusters import Clusters
from ratscli.model.terms.proportional_noise import REFERENCE_SIZE
from ratscli.model.terms.unstructured import Unstructured


def compute_quantities(study: Study, model: Model, draws: Draws) -> list[Quantity]:
    """Return each group's estimates, then the other parameters, then the contrasts."""
    quantities = []
    for group, window in enumerate(model.groups.follow_up):
        quantities += compute_estimates(GroupCurve(study, model, draws, group, *window))
    quantities += _iter_parameters(study, model, draws)
    if model.groups.count > 1:
        control = model.groups.control
        comparisons = [
            *(compare_pair(study, group, control) for group in model.groups.treated),
            *iter_main_effects(study, control),
            *iter_interactions(study, control),
        ]
        quantities += iter_contrasts(study, model, draws, comparisons)
    return quantities


def _iter_parameters(study: Study, model: Model, draws: Draws) -> Iterator[Quantity]:
    """Yield the parameters of each term of `model`, other than the curve's coefficients."""
    if isinstance(model.curve, SmoothCurve):
        names = model.curve.get_sd_names(model.groups.count)
        for name, sd in zip(names, draws["sigma_curve"].T, strict=False):
            yield Quantity(name, sd * model.scales.response_sd, is_heavy_tailed=True)
    if model.covariates:
        coefficients = draws["beta_covariate"] * model.covariates.get_units(model.scales)
        yield from map(Quantity, model.covariates.columns, coefficients.T, strict=True)
    yield from _iter_subject_sds(study, model, draws)
    if model.clusters:
        yield from _iter_cluster_sds(model, model.clusters, draws)
    yield from _iter_residual_sds(study, model, draws)
    if isinstance(model.residuals, AR1):
        log_rho = draws["log_rho"] / model.residuals.reference_lag  # at a lag of 1
        yield Quantity("rho", np.exp(log_rho), log_draws=log_rho)
        yield Quantity("half_life", -np.log(2) / log_rho, is_heavy_tailed=True)
    if isinstance(model.residuals, Unstructured):
        yield from _iter_visit_covariance(study, model, model.residuals, draws)
    if model.noise:
        yield from _iter_noise_components(study, model, draws)
    if model.tails:
        yield Quantity("nu", draws["nu"])
    if model.dropout:
        yield Quantity("p_dropout", invert_logit(draws["dropout_intercept"]))


def _iter_subject_sds(study: Study, model: Model, draws: Draws) -> Iterator[Quantity]:
    """Yield the control's SDs and correlations of subject effects, and other groups' ratios."""
    subjects = model.subjects
    transform = subjects.build_unit_transform(model.prior_context, model.origin)
    covariance = transform @ subjects.get_covariance(draws, model.groups.control) @ transform.T
    sd, correlation = split_covariance(covariance)
    rests_on_prior = subjects.is_confounded_with_residuals(study)
    for index, name in enumerate(subjects.sd_names):
        yield Quantity(name, sd[:, index], rests_on_prior=rests_on_prior)
    for (a, b), name in subjects.correlation_names.items():
        yield Quantity(name, correlation[:, a, b], rests_on_prior=rests_on_prior)
    if subjects.by_group:
        yield from _iter_sd_ratios(study, model, "spread_ratio", draws["spread"])


def _iter_cluster_sds(model: Model, clusters: Clusters, draws: Draws) -> Iterator[Quantity]:
    """Yield the SDs and the correlation of each cluster column, then the shares of its labels."""
    sd, correlation = clusters.compute_sds_and_correlations(
        model.prior_context, draws, model.origin
    )
    for index, column in enumerate(clusters.names):
        for name, values in zip(clusters.sd_names, sd[:, index], strict=True):
            yield Quantity(name, values, column=column)
        if clusters.is_correlated:
            yield Quantity("r_cluster", correlation[index, :, 0, 1], column=column)
    for index, column in enumerate(clusters.recurring):
        yield Quantity("label_share", draws["label_share"][:, index], column=column)


def _iter_residual_sds(study: Study, model: Model, draws: Draws) -> Iterator[Quantity]:
    """Yield each residual SD or, if they are pooled, the control's and the other groups' ratios."""
    rests_on_prior = model.subjects.is_confounded_with_residuals(study)
    sigma = model.scales.response_sd * draws["sigma"]
    if model.residuals.is_pooled:
        yield Quantity("sigma", sigma[:, model.groups.control], rests_on_prior=rests_on_prior)
        yield from _iter_sd_ratios(study, model, "sigma_ratio", sigma)
        return
    for label, values in zip(_get_sigma_labels(study, model), sigma.T, strict=True):
        yield Quantity("sigma", values, label, rests_on_prior=rests_on_prior)


def _iter_sd_ratios(study: Study, model: Model, name: str, sd: Floats) -> Iterator[Quantity]:
    """Yield each treated group's `sd`, given as [draw, group], over the control's."""
    for group in model.groups.treated:
        yield Quantity(name, sd[:, group] / sd[:, model.groups.control], study.groups[group])


def _iter_visit_covariance(
    study: Study, model: Model, residuals: Unstructured, draws: Draws
) -> Iterator[Quantity]:
    """Yield the marginal SD at each visit and their correlations, which the data do determine."""
    times = [f"{time:.10g}" for time in residuals.visits]
    covariance = residuals.compute_marginal_covariance(model.prior_context, draws)
    sd, correlation = split_covariance(covariance)
    for group, label in enumerate(_get_sigma_labels(study, model)):
        for visit, time in enumerate(times):
            yield Quantity(f"sd[{time}]", model.scales.response_sd * sd[:, group, visit], label)
        for a, b in combinations(range(len(times)), 2):
            yield Quantity(f"cor[{times[a]},{times[b]}]", correlation[:, group, a, b], label)


def _iter_noise_components(study: Study, model: Model, draws: Draws) -> Iterator[Quantity]:
    """Yield the constant part of each residual SD, and its proportional part as a percentage."""
    share = draws["size_share"]
    for label, sigma in zip(_get_sigma_labels(study, model), draws["sigma"].T, strict=True):
        yield Quantity("sigma_zero", model.scales.response_sd * sigma * np.sqrt(1 - share), label)
        yield Quantity("sigma_pct", 100 * sigma * np.sqrt(share) / REFERENCE_SIZE, label)


def _get_sigma_labels(study: Study, model: Model) -> list[str | None]:
    """Return the group label of each residual SD, which is None for one that groups share."""
    return [*study.groups] if model.residuals.by_group else [None]
