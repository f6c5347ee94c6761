"""The Metropolis proposal: a mixture of Student-t copulas, fitted to weighted points.

Points are [point, coordinate]. Log weights are [point], and need not be normalized.
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ratscli.common.arrays import Floats, Ints

KNOT_SCORES = np.arange(-3.0, 4)  # the knots of each piecewise linear marginal transform
# The standard normal CDF at all but the two outer KNOT_SCORES.
INNER_KNOT_PROBABILITIES = np.array([0.02275, 0.15866, 0.5, 0.84134, 0.97725])
# The width of each outer segment of a marginal, relative to the adjacent one. It exceeds 1 because
# a chain has long rejection runs wherever the proposal's tail is lighter than the target's.
TAIL_WIDTH_RATIO = 1.4
NORMAL_PRIOR_POINT_COUNT = 30  # the weight, in points, that shrinks each marginal to a normal
EXTRA_COMPONENT_WEIGHTS = (0.15, 0.12, 0.1)  # the mixture weight of each, when it is added


def compute_effective_size(log_weights: Floats) -> float:
    """Return the effective sample size, (sum w)^2 / sum w^2, of the weights w."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights**2).sum())


def _apply_piecewise_linear(
    points: Floats, knots: Floats, knot_values: Floats
) -> tuple[Floats, Floats]:
    """Map each coordinate of `points` by the piecewise linear function `knots` -> `knot_values`.

    Both are [knot, coordinate] and increasing. The outer segments extend to infinity. Return the
    mapped points, and the log Jacobian determinant at each point.
    """
    dimension = points.shape[1]
    slopes = np.diff(knot_values, axis=0) / np.diff(knots, axis=0)
    intercepts = knot_values[:-1] - slopes * knots[:-1]
    segment = np.zeros(points.shape, dtype=np.int8)
    for knot in knots[1:-1]:
        segment += points > knot
    flat_index = segment.astype(int) * dimension + np.arange(dimension)
    mapped = intercepts.take(flat_index) + slopes.take(flat_index) * points
    return mapped, np.log(slopes).take(flat_index) @ np.ones(dimension)


def _tile_knot_scores(dimension: int) -> Floats:
    """Return KNOT_SCORES as [knot, coordinate]."""
    return np.tile(KNOT_SCORES[:, None], dimension)


def _estimate_knot_quantiles(
    points: Floats, orders: Ints, weights: Floats, effective_size: float
) -> Floats:
    """Return [knot, coordinate]: the marginal quantiles of `points` that match KNOT_SCORES.

    `orders` has the argsort of each coordinate, and `weights` sum to 1. The inner quantiles shrink
    towards a normal's if `effective_size` is small, and the outer two are extrapolated from them.
    """
    inner = np.empty((len(INNER_KNOT_PROBABILITIES), points.shape[1]))
    for coordinate, (values, order) in enumerate(zip(points.T, orders, strict=True)):
        sorted_weights = weights[order]
        midpoint_cdf = sorted_weights.cumsum() - sorted_weights / 2
        inner[:, coordinate] = np.interp(INNER_KNOT_PROBABILITIES, midpoint_cdf, values[order])
    median, sd = inner[2], (inner[-1] - inner[0]) / 4
    normal = median + np.outer(KNOT_SCORES[1:-1], sd)
    total_count = NORMAL_PRIOR_POINT_COUNT + effective_size
    inner += (normal - inner) * NORMAL_PRIOR_POINT_COUNT / total_count
    lowest, highest = inner[[0, -1]] + TAIL_WIDTH_RATIO * (inner[[0, -1]] - inner[[1, -2]])
    return np.vstack([lowest, inner, highest])


@dataclass(frozen=True)
class Copula:
    """Multivariate Student-t scores, each mapped to a coordinate by a piecewise linear function."""

    quantiles: Floats  # [knot, coordinate]: the values to which KNOT_SCORES map
    correlation_cholesky: Floats  # of the scores

    @classmethod
    def fit(cls, points: Floats, log_weights: Floats, orders: Ints | None = None) -> Copula:
        """Return the copula with the weighted marginal quantiles and correlations of `points`.

        `orders` is `points.T.argsort()`, if the caller has it.
        """
        orders = points.T.argsort() if orders is None else orders
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        dimension, effective_size = points.shape[1], compute_effective_size(log_weights)
        quantiles = _estimate_knot_quantiles(points, orders, weights, effective_size)
        scores, _ = _apply_piecewise_linear(points, quantiles, _tile_knot_scores(dimension))
        second_moment = scores.T * weights @ scores
        sd = np.sqrt(np.diag(second_moment))
        # One uncorrelated pseudo-observation per coordinate shrinks the correlations to zero.
        scatter = effective_size * second_moment / np.outer(sd, sd) + dimension * np.eye(dimension)
        return cls(quantiles, np.linalg.cholesky(scatter / (effective_size + dimension)))

    @property
    def dimension(self) -> int:
        return len(self.correlation_cholesky)

    @property
    def df(self) -> float:
        """The degrees of freedom of the scores."""
        return 2 + self.dimension

    def draw(self, point_count: int, rng: np.random.Generator) -> Floats:
        """Return `point_count` independent points."""
        normals = rng.standard_normal((point_count, self.dimension)) @ self.correlation_cholesky.T
        df = np.full((point_count, 1), self.df)
        scores = normals / np.sqrt(rng.chisquare(df) / df)
        return _apply_piecewise_linear(scores, _tile_knot_scores(self.dimension), self.quantiles)[0]

    def compute_log_density(self, points: Floats) -> Floats:
        """Return the normalized log density at each of `points`."""
        dimension, df, cholesky = self.dimension, self.df, self.correlation_cholesky
        scores, log_jacobian = _apply_piecewise_linear(
            points, self.quantiles, _tile_knot_scores(dimension)
        )
        whitened = scores @ np.linalg.inv(cholesky).T
        squared_distance = np.vecdot(whitened, whitened)
        constant = math.lgamma((df + dimension) / 2) - math.lgamma(df / 2)
        constant -= dimension / 2 * math.log(df * math.pi) + float(np.log(np.diag(cholesky)).sum())
        return constant - (df + dimension) / 2 * np.log1p(squared_distance / df) + log_jacobian


def _temper_weights(log_weights: Floats, min_effective_size: float) -> Floats:
    """Return `log_weights`, scaled down until their effective size is `min_effective_size`.

    Without tempering, a poor initial proposal would collapse onto its few heaviest points.
    """
    for exponent in 0.7 ** np.arange(40):
        if compute_effective_size(exponent * log_weights) >= min_effective_size:
            break
    return exponent * log_weights


@dataclass(frozen=True)
class Proposal:
    """A mixture of copulas."""

    components: list[Copula]
    mixture_weights: Floats  # [component], summing to 1

    @classmethod
    def fit(cls, points: Floats, log_target: Floats, log_weights: Floats) -> Proposal:
        """Return a mixture fitted to `points`, which have the importance weights `log_weights`.

        The first component fits all points. Each further one concentrates where the log target
        density, `log_target` [point], most exceeds that of the mixture so far.
        """
        min_effective_size = 5 * points.shape[1] + 30
        orders, main_weights = points.T.argsort(), _temper_weights(log_weights, min_effective_size)
        components, mixture_weights = [Copula.fit(points, main_weights, orders)], np.ones(1)
        log_densities = []  # of each component
        for weight in EXTRA_COMPONENT_WEIGHTS:
            log_densities.append(components[-1].compute_log_density(points))
            log_mixture = np.logaddexp.reduce(log_densities + np.log(mixture_weights)[:, None])
            log_ratio = log_target - log_mixture
            tilted_weights = _temper_weights(log_weights + 2 * log_ratio, min_effective_size / 2)
            components.append(Copula.fit(points, tilted_weights, orders))
            mixture_weights = np.append(mixture_weights * (1 - weight), weight)
        return cls(components, mixture_weights)

    def draw(self, point_count: int, rng: np.random.Generator) -> Floats:
        """Return `point_count` independent points, in random order."""
        counts = rng.multinomial(point_count, self.mixture_weights)
        points = [
            component.draw(count, rng)
            for component, count in zip(self.components, counts, strict=True)
        ]
        return rng.permutation(np.vstack(points))

    def compute_log_density(self, points: Floats) -> Floats:
        """Return the normalized log density at each of `points`."""
        log_weights = np.log(self.mixture_weights)
        terms = (
            component.compute_log_density(points) + log_weight
            for component, log_weight in zip(self.components, log_weights, strict=True)
        )
        return reduce(np.logaddexp, terms)
