"""The effects of nested clusters, given a posterior draw and their subjects' likelihoods.

An upward pass integrates out one level at a time, from the innermost. A downward pass then draws
the effects. A cluster's effects are an intercept and a slope, so a level's are [cluster, draw, 2].
Lists over levels start with the innermost.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats, Ints
from ratscli.model.draws import Draws, count_draws
from ratscli.model.terms.clusters import ClusterLevel
from ratscli.posterior.conditioning.gaussian import QuadraticLikelihood, multiply_matrix_vector

NEWTON_STEP_COUNT = 5


def add_by_code(total: Floats, codes: Ints, values: Floats) -> None:
    """Add `values[i]` to `total[codes[i]]` in place, for every i. Codes may repeat."""
    order = np.argsort(codes, kind="stable")
    distinct_codes, first_indices = np.unique(codes[order], return_index=True)
    total[distinct_codes] += np.add.reduceat(values[order], first_indices)


def get_parent_codes(inner: ClusterLevel, outer: ClusterLevel) -> Ints:
    """Return, for each cluster of `inner`, the code of the cluster of `outer` that contains it.

    A cluster without subjects gets code 0, and adds nothing to that cluster's likelihood.
    """
    parent_codes = np.zeros(inner.count, dtype=int)
    parent_codes[inner.codes] = outer.codes
    return parent_codes


def _sum_by_cluster(
    batches: Iterable[tuple[Ints, QuadraticLikelihood]], cluster_count: int, draw_count: int
) -> QuadraticLikelihood:
    """Return each cluster's sum of the log likelihoods of its members.

    Each of `batches` has the cluster codes of some members, and their log likelihoods.
    """
    shape = cluster_count, draw_count
    total = QuadraticLikelihood(np.zeros(shape), np.zeros((*shape, 2)), np.zeros((*shape, 2, 2)))
    for codes, members in batches:
        add_by_code(total.log_likelihood, codes, members.log_likelihood)
        add_by_code(total.score, codes, members.score)
        add_by_code(total.information, codes, members.information)
    return total


def _integrate_level(
    likelihood: QuadraticLikelihood, prior_covariance: Floats
) -> tuple[QuadraticLikelihood, Floats]:
    """Integrate `likelihood` over cluster effects that are normal(0, `prior_covariance`).

    Return each cluster's marginal log likelihood, as a quadratic in the effects of outer levels,
    and the conditional covariance [cluster, draw, 2, 2] of its effects.
    """
    score, information = likelihood.score, likelihood.information
    precision_ratio = np.eye(2) + information @ prior_covariance
    covariance = prior_covariance @ np.linalg.inv(precision_ratio)
    mean = multiply_matrix_vector(covariance, score)
    deviance_reduction = (score * mean).sum(-1) - np.linalg.slogdet(precision_ratio).logabsdet
    marginal = QuadraticLikelihood(
        likelihood.log_likelihood + deviance_reduction / 2,
        score - multiply_matrix_vector(information, mean),
        information - information @ covariance @ information,
    )
    return marginal, covariance


def _compute_cholesky_2x2(covariance: Floats) -> Floats:
    """Return the Cholesky factors of `covariance` [..., 2, 2], which may be nearly singular."""
    L = np.zeros_like(covariance)
    L[..., 0, 0] = np.sqrt(covariance[..., 0, 0])
    L[..., 1, 0] = covariance[..., 1, 0] / L[..., 0, 0]
    L[..., 1, 1] = np.sqrt(np.maximum(covariance[..., 1, 1] - L[..., 1, 0] ** 2, 0))
    return L


@dataclass(frozen=True)
class LevelConditional:
    """The normal distribution of a level's effects, given the data and outer levels' effects."""

    mean: Floats  # [cluster, draw, 2]
    covariance: Floats  # [cluster, draw, 2, 2]
    effects: Floats  # [cluster, draw, 2]: the values on which inner levels are conditioned


class NestedLevels:
    """The upward pass over `levels`, each of which is nested in the next.

    Each of `subject_batches` has the indices of some subjects, and their log likelihoods.
    """

    def __init__(
        self,
        levels: list[ClusterLevel],
        draws: Draws,
        subject_batches: Iterable[tuple[Ints, QuadraticLikelihood]],
    ) -> None:
        self.levels, self.draws = levels, draws
        # Per level: the clusters' log likelihoods with all inner levels integrated out, and the
        # conditional covariances of their effects.
        self.likelihoods: list[QuadraticLikelihood] = []
        self.covariances: list[Floats] = []
        members: Iterable[tuple[Ints, QuadraticLikelihood]] = (
            (levels[0].codes[subjects], likelihood) for subjects, likelihood in subject_batches
        )
        for level, outer_level in zip(levels, [*levels[1:], None], strict=True):
            likelihood = _sum_by_cluster(members, level.count, count_draws(draws))
            marginal, covariance = _integrate_level(likelihood, level.get_covariance(draws))
            self.likelihoods.append(likelihood)
            self.covariances.append(covariance)
            if outer_level:
                members = [(get_parent_codes(level, outer_level), marginal)]
        self.log_likelihood = marginal.log_likelihood  # [outermost cluster, draw]

    def draw_conditionals(self, rng: np.random.Generator | None) -> list[LevelConditional]:
        """Draw the effects of all levels jointly, from the outermost inwards.

        If `rng` is None, each level takes its conditional mean, which gives the joint mode.
        """
        conditionals: list[LevelConditional] = []
        outer_effects = np.zeros(2)  # summed over the outer levels, per cluster of this level
        for index in reversed(range(len(self.levels))):
            likelihood, covariance = self.likelihoods[index], self.covariances[index]
            score = likelihood.score - multiply_matrix_vector(likelihood.information, outer_effects)
            effects = mean = multiply_matrix_vector(covariance, score)
            if rng is not None:
                normals = rng.standard_normal(mean.shape)
                effects = mean + multiply_matrix_vector(_compute_cholesky_2x2(covariance), normals)
            conditionals.insert(0, LevelConditional(mean, covariance, effects))
            if index > 0:
                parent_codes = get_parent_codes(self.levels[index - 1], self.levels[index])
                outer_effects = (outer_effects + effects)[parent_codes]
        return conditionals

    def compute_mode(self) -> list[Floats]:
        """Return each level's effects at their joint conditional mode."""
        return [conditional.effects for conditional in self.draw_conditionals(None)]

    def compute_laplace_terms(self, effects: list[Floats]) -> tuple[Floats, Floats]:
        """Return the two terms, each [outermost cluster, draw], of Laplace's approximation.

        The first is the log likelihood at each level's `effects` b, minus each b' Sigma^-1 b / 2.
        The second is the sum of -log det(I + information Sigma) / 2. At the mode, they add up to
        the marginal log likelihood.
        """
        innermost, outermost = self.levels[0], self.levels[-1]
        log_joint, log_volume = np.zeros((2, *self.log_likelihood.shape))
        inherited_effects = [
            level_effects[get_parent_codes(innermost, level)]
            for level, level_effects in zip(self.levels, effects, strict=True)
        ]
        total_effects, quadratic = np.sum(inherited_effects, axis=0), self.likelihoods[0]
        score_change = multiply_matrix_vector(quadratic.information, total_effects)
        value_change = (total_effects * (quadratic.score - score_change / 2)).sum(-1)
        log_likelihood = quadratic.log_likelihood + value_change
        add_by_code(log_joint, get_parent_codes(innermost, outermost), log_likelihood)
        for level, b, likelihood in zip(self.levels, effects, self.likelihoods, strict=True):
            Sigma = level.get_covariance(self.draws)
            outermost_codes = get_parent_codes(level, outermost)
            squared_distance = (b * multiply_matrix_vector(np.linalg.inv(Sigma), b)).sum(-1)
            add_by_code(log_joint, outermost_codes, -0.5 * squared_distance)
            log_det = np.linalg.slogdet(np.eye(2) + likelihood.information @ Sigma).logabsdet
            add_by_code(log_volume, outermost_codes, -0.5 * log_det)
        return log_joint, log_volume


def compute_laplace_log_likelihood(
    expand_about: Callable[[list[Floats]], NestedLevels], initial_effects: list[Floats]
) -> Floats:
    """Return [outermost cluster, draw]: Laplace's approximation of the marginal log likelihood.

    `expand_about` takes each level's effects, and returns the upward pass for the quadratic
    approximation of the subjects' likelihoods there. Newton's method starts at `initial_effects`.
    A step that lowers the joint density is retried at a quarter of its length.
    """
    trial, best, newton_target = ([*initial_effects] for _ in range(3))
    best_log_joint, step_size, log_likelihood = np.array(-np.inf), np.ones(()), np.zeros(())
    for _ in range(NEWTON_STEP_COUNT):
        nested = expand_about(trial)
        log_joint, log_volume = nested.compute_laplace_terms(trial)
        is_improved = log_joint >= best_log_joint
        best_log_joint = np.fmax(log_joint, best_log_joint)
        log_likelihood = np.where(is_improved, log_joint + log_volume, log_likelihood)
        step_size = np.where(is_improved, 1, step_size / 4)
        for k, (level, mode) in enumerate(zip(nested.levels, nested.compute_mode(), strict=True)):
            outermost_codes = get_parent_codes(level, nested.levels[-1])
            is_accepted = is_improved[outermost_codes, :, None]
            best[k] = np.where(is_accepted, trial[k], best[k])
            newton_target[k] = np.where(is_accepted, mode, newton_target[k])
            trial[k] = best[k] + step_size[outermost_codes, :, None] * (newton_target[k] - best[k])
    return log_likelihood
