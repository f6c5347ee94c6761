"""A Metropolis proposal for many censored responses: truncated normals at an initial estimate.

While censoring hides little, that is close to their posterior, whatever the variances are. A
censored response's shift is minus its distance beyond its limit, and so is negative.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ratscli.backends.initial.linearization import LinearizationPoint
from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Floats, Ints
from ratscli.common.factor_codes import factorize_rows, group_indices
from ratscli.model.design import Design
from ratscli.model.likelihood import draw_below_zero

MAX_CENSORED_COUNT = 1000
MAX_MEAN_RUN_LENGTH = 2.5  # of the censored responses, in the subjects that have any


def is_applicable(design: Design) -> bool:
    """Return whether a CensoredProposal is accurate enough for `design`."""
    model, study = design.model, design.study
    max_count = min(MAX_CENSORED_COUNT, MAX_MEAN_RUN_LENGTH * study.has_censored_row.sum())
    is_independent = not (model.clusters or model.residuals.is_serial)
    return is_independent and bool(0 < study.is_censored.sum() <= max_count)


@dataclass(frozen=True, eq=False)
class CensoredProposal:
    design: Design
    point: LinearizationPoint
    data: StanData  # of stan/marginal.stan

    names = ("sampled_z",)
    is_accurate = False

    @cached_property
    def _distributions(self) -> list[tuple[Ints, Floats, Floats]]:
        """The normal distributions of the shifts before truncation, given the uncensored rows.

        Each item is for the subjects with one number of censored rows. It has the indices of those
        rows among all censored rows, as [subject, row], and the shifts' means and Cholesky factors.
        """
        design, variances = self.design, self.point.variances
        study, Z = design.study, design.matrices.Z
        curve = self.point.compute_mean(design) - (Z * self.point.effect[study.subject]).sum(1)
        products = design.compute_cross_products(
            Z * ~study.is_censored[:, None], np.column_stack([Z, design.y - curve])
        )
        covariance = variances.compute_conditional_covariance(products[..., :-1])
        effect = (covariance @ products[..., -1:])[..., 0] / variances.variance
        residual = design.y - curve - (Z * effect[study.subject]).sum(1)
        rows, distributions = np.flatnonzero(study.is_censored), []
        mean, signed_Z = (study.censored_side * residual)[rows], study.censored_side[:, None] * Z
        runs = group_indices(factorize_rows(study.subject[rows]))
        for length in {*map(len, runs)}:
            indices = np.array([run for run in runs if len(run) == length])
            # The row that is least likely to be censored goes first, which evens the weights.
            indices = np.take_along_axis(indices, np.argsort(-mean[indices]), axis=1)
            run_Z, subjects = signed_Z[rows[indices]], study.subject[rows[indices[:, 0]]]
            V = run_Z @ covariance[subjects] @ run_Z.mT + variances.variance * np.eye(length)
            distributions.append((indices, mean[indices], np.linalg.cholesky(V)))
        return distributions

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return `count` values of Stan's sampled_z, and their unnormalized log density."""
        band = self.data["distance_band"]
        shift, log_density = np.empty((len(band), count)), np.zeros(count)
        for indices, mean, factor in self._distributions:
            log_uniform = -rng.exponential(size=(*indices.shape, count))
            normals, log_probability = draw_below_zero(mean, factor, log_uniform)
            shift[indices] = mean[..., None] + factor @ normals
            log_density -= (0.5 * (normals**2).sum(1) + log_probability).sum(0)
        # Invert Stan's softplus, and then its banded factor by forward substitution.
        softplus = np.maximum(-shift / self.data["distance_scale"], 1e-12)
        log_slope = np.log(-np.expm1(-softplus))
        z = softplus + log_slope - self.data["distance_offset"][:, None]
        for index, weights in enumerate(band):
            earlier = z[:index][::-1][: len(weights) - 1]
            z[index] = (z[index] - weights[1 : len(earlier) + 1] @ earlier) / weights[0]
        return z.T, log_density + log_slope.sum(0)
