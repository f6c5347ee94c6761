"""Integration over a subject's censored responses, where the rest of the model is Gaussian.

Given the uncensored responses, the censored ones are jointly normal. The GHK simulator draws them
one at a time, each truncated at its limit, and weights each such sequence by the product
of the truncation probabilities.
"""

from dataclasses import replace

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.model.block import Block
from ratscli.model.draws import Draws
from ratscli.model.likelihood import draw_below_zero
from ratscli.model.model import Model
from ratscli.posterior.conditioning.gaussian import EffectPrior, GaussianBlock, QuadraticLikelihood

GHK_SEQUENCE_COUNT = 64  # for each subject and posterior draw


def _draw_stratified_log_uniforms(
    draw_count: int, censored_count: int, rng: np.random.Generator
) -> Floats:
    """Return [draw, censored visit, sequence]: the log of a Latin hypercube sample per draw."""
    strata = np.tile(np.arange(GHK_SEQUENCE_COUNT), (draw_count, censored_count, 1))
    strata = rng.permuted(strata, axis=-1)
    return np.log((strata + 1 - rng.random(strata.shape)) / GHK_SEQUENCE_COUNT)


class CensoredBlock:
    """The marginal likelihood of a block of subjects with equally many censored responses.

    A shift is minus the distance of a censored response's true value from its limit.
    """

    def __init__(
        self, model: Model, draws: Draws, block: Block, prior: EffectPrior, rng: np.random.Generator
    ) -> None:
        from scipy.special import logsumexp, softmax

        self.block = block
        self.unshifted = GaussianBlock(model, draws, block, prior)  # censored values at the limit
        # Indicator k is [subject, visit, 1], the derivative of y in a subject's k-th shift.
        rank = np.cumsum(block.is_censored, axis=1) * block.is_censored
        self.indicators = [
            np.where(rank == k, -block.censored_side, 0.0)[:, :, None]
            for k in range(1, rank.max() + 1)
        ]
        self.whitened_indicators = [*map(self.unshifted.whitener.apply, self.indicators)]

        # Before truncation the shifts s are normal, with the log density
        # -gradient' s - s' precision s / 2 plus a constant.
        forms = self.unshifted.compute_bilinear_forms(
            self.whitened_indicators, [*self.whitened_indicators, self.unshifted.residual]
        )
        precision, gradient = forms[..., :-1], forms[..., -1]
        covariance = np.linalg.inv(precision)
        mean = -np.einsum("nsab,nsb->nsa", covariance, gradient)
        cholesky = np.linalg.cholesky(covariance)

        log_uniforms = _draw_stratified_log_uniforms(mean.shape[1], len(self.indicators), rng)
        normals, log_weights = draw_below_zero(mean, cholesky, log_uniforms)
        # [subject, draw, censored visit, sequence]
        self.shifts = mean[..., None] + cholesky @ normals
        self.sequence_weights = softmax(log_weights, axis=-1)  # [subject, draw, sequence]

        # The log of the likelihood's integral over negative shifts, divided by its value at zero.
        log_volume = np.log(np.sqrt(2 * np.pi) * np.diagonal(cholesky, axis1=2, axis2=3)).sum(-1)
        self.log_correction = log_volume - 0.5 * (gradient * mean).sum(-1)
        self.log_correction += logsumexp(log_weights, axis=-1, b=1 / GHK_SEQUENCE_COUNT)

    def compute_log_likelihood(self) -> Floats:
        """Return [subject, draw]: the log likelihood, with effects and shifts integrated out."""
        return self.unshifted.compute_log_likelihood() + self.log_correction

    def expand_log_likelihood(self) -> QuadraticLikelihood:
        """Return a concave quadratic approximation of each log likelihood in an added line.

        By Louis's identity, the score is its mean over the shifts, and the information is that of
        the complete data minus the covariance of the score over the shifts.
        """
        unshifted = self.unshifted.expand_log_likelihood()
        score_per_shift = self.unshifted.compute_bilinear_forms(
            self.unshifted.Z[:2], self.whitened_indicators
        )
        score_changes = score_per_shift @ self.shifts  # [subject, draw, 2, sequence]
        mean_change = np.einsum("nsaq,nsq->nsa", score_changes, self.sequence_weights)
        deviations = score_changes - mean_change[..., None]
        score_covariance = (deviations * self.sequence_weights[:, :, None]) @ deviations.mT
        return QuadraticLikelihood(
            self.compute_log_likelihood(),
            unshifted.score + mean_change,
            unshifted.information - score_covariance,
        ).make_concave()

    def impute_censored(self, rng: np.random.Generator) -> Block:
        """Return an uncensored block, with one GHK sequence resampled by weight for each draw."""
        uniforms = rng.random((self.sequence_weights.shape[1], 1))
        sequence_index = (self.sequence_weights.cumsum(-1)[..., :-1] < uniforms).sum(-1)
        shifts = np.take_along_axis(self.shifts, sequence_index[..., None, None], axis=-1)[..., 0]
        y = self.block.y + np.concatenate(self.indicators, axis=-1) @ shifts.mT
        return replace(self.block, y=y, censored_side=np.zeros_like(self.block.censored_side))
