"""The likelihood of a normal or Student-t residual that may be censored.

Arguments broadcast. `nu` is the Student-t degrees of freedom, or None for a normal residual.
`censored_side` is -1 if the true residual is at most `z`, 1 if it is at least `z`, and else 0.
"""

import numpy as np

from ratscli.common.arrays import Floats, Ints


def compute_residual_log_likelihood(
    z: Floats, sigma: Floats, nu: Floats | None, censored_side: Ints
) -> Floats:
    """Return the log density of residuals `z * sigma`, or the log probability if censored."""
    from scipy import special

    if nu is None:
        value = -0.5 * z**2 - np.log(sigma * np.sqrt(2 * np.pi))
    else:
        constant = special.betaln(0.5, nu / 2) + np.log(sigma * np.sqrt(nu))
        value = -(nu + 1) / 2 * np.log1p(z**2 / nu) - constant
    if censored_side.any():
        mask = np.broadcast_to(censored_side != 0, z.shape)
        bound = (-censored_side * z)[mask]
        if nu is None:
            value[mask] = special.log_ndtr(bound)
        else:
            value[mask] = np.log(special.stdtr(np.broadcast_to(nu, z.shape)[mask], bound))
    return value


def compute_score_and_weight(
    z: Floats, nu: Floats | None, censored_side: Ints
) -> tuple[Floats, Floats]:
    """Return the derivative in the mean of the log likelihood of standardized residuals `z`.

    The second result is a positive approximation to minus its second derivative.
    """
    weight = np.ones_like(z) if nu is None else (nu + 1) / (nu + z**2)
    score = weight * z
    if censored_side.any():
        from scipy import special

        scaled = np.clip(-censored_side * z * np.sqrt(weight), -1e3, 30)
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-scaled / np.sqrt(2))
        score = np.where(censored_side, censored_side * hazard * np.sqrt(weight), score)
        weight = np.where(censored_side, hazard * (scaled + hazard) * weight, weight)
    return score, weight


def draw_below_zero(mean: Floats, factor: Floats, log_uniform: Floats) -> tuple[Floats, Floats]:
    """Return truncated normals with `mean + factor @ normals < 0`, by the GHK simulator.

    `factor` is a Cholesky factor. `log_uniform` and the normals are [..., row, sequence]. The
    second result is each sequence's log importance weight: the log probability that it would have
    stayed below zero without truncation.
    """
    from scipy.special import log_ndtr, ndtri_exp

    normals, log_weight = np.zeros((*mean.shape, log_uniform.shape[-1])), np.zeros(())
    for k in range(mean.shape[-1]):
        earlier_rows = (factor[..., k, None, :k] @ normals[..., :k, :])[..., 0, :]
        conditional_mean = mean[..., k, None] + earlier_rows
        log_probability = log_ndtr(-conditional_mean / factor[..., k, k, None])
        normals[..., k, :] = ndtri_exp(np.minimum(log_probability + log_uniform[..., k, :], -1e-16))
        log_weight = log_weight + log_probability
    return normals, log_weight
