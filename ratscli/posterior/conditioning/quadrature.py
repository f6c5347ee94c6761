"""Numerical integration over subject effects, for models that have no closed form.

Effects are [subject, draw, effect]. Measurements are [subject, visit, draw].
"""

from itertools import product

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.model.block import Block
from ratscli.model.draws import Draws
from ratscli.model.likelihood import compute_residual_log_likelihood, compute_score_and_weight
from ratscli.model.model import Model
from ratscli.posterior.conditioning.gaussian import (
    EffectPrior,
    QuadraticLikelihood,
    multiply_matrix_vector,
)

# By the number of effects, the number of quadrature nodes along each of them.
NODE_COUNTS = {2: (15, 15), 3: (7, 7, 7), 4: (7, 5, 3, 3), 5: (7, 5, 3, 3, 2)}
MIN_NODE_WEIGHT = 1e-9  # of a total of 1; lighter nodes, in the corners of the grid, are dropped
SCORING_STEP_COUNT = 15
METROPOLIS_STEP_COUNT = 40
PROPOSAL_DF = 4  # the degrees of freedom of the Metropolis proposal


def build_gauss_hermite_grid(node_counts: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return quadrature nodes [node, axis] and weights [node] for a standard multivariate normal.

    The grid is the product of Gauss-Hermite rules with `node_counts` nodes along the axes.
    """
    rules = map(np.polynomial.hermite_e.hermegauss, node_counts)
    axis_nodes, axis_weights = zip(*rules, strict=True)
    nodes = np.array([*product(*axis_nodes)])
    weights = np.prod([*product(*(weight / weight.sum() for weight in axis_weights))], axis=1)
    is_retained = weights > MIN_NODE_WEIGHT
    return nodes[is_retained], weights[is_retained]


class QuadratureBlock:
    """The marginal likelihood and conditional effects of a block of non-Gaussian subjects.

    Both use a normal approximation at the mode of each subject's effects, for each draw.
    The search for that mode starts at `initial_effects`, or else at the mean of `prior`.
    """

    def __init__(
        self,
        model: Model,
        draws: Draws,
        block: Block,
        prior: EffectPrior,
        initial_effects: Floats | None = None,
    ) -> None:
        self.model, self.draws, self.block = model, draws, block
        self.beta, self.nu = model.get_coefficients(draws, block.group), draws.get("nu")
        self.whitener = model.residuals.build_whitener(draws, block)
        self.prior_mean, self.prior_precision = prior.mean, np.linalg.inv(prior.covariance)
        log_det = np.linalg.slogdet(2 * np.pi * prior.covariance).logabsdet
        self.log_constant = -0.5 * (log_det + self.whitener.log_det)
        self.side, self.matrices = block.censored_side[:, :, None], block.matrices[:, :, None]
        if initial_effects is None:
            shape = (len(block.y), *self.prior_precision.shape[-3:-1])
            initial_effects = np.zeros(shape) + self.prior_mean
        self.mode, curvature = self._find_mode(initial_effects)
        self.cholesky = np.linalg.cholesky(np.linalg.inv(curvature))  # of the normal approximation

    def _standardize_residuals(self, effects: Floats) -> tuple[Floats, Floats]:
        """Return the residuals at `effects`, divided by their SDs and whitened, and those SDs."""
        curve = self.model.compute_mean(self.beta, effects[:, None], self.matrices)
        sd = self.model.compute_residual_sd(self.draws, self.block.group, curve)
        return self.whitener.apply((self.block.y - curve) / sd), sd

    def _compute_penalty_gradient(self, effects: Floats) -> Floats:
        """Return the gradient of the negative log prior: precision (`effects` - mean)."""
        return multiply_matrix_vector(self.prior_precision, effects - self.prior_mean)

    def compute_log_joint(self, effects: Floats) -> Floats:
        """Return [subject, draw]: the joint log density of `effects` and the responses."""
        z, sd = self._standardize_residuals(effects)
        log_likelihood = compute_residual_log_likelihood(z, sd, self.nu, self.side).sum(1)
        squared_distance = np.einsum(
            "nsa,nsa->ns", effects - self.prior_mean, self._compute_penalty_gradient(effects)
        )
        return log_likelihood + self.log_constant - 0.5 * squared_distance

    def _find_mode(self, effects: Floats) -> tuple[Floats, Floats]:
        """Maximize the joint density by Fisher scoring, starting at `effects`.

        A step that lowers the density is retried at a third of its length. Return the mode, and the
        approximate negative Hessian [subject, draw, effect, effect] of the last step.
        """
        log_joint, step_size = self.compute_log_joint(effects), np.ones(effects.shape[:2])
        for _ in range(SCORING_STEP_COUNT):
            z, sd = self._standardize_residuals(effects)
            score, weight = compute_score_and_weight(z, self.nu, self.side)
            jacobian = self.model.compute_effect_jacobian(
                self.beta, effects[:, None], self.matrices
            )
            # Standardized like the residuals, as [subject, draw, effect, visit].
            jacobian = self.whitener.apply(np.moveaxis(jacobian, -1, 0) / sd).transpose(1, 3, 0, 2)
            curvature = self.prior_precision + (jacobian * weight.mT[:, :, None]) @ jacobian.mT
            penalty_gradient = self._compute_penalty_gradient(effects)
            gradient = jacobian @ score.mT[..., None] - penalty_gradient[..., None]
            trial = effects + step_size[..., None] * np.linalg.solve(curvature, gradient)[..., 0]
            trial_log_joint = self.compute_log_joint(trial)
            is_improved = trial_log_joint >= log_joint
            effects = np.where(is_improved[..., None], trial, effects)
            log_joint = np.fmax(log_joint, trial_log_joint)
            step_size = np.where(is_improved, 1, step_size / 3)
        return effects, curvature

    def _to_effects(self, standardized: Floats) -> Floats:
        """Return mode + cholesky `standardized`, which is [effect] or [draw, effect]."""
        return self.mode + np.einsum("nsab,...sb->nsa", self.cholesky, np.atleast_2d(standardized))

    def _integrate_effects(self) -> tuple[Floats, Floats, Floats]:
        """Integrate the joint density over the effects by adaptive Gauss-Hermite quadrature.

        Return the log integral [subject, draw], the standardized nodes [node, effect], and each
        node's fraction of the integral [node, subject, draw].
        """
        nodes, weights = build_gauss_hermite_grid(NODE_COUNTS[self.mode.shape[-1]])
        log_terms = np.array([self.compute_log_joint(self._to_effects(node)) for node in nodes])
        log_terms += (np.log(weights) + 0.5 * (nodes**2 + np.log(2 * np.pi)).sum(1))[:, None, None]
        max_log_term = log_terms.max(0)
        terms = np.exp(log_terms - max_log_term)
        total = terms.sum(0)
        log_volume = np.log(np.diagonal(self.cholesky, axis1=2, axis2=3)).sum(-1)
        return max_log_term + np.log(total) + log_volume, nodes, terms / total

    def compute_log_likelihood(self) -> Floats:
        """Return [subject, draw]: the log likelihood, with the effects integrated out."""
        return self._integrate_effects()[0]

    def expand_log_likelihood(self) -> QuadraticLikelihood:
        """Return a concave quadratic approximation of each log likelihood in an added line.

        Adding a line shifts the prior mean of the first two effects. With prior precision P, the
        score in that mean is P (E[effects] - mean), and the information is P - P Cov[effects] P,
        where the moments are conditional on the subject's data.
        """
        log_likelihood, nodes, probabilities = self._integrate_effects()
        node_mean = np.einsum("qns,qa->nsa", probabilities, nodes)
        node_products = nodes[:, :, None] * nodes[:, None]
        node_covariance = np.einsum("qns,qab->nsab", probabilities, node_products)
        node_covariance -= node_mean[..., None] * node_mean[..., None, :]
        node_to_score = (self.prior_precision @ self.cholesky)[..., :2, :]
        score_at_mode = self._compute_penalty_gradient(self.mode)[..., :2]
        score = score_at_mode + np.einsum("nsab,nsb->nsa", node_to_score, node_mean)
        score_covariance = node_to_score @ node_covariance @ node_to_score.mT
        information = self.prior_precision[..., :2, :2] - score_covariance
        return QuadraticLikelihood(log_likelihood, score, information).make_concave()

    def draw_effects(self, rng: np.random.Generator) -> Floats:
        """Return draws of the effects given the data, by independence Metropolis.

        The proposal is a Student-t at each mode. All subjects use the same random numbers.
        """
        _, draw_count, effect_count = self.mode.shape
        effects, log_weight = self.mode, np.full(self.mode.shape[:2], -np.inf)
        for _ in range(METROPOLIS_STEP_COUNT):
            scale = np.sqrt(PROPOSAL_DF / rng.chisquare(PROPOSAL_DF, (draw_count, 1)))
            standardized = scale * rng.standard_normal((draw_count, effect_count))
            trial = self._to_effects(standardized)
            squared_norm = (standardized**2).sum(1)
            log_proposal = -(PROPOSAL_DF + effect_count) / 2 * np.log1p(squared_norm / PROPOSAL_DF)
            trial_log_weight = self.compute_log_joint(trial) - log_proposal
            is_accepted = trial_log_weight - np.log(rng.random(draw_count)) > log_weight
            effects = np.where(is_accepted[..., None], trial, effects)
            log_weight = np.where(is_accepted, trial_log_weight, log_weight)
        return effects
