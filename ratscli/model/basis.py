"""Basis functions of time: the design-matrix columns by which a curve departs from a line."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ratscli.common.arrays import Floats


def build_line_basis(time: Floats, origin: float, time_sd: float) -> Floats:
    """Return the columns 1 and (time - origin) / time_sd, on a new last axis of `time`."""
    return np.stack([np.ones_like(time), (time - origin) / time_sd], axis=-1)


@dataclass(frozen=True)
class Parabola:
    """One basis function, which is `end` at the times `first` and `last`, and `middle` halfway."""

    first: float
    last: float
    end: float = 0
    middle: float = 1
    size = 1

    @classmethod
    def build_orthogonal(cls, first: float, last: float) -> Parabola:
        """Return the Legendre parabola on [first, last]: orthogonal to lines, mean square 1."""
        return cls(first, last, -(5**0.5), 5**0.5 / 2)

    def __call__(self, time: Floats) -> Floats:
        """Return the basis function at `time`, on a new last axis."""
        fraction = (time[..., None] - self.first) / (self.last - self.first)
        return self.end + (self.middle - self.end) * 4 * fraction * (1 - fraction)


@dataclass(frozen=True)
class Spline:
    """A basis of natural cubic splines, which are linear beyond the outer knots."""

    knots: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]  # [knot, basis function]
    corner: float | None = None  # an interior knot at which the slope may jump

    @classmethod
    def from_values(cls, knots: Floats, values: Floats, corner: float | None = None) -> Spline:
        """Return the splines that interpolate `values`, given as [knot, basis function]."""
        return cls(tuple(knots.tolist()), tuple(map(tuple, values.tolist())), corner)

    @classmethod
    def build_cardinal(cls, knots: Floats) -> Spline:
        """Return a basis function for each interior knot: 1 there, and 0 at the other `knots`."""
        return cls.from_values(knots, np.eye(len(knots))[:, 1:-1])

    @classmethod
    def build_smoothing(
        cls, knots: Floats, max_columns: int | None = None, corner: float | None = None
    ) -> Spline:
        """Return the Demmler-Reinsch basis on `knots`, smoothest first, without the line.

        Independent standard normal coefficients give the prior of a cubic smoothing spline, with
        a mean square of 1 over the knots. At `corner`, the slope also jumps, with the variance
        that it accumulates over the whole study.
        """
        differences, band = _build_roughness_matrices((knots - knots[0]) / np.ptp(knots))
        band += np.diag(knots[1:-1] == corner)
        # The penalty is D' B^-1 D, so the prior covariance is its pseudo-inverse, D^+ B D^+'.
        root = np.linalg.pinv(differences) @ np.linalg.cholesky(band)
        return cls.from_values(knots, _compute_principal_components(root, max_columns), corner)

    @classmethod
    def build_hinged(cls, knots: Floats, corner: float) -> Spline:
        """Return a hinge at `corner`, followed by the smoothing basis orthogonal to it."""
        hinge = np.maximum(knots - corner, 0) / (knots[-1] - corner)
        unpenalized = np.column_stack([np.ones(len(knots)), knots - corner, hinge])
        root = np.array(cls.build_smoothing(knots).values)
        root -= unpenalized @ np.linalg.lstsq(unpenalized, root)[0]
        penalized = _compute_principal_components(root, len(knots) - 3)
        return cls.from_values(knots, np.column_stack([hinge, penalized]), corner)

    @property
    def size(self) -> int:
        """The number of basis functions."""
        return len(self.values[0])

    @cached_property
    def _cubic_coefficients(self) -> tuple[Floats, Floats, Floats, Floats]:
        """For each interval between knots, a + b x + c x^2 + d x^3, with x from its start."""
        knots, values = np.array(self.knots), np.array(self.values)
        differences, band = _build_roughness_matrices(knots)
        # The second derivative is zero at the outer knots and at the corner.
        is_free, second = knots[1:-1] != self.corner, np.zeros_like(values)
        second[1:-1][is_free] = np.linalg.solve(
            band[np.ix_(is_free, is_free)], differences[is_free] @ values
        )
        width = np.diff(knots)[:, None]
        first = np.diff(values, axis=0) / width - width * (2 * second[:-1] + second[1:]) / 6
        return values[:-1], first, second[:-1] / 2, np.diff(second, axis=0) / width / 6

    def __call__(self, time: Floats) -> Floats:
        """Return the basis functions at `time`, on a new last axis."""
        knots = np.array(self.knots)
        clipped = np.clip(time, knots[0], knots[-1])
        interval = np.searchsorted(knots[1:-1], clipped)
        a, b, c, d = (coefficients[interval] for coefficients in self._cubic_coefficients)
        x, excess = (clipped - knots[interval])[..., None], (time - clipped)[..., None]
        return a + x * (b + x * (c + x * d)) + excess * (b + x * (2 * c + 3 * x * d))


Basis = Parabola | Spline


def select_knots(times: Floats, count: int, corner: float | None = None) -> Floats:
    """Return `times`, or `count` of their quantiles if they are more, always including `corner`."""
    knots = times if len(times) <= count else np.quantile(times, np.linspace(0, 1, count))
    if corner is None:
        return knots
    if len(times) > count:  # the corner replaces the nearest knot, so that the count holds
        knots = np.delete(knots, 1 + abs(knots[1:-1] - corner).argmin())
    return np.union1d(knots, [corner])


def _compute_principal_components(root: Floats, count: int | None) -> Floats:
    """Return the first `count` components of the covariance `root @ root.T`, with mean square 1."""
    directions, sds, _ = np.linalg.svd(root, full_matrices=False)
    components = (directions * sds * np.sign(directions[0]))[:, :count]
    return components / np.sqrt((components**2).sum(1).mean())


def _build_roughness_matrices(knots: Floats) -> tuple[Floats, Floats]:
    """Return D and B: B^-1 D maps values at `knots` to second derivatives at the interior ones."""
    width = np.diff(knots)
    differences = np.diff(np.diff(np.eye(len(knots)), axis=0) / width[:, None], axis=0)
    off_diagonal = np.diag(width[1:-1] / 6, 1)
    return differences, np.diag((width[:-1] + width[1:]) / 3) + off_diagonal + off_diagonal.T
