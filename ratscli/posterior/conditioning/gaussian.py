"""Exact conditioning on the data of subjects whose responses are jointly normal.

Given a posterior draw, a subject has y = X beta + Z b + e, with effects b ~ normal(prior mean,
Sigma) and residuals e ~ normal(0, sigma^2 R). Whitening by R^(-1/2) makes the residuals
independent. Measurement arrays are [subject, visit, draw], with length 1 on any constant axis.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.model.block import Block
from ratscli.model.draws import Draws
from ratscli.model.matrices import DesignMatrices
from ratscli.model.model import Model
from ratscli.model.terms.residuals import NeighborRegression


def multiply_matrix_vector(matrix: Floats, vector: Floats) -> Floats:
    """Return `matrix` [..., a, b] times `vector` [..., b], broadcasting the leading axes."""
    return np.einsum("...ab,...b->...a", matrix, vector)


def _sum_visit_products(u: Floats, v: Floats) -> Floats:
    """Return [subject, draw]: the inner product over visits of `u` and `v`."""
    return np.einsum("nts,nts->ns", u, v)


@dataclass(frozen=True)
class EffectPrior:
    """The normal distribution of a subject's effects plus its clusters', before its data."""

    mean: Floats  # [subject, draw, effect]
    covariance: Floats  # [subject, draw, effect, effect]


@dataclass(frozen=True)
class QuadraticLikelihood:
    """A log likelihood as a function of an intercept and a slope, c, that are added to the curve.

    Its value is log_likelihood + score' c - c' information c / 2. A unit is a subject or a cluster.
    """

    log_likelihood: Floats  # [unit, draw], at c = 0
    score: Floats  # [unit, draw, 2]
    information: Floats  # [unit, draw, 2, 2]

    def recenter_at_zero(self, expansion_point: Floats) -> QuadraticLikelihood:
        """Return this quadratic in c - `expansion_point` [unit, draw, 2] as a quadratic in c."""
        score_change = multiply_matrix_vector(self.information, expansion_point)
        value_change = (expansion_point * (self.score + score_change / 2)).sum(-1)
        return QuadraticLikelihood(
            self.log_likelihood - value_change, self.score + score_change, self.information
        )

    def make_concave(self) -> QuadraticLikelihood:
        """Return a copy in which the negative eigenvalues of `information` are zero."""
        values, vectors = np.linalg.eigh(self.information)
        return replace(self, information=vectors * values.clip(0)[..., None, :] @ vectors.mT)


class GaussianBlock:
    """The marginal likelihood and conditional effects of a block of subjects, for each draw.

    Vectors and matrices over effects are lists of [subject, draw] arrays. Python loops over the
    few effects are faster than LAPACK on many small matrices.
    """

    def __init__(self, model: Model, draws: Draws, block: Block, prior: EffectPrior) -> None:
        self.model, self.block, self.prior = model, block, prior
        self.beta = model.get_coefficients(draws, block.group)
        self.whitener = model.residuals.build_whitener(draws, block)
        self.variance = model.residuals.get_sigma(draws, block.group) ** 2
        matrices, whiten = block.matrices, self.whitener.apply
        residual = block.y - matrices.X @ self.beta.T
        if prior.mean.any():
            residual = residual - matrices.Z @ prior.mean.mT
        # Both are whitened. Z is a list of columns, one for each effect.
        self.residual = whiten(residual)
        self.Z = [whiten(column[:, :, None]) for column in np.moveaxis(matrices.Z, -1, 0)]
        # The rows of the Cholesky factor in L L' = Z' Z + sigma^2 Sigma^-1, up to the diagonal.
        self.L: list[list[Floats]] = []
        precision = np.moveaxis(np.linalg.inv(prior.covariance), (-2, -1), (0, 1)) * self.variance
        for i, column in enumerate(self.Z):
            entries = [
                _sum_visit_products(column, self.Z[j]) + precision[i, j] for j in range(i + 1)
            ]
            off_diagonal = self._solve_lower(entries[:i])
            diagonal = np.sqrt(entries[i] - sum(entry**2 for entry in off_diagonal))
            self.L.append([*off_diagonal, diagonal])

    def _solve_lower(self, vector: list[Floats]) -> list[Floats]:
        """Return L^-1 `vector` by forward substitution, with the first len(vector) rows of L."""
        solution: list[Floats] = []
        for remainder, row in zip(vector, self.L, strict=False):
            for entry, solved in zip(row, solution, strict=False):
                remainder = remainder - entry * solved
            solution.append(remainder / row[-1])
        return solution

    def _project(self, whitened: Floats) -> list[Floats]:
        """Return L^-1 Z' u for the whitened measurements u = `whitened`."""
        return self._solve_lower([_sum_visit_products(column, whitened) for column in self.Z])

    @cached_property
    def _projected_residual(self) -> list[Floats]:
        return self._project(self.residual)

    def compute_bilinear_forms(self, left: list[Floats], right: list[Floats]) -> Floats:
        """Return [subject, draw, u, v]: u' V^-1 v for each whitened u in `left` and v in `right`.

        V = Z Sigma Z' + sigma^2 I is the covariance with the effects integrated out. By Woodbury's
        identity, sigma^2 u' V^-1 v = u' v - (L^-1 Z' u)' (L^-1 Z' v).
        """
        projections = {id(vector): self._project(vector) for vector in (*left, *right)}
        forms = np.empty((len(self.residual), len(self.variance), len(left), len(right)))
        for i, u in enumerate(left):
            for j, v in enumerate(right):
                products = map(np.multiply, projections[id(u)], projections[id(v)], strict=True)
                forms[:, :, i, j] = (_sum_visit_products(u, v) - sum(products)) / self.variance
        return forms

    def compute_log_likelihood(self) -> Floats:
        """Return [subject, draw]: the log density of the responses, with effects integrated out."""
        log_det = np.linalg.slogdet(self.prior.covariance / self.variance[:, None, None]).logabsdet
        log_det = log_det + self.whitener.log_det + 2 * sum(np.log(row[-1]) for row in self.L)
        constant = self.residual.shape[1] * np.log(2 * np.pi * self.variance)
        squared_distance = self.compute_bilinear_forms([self.residual], [self.residual])[..., 0, 0]
        return -0.5 * (constant + log_det + squared_distance)

    def expand_log_likelihood(self) -> QuadraticLikelihood:
        """Return each subject's log likelihood as an exact quadratic in an added line."""
        line_columns = self.Z[:2]
        forms = self.compute_bilinear_forms(line_columns, [*line_columns, self.residual])
        return QuadraticLikelihood(self.compute_log_likelihood(), forms[..., 2], forms[..., :2])

    def draw_effects(self, normals: Floats) -> Floats:
        """Return [subject, draw, effect]: exact draws of the effects, given the subjects' data.

        They are prior mean + L'^-1 (L^-1 Z' residual + sigma z), where z is the leading rows of the
        standard normal variates `normals` [effect, draw].
        """
        sigma = np.sqrt(self.variance)
        solution = [u + sigma * z for u, z in zip(self._projected_residual, normals, strict=False)]
        for i in reversed(range(len(solution))):
            for j in range(i + 1, len(solution)):
                solution[i] -= self.L[j][i] * solution[j]
            solution[i] /= self.L[i][i]
        effects = np.moveaxis(np.stack(solution), 0, -1)
        return effects + self.prior.mean if self.prior.mean.any() else effects

    def predict_response(
        self, matrices: DesignMatrices, neighbors: NeighborRegression
    ) -> tuple[Floats, Floats]:
        """Return the mean and SD [subject, draw] of one response, given the subject's other visits.

        `matrices` [subject, 1] is the design of that response, and `neighbors` the regression of
        its residual on those of nearby visits. Subtracting that regression leaves one more row of
        the linear model, whose residual is independent of the others.
        """
        block, prior_mean, weights = self.block, self.prior.mean, neighbors.weights
        subject_indices = np.arange(len(neighbors.visits))
        neighbor_index = subject_indices[:, None], neighbors.visits
        neighbor_matrices = block.matrices[neighbor_index]
        neighbor_residuals = (
            block.y[neighbor_index]
            - neighbor_matrices.X @ self.beta.T
            - neighbor_matrices.Z @ prior_mean.mT
        )
        prior_curve = self.model.compute_mean(self.beta, prior_mean, matrices)
        mean = prior_curve + (weights * neighbor_residuals).sum(1)
        adjusted_z = [
            matrices.Z[..., k] - (weights * neighbor_matrices.Z[..., k, None]).sum(1)
            for k in range(len(self.Z))
        ]
        solved_z = self._solve_lower(adjusted_z)
        mean = mean + sum(u * v for u, v in zip(solved_z, self._projected_residual, strict=True))
        leverage = sum(u**2 for u in solved_z) / neighbors.variance
        # A measurement at this very time has informed the effects. The leave-one-out formula of
        # linear regression removes it again.
        is_same_time = block.time == matrices.time[:, :1]
        is_measured = is_same_time.any(1, keepdims=True)
        inflation = np.where(is_measured, 1 / (1 - leverage * is_measured), 1 + leverage)
        if is_measured.any():
            y = block.y[subject_indices, is_same_time.argmax(1)]
            mean = np.where(is_measured, y - (y - mean) * inflation, mean)
        return mean, np.sqrt(self.variance * neighbors.variance * inflation)
