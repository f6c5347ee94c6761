"""The Gaussian approximation that sets the coordinates of stan/sigmoid.stan."""

from collections.abc import Sequence

import numpy as np

from ratscli.backends.initial.linearization import (
    LinearizationPoint,
    WorkingProducts,
    build_flat_prior,
    compute_newton_step,
    get_flat_indices,
)
from ratscli.backends.initial.variances import Variances, compute_atanh_partials
from ratscli.backends.sigmoid.sparse import encode_effect_rows
from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Floats, Ints
from ratscli.model.design import Design


def build_approximation_data(
    design: Design, point: LinearizationPoint, products: WorkingProducts, members: Sequence[Ints]
) -> StanData:
    """Return the approximation at `point`, whose cross-products are `products`.

    `members` has each subject's cluster at each level, numbered from 1 across all levels.
    """
    variances, prior = point.variances, build_flat_prior(design.model)
    precision = compute_newton_step(design, point, products, prior)[0]
    # Stan's coupling multiplies the coefficients, followed by each cluster's three effects.
    columns = [get_flat_indices(design.model)[design.study.subject_group]]
    columns += [len(point.beta) + 3 * (member[:, None] - 1) + np.arange(3) for member in members]
    entries = np.concatenate([products.ZX, *[products.ZZ] * len(members)], axis=-1)
    coupling = encode_effect_rows(entries, np.hstack(columns))
    # The covariance of a typical subject's own estimate about its group's curve
    Sigma, conditional = variances.Sigma, variances.compute_conditional_covariance(products.ZZ)
    total = Sigma @ np.linalg.solve((1 + 1e-6) * Sigma - conditional.mean(0), Sigma)
    return variances.build_coordinate_data(design, products.ZZ) | {
        "beta_start": point.beta,
        "beta_factor": np.linalg.inv(np.linalg.cholesky(precision)).T,
        "information": products.ZZ.transpose(1, 2, 0),
        "score": products.Zr.T.ravel(),
        "couplings": len(coupling["entry"]),
        "coupling": coupling,
        "typical_error": ((total + total.T) / 2 - (1 - 1e-5) * Sigma) / variances.variance,
        "whitener": np.linalg.inv(np.linalg.cholesky(total)),
        "logit_size_share_start": np.log(point.size_share + 1e-3) - np.log1p(-point.size_share),
    }


def compute_shear(variances: Variances, ZZ: Floats) -> Floats:
    """Return a unit lower triangular matrix that correlates the log SDs and the correlations.

    The correlation of their errors is found by simulation, and is reduced as far as the effects of
    subjects with these Z' Z are unreliable.
    """
    size = len(variances.Sigma)
    effects = np.random.default_rng(0).standard_normal((400, 50, size))
    effects = effects @ np.linalg.cholesky(variances.Sigma).T
    scatter, (a, b) = effects.mT @ effects, np.tril_indices(size, -1)
    log_sd = np.log(np.diagonal(scatter, axis1=1, axis2=2)) / 2
    errors = np.cov(np.hstack([log_sd, compute_atanh_partials(scatter)[:, a, b]]).T)
    reliability = variances.compute_reliability(ZZ).max().clip(0, 0.95)
    factor = np.linalg.cholesky(reliability * errors + (1 - reliability) * np.diag(np.diag(errors)))
    return factor / np.diag(factor)
