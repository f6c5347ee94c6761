"""Leave-one-out cross-validation, from the marginal likelihood of each subject or cluster.

A unit is a set of subjects that are left out together: one subject, or a cluster. `unit_codes`
[subject] numbers each subject's unit from 0. The elpd is the expected log predictive density.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ratscli.backends.prepare import prepare_stan_input
from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.factor_codes import is_nested
from ratscli.common.options import SamplerOptions
from ratscli.common.progress import create_progress_bar
from ratscli.data.study import Study
from ratscli.model.block import Block
from ratscli.model.design import Design
from ratscli.posterior.conditioning.censored import CensoredBlock
from ratscli.posterior.conditioning.clusters import (
    NestedLevels,
    add_by_code,
    compute_laplace_log_likelihood,
)
from ratscli.posterior.conditioning.conditioner import Conditioner
from ratscli.posterior.conditioning.gaussian import GaussianBlock, QuadraticLikelihood
from ratscli.posterior.conditioning.quadrature import QuadratureBlock
from ratscli.sampling.chain_statistics import compute_mean_ess
from ratscli.sampling.convergence import standardize_for_diagnostics
from ratscli.sampling.pareto import MAX_PARETO_K
from ratscli.sampling.posterior import Posterior
from ratscli.sampling.sample import sample_posterior

MAX_NON_GAUSSIAN_DRAW_COUNT = 1000  # posterior draws, where each needs numerical integration
_PROGRESS_LABEL = "Leaving out"


@dataclass(frozen=True)
class LeaveOneOutResult:
    """Cross-validation results. Arrays are [unit]."""

    elpd: Floats  # of the responses in their original units
    mcse: Floats  # the Monte Carlo standard error of the elpd
    pareto_k: Floats  # of the importance weights
    is_refitted: Bools  # whether the elpd comes from a refit instead of importance sampling
    unconverged_refit_count: int  # the number of refits that failed their convergence diagnostics


class RefitResult(NamedTuple):
    """The score of one unit under a fit of all other units."""

    elpd: float  # of the standardized responses
    mcse: float
    is_converged: bool


def _create_conditioner(posterior: Posterior) -> Conditioner:
    """Return a conditioner on `posterior`, with fewer draws if its model is not Gaussian."""
    if posterior.model.is_gaussian:
        return Conditioner.from_posterior(posterior)
    return Conditioner.from_posterior(posterior, MAX_NON_GAUSSIAN_DRAW_COUNT)


def _iter_measured_blocks(conditioner: Conditioner, design: Design) -> Iterator[Block]:
    """Yield blocks of the subjects that have measurements in `design`."""
    return conditioner.iter_blocks(design, _PROGRESS_LABEL, design.study.row_counts > 0)


def _create_integrator(
    conditioner: Conditioner, design: Design, block: Block, cluster_effects: dict[int, Floats]
) -> GaussianBlock | CensoredBlock | QuadratureBlock:
    """Return the object that integrates out the subject effects of `block`, a part of `design`.

    The levels in `cluster_effects` have those effects, and other levels have none.
    """
    model, draws = conditioner.model, conditioner.draws
    prior = conditioner.build_prior(block, cluster_effects)
    if model.tails or not model.curve.is_linear:
        is_fitted = design is conditioner.design
        initial_effects = conditioner.get_sampled_effects(block) if is_fitted else None
        return QuadratureBlock(model, draws, block, prior, initial_effects)
    if block.is_censored.any():
        return CensoredBlock(model, draws, block, prior, np.random.default_rng(conditioner.seed))
    return GaussianBlock(model, draws, block, prior)


def _integrate_clusters(
    conditioner: Conditioner,
    design: Design,
    level_indices: list[int],
    given_effects: dict[int, Floats],
) -> Floats:
    """Return [outermost cluster, draw]: the marginal log likelihood of the responses in `design`.

    Subjects and the nested levels `level_indices`, innermost first, are integrated out. The other
    levels have the effects `given_effects`. The result is exact for a Gaussian model. Otherwise it
    is Laplace's approximation, whose search starts at the mode of the Gaussian model.
    """
    levels = [conditioner.levels[index] for index in level_indices]
    gaussian_batches = (
        (block.subjects, conditioner.condition(block, given_effects).expand_log_likelihood())
        for block in _iter_measured_blocks(conditioner, design)
    )
    gaussian = NestedLevels(levels, conditioner.draws, gaussian_batches)
    if conditioner.model.is_gaussian:
        return gaussian.log_likelihood

    def expand_block(block: Block, effects: dict[int, Floats]) -> QuadraticLikelihood:
        integrator = _create_integrator(conditioner, design, block, given_effects | effects)
        expansion_point = conditioner.build_prior(block, effects).mean[..., :2]
        return integrator.expand_log_likelihood().recenter_at_zero(expansion_point)

    def expand_about(level_effects: list[Floats]) -> NestedLevels:
        """Return the likelihood as a quadratic about the cluster effects `level_effects`."""
        effects = dict(zip(level_indices, level_effects, strict=True))
        batches = (
            (block.subjects, expand_block(block, effects))
            for block in _iter_measured_blocks(conditioner, design)
        )
        return NestedLevels(levels, conditioner.draws, batches)

    return compute_laplace_log_likelihood(expand_about, gaussian.compute_mode())


def iter_unit_log_likelihoods(
    conditioner: Conditioner, design: Design, unit_codes: Ints
) -> Iterator[tuple[Ints, Floats]]:
    """Yield batches of unit codes, with the log likelihoods [unit, draw] of those units.

    The likelihood is that of the standardized responses in `design`; units without any are
    skipped. Subjects, and the nested clusters that lie within units, are integrated out. Other
    clusters keep the effects that `conditioner` draws.
    """
    levels, nested_indices = conditioner.levels, conditioner.nested_indices
    integrated = [index for index in nested_indices if is_nested(levels[index].codes, unit_codes)]
    given_effects = conditioner.crossed_effects
    if integrated != nested_indices:
        given_effects = {
            index: effects
            for index, effects in conditioner.cluster_effects.items()
            if index not in integrated
        }

    def iter_subject_batches() -> Iterator[tuple[Ints, Floats]]:
        for block in _iter_measured_blocks(conditioner, design):
            integrator = _create_integrator(conditioner, design, block, given_effects)
            yield unit_codes[block.subjects], integrator.compute_log_likelihood()

    unit_count = unit_codes.max() + 1
    if not integrated and unit_count == len(unit_codes):  # each subject is a unit
        yield from iter_subject_batches()
        return
    total = np.zeros((unit_count, conditioner.draw_count))
    if integrated:
        by_cluster = _integrate_clusters(conditioner, design, integrated, given_effects)
        clusters, first_subjects = np.unique(levels[integrated[-1]].codes, return_index=True)
        add_by_code(total, unit_codes[first_subjects], by_cluster[clusters])
    else:
        for units, log_likelihood in iter_subject_batches():
            add_by_code(total, units, log_likelihood)
    measured_units = np.unique(unit_codes[design.study.row_counts > 0])
    yield measured_units, total[measured_units]


def _compute_dropout_log_likelihood(conditioner: Conditioner, unit_codes: Ints) -> Floats | None:
    """Return [unit, draw]: the log probability of which subjects dropped out, and when.

    Return None if the model has no dropout term.
    """
    if not (dropout := conditioner.model.dropout):
        return None
    design = conditioner.design.with_dropout_rows
    total = np.zeros((unit_codes.max() + 1, conditioner.draw_count))
    for block in conditioner.iter_imputed_blocks(_PROGRESS_LABEL):
        is_missed = np.isnan(design.y[block.rows])
        log_likelihood = dropout.compute_log_likelihood(
            design.model.scales, conditioner.draws, block.time, block.y, is_missed
        )
        add_by_code(total, unit_codes[block.subjects], log_likelihood)
    return total


def compute_relative_efficiency(posterior: Posterior, draw_count: int) -> float:
    """Return the effective sample size per draw, at most 1, of `draw_count` evenly thinned draws.

    As in `az.loo`, the effective sample size is the mean over the quantities of `posterior`.
    """
    chains = [
        posterior.split_by_chain(standardize_for_diagnostics(quantity))
        for quantity in posterior.compute_quantities()
        if not quantity.is_heavy_tailed
    ]
    ess = [compute_mean_ess(draws) for draws in chains]
    return float(min(1, np.mean(ess) / draw_count))


def _compute_log_weighted_mean(log_values: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
    """Return log(sum(weight * value) / sum(weight)) over the last axis, and its standard error.

    The error comes from the delta method, and assumes independent draws.
    """
    from scipy.special import logsumexp

    log_weights = log_weights - logsumexp(log_weights, axis=-1, keepdims=True)
    log_mean = logsumexp(log_values + log_weights, axis=-1)
    errors = np.exp(log_values + log_weights - log_mean[..., None]) - np.exp(log_weights)
    return log_mean, np.sqrt((errors**2).sum(-1))


def refit_without_unit(
    posterior: Posterior, unit_codes: Ints, unit: int, options: SamplerOptions, scored_study: Study
) -> RefitResult:
    """Refit `posterior` without the subjects of `unit`, and score their rows in `scored_study`."""
    study, model = posterior.study, posterior.model
    training = Design(model, study.select_rows(unit_codes[study.subject] != unit))
    refit = sample_posterior(
        training,
        prepare_stan_input(training, options.get("backend")),
        options,
        lambda quantity: not quantity.name.startswith("cor["),
    )
    held_out = Design(model, scored_study.select_rows(unit_codes[scored_study.subject] == unit))
    conditioner = _create_conditioner(refit.posterior)
    ((_, (log_likelihood,)),) = iter_unit_log_likelihoods(conditioner, held_out, unit_codes)
    elpd, mcse = _compute_log_weighted_mean(log_likelihood, np.zeros_like(log_likelihood))
    mcse /= np.sqrt(compute_relative_efficiency(refit.posterior, len(log_likelihood)))
    return RefitResult(float(elpd), float(mcse), refit.diagnostics.ok)


def compute_log_jacobian(design: Design, unit_codes: Ints) -> Floats:
    """Return [unit]: the term that converts a log likelihood to the response's original units.

    Add it to that of the standardized responses in `design`. Censored rows contribute nothing.
    """
    study, is_observed = design.study, ~design.study.is_censored
    log_derivatives = np.log(design.model.scales.compute_jacobian(study.response[is_observed]))
    row_units = unit_codes[study.subject[is_observed]]
    return -np.bincount(row_units, log_derivatives, unit_codes.max() + 1).astype(float)


def get_pareto_k_limit(draw_count: int) -> float:
    """Return the Pareto k above which importance sampling with `draw_count` draws is unreliable."""
    return min(MAX_PARETO_K, 1 - 1 / np.log10(draw_count))


def _compute_partial_log_likelihoods(
    conditioner: Conditioner, scored: Design, unit_codes: Ints
) -> dict[int, Floats]:
    """Return the log likelihood [draw] in `scored` of each unit with fewer rows than in the fit."""
    partial_units = unit_codes[scored.study.row_counts < conditioner.design.study.row_counts]
    by_unit: dict[int, Floats] = dict.fromkeys(
        partial_units.tolist(), np.zeros(conditioner.draw_count)
    )
    row_mask = np.isin(unit_codes[scored.study.subject], partial_units)
    if row_mask.any():
        design = Design(scored.model, scored.study.select_rows(row_mask))
        for units, log_likelihood in iter_unit_log_likelihoods(conditioner, design, unit_codes):
            by_unit.update(zip(units.tolist(), log_likelihood, strict=True))
    return by_unit


def _estimate_by_importance_sampling(
    posterior: Posterior, conditioner: Conditioner, scored: Design, unit_codes: Ints
) -> tuple[Floats, Floats, Floats]:
    """Return each unit's elpd, its Monte Carlo error and its Pareto k, by smoothed weights.

    The weights remove all that `posterior` was fitted to in the unit, including its dropout. The
    elpd is that of the unit's standardized responses in `scored`.
    """
    from arviz_stats.base import array_stats  # slow to import

    partial = _compute_partial_log_likelihoods(conditioner, scored, unit_codes)
    elpd, mcse, pareto_k = np.zeros((3, unit_codes.max() + 1))
    dropout = _compute_dropout_log_likelihood(conditioner, unit_codes)
    r_eff = compute_relative_efficiency(posterior, conditioner.draw_count)
    for units, log_likelihood in iter_unit_log_likelihoods(
        conditioner, posterior.design, unit_codes
    ):
        fitted_terms = log_likelihood if dropout is None else log_likelihood + dropout[units]
        # psislw negates its input, which gives the log importance ratios.
        log_weights, pareto_k[units] = array_stats.psislw(fitted_terms, r_eff=r_eff)
        if partial:
            pairs = zip(units, log_likelihood, strict=True)
            log_likelihood = np.array([partial.get(unit, complete) for unit, complete in pairs])
        elpd[units], mcse[units] = _compute_log_weighted_mean(log_likelihood, log_weights)
    return elpd, mcse / np.sqrt(r_eff), pareto_k


def compute_leave_one_out(
    posterior: Posterior,
    unit_codes: Ints,
    options: SamplerOptions,
    scored_study: Study | None = None,
) -> LeaveOneOutResult:
    """Cross-validate `posterior` over units, by Pareto-smoothed importance sampling.

    `unit_codes` numbers each subject's unit from 0. A unit whose Pareto k is too high is scored by
    a refit with the sampler `options`. `scored_study` has the rows to score; the default is all.
    """
    conditioner = _create_conditioner(posterior)
    scored = Design(posterior.model, scored_study or posterior.study)
    elpd, mcse, pareto_k = _estimate_by_importance_sampling(
        posterior, conditioner, scored, unit_codes
    )
    is_reliable = pareto_k <= get_pareto_k_limit(conditioner.draw_count)  # False for NaN
    needs_refit = ~is_reliable & (np.bincount(unit_codes, scored.study.row_counts) > 0)
    unconverged_count = 0
    with create_progress_bar("Refitting", int(needs_refit.sum())) as progress_bar:
        for unit in np.flatnonzero(needs_refit).tolist():
            refit = refit_without_unit(posterior, unit_codes, unit, options, scored.study)
            elpd[unit], mcse[unit] = refit.elpd, refit.mcse
            if not refit.is_converged:
                unconverged_count += 1
            progress_bar.update()
    elpd = elpd + compute_log_jacobian(scored, unit_codes)
    return LeaveOneOutResult(elpd, mcse, pareto_k, needs_refit, unconverged_count)
