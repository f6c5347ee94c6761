"""A model: a composition of terms. It holds no measurements, so it can be fitted to other data."""

from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats, Ints
from ratscli.model.curves.curve import Curve
from ratscli.model.draws import Draws
from ratscli.model.matrices import DesignMatrices
from ratscli.model.priors import PriorContext, Priors
from ratscli.model.scales import Scales
from ratscli.model.terms.censoring import Censoring
from ratscli.model.terms.clusters import Clusters
from ratscli.model.terms.covariates import Covariates
from ratscli.model.terms.dropout import Dropout
from ratscli.model.terms.groups import Groups
from ratscli.model.terms.proportional_noise import ProportionalNoise, compute_relative_variance
from ratscli.model.terms.randomization import Randomization
from ratscli.model.terms.residuals import Residuals
from ratscli.model.terms.student import StudentTails
from ratscli.model.terms.subjects import Subjects
from ratscli.model.terms.term import Term


@dataclass(frozen=True)
class Model:
    variant: str  # the name of the preset that it was built from, for display only
    scales: Scales
    priors: Priors
    curve: Curve
    subjects: Subjects
    residuals: Residuals
    groups: Groups
    covariates: Covariates | None = None
    clusters: Clusters | None = None
    tails: StudentTails | None = None
    censoring: Censoring | None = None
    dropout: Dropout | None = None
    noise: ProportionalNoise | None = None
    randomization: Randomization | None = None

    @property
    def terms(self) -> list[Term]:
        """The terms that are present, in the order in which their priors are listed."""
        terms = (
            self.curve, self.covariates, self.subjects, self.clusters, self.residuals, self.noise,
            self.tails, self.censoring, self.dropout, self.randomization, self.groups,
        )  # fmt: skip
        return [term for term in terms if term]

    @property
    def prior_context(self) -> PriorContext:
        return PriorContext(self.scales, self.priors, self.groups.count, self.curve.is_linear)

    @property
    def is_gaussian(self) -> bool:
        """Whether a subject's recorded responses are jointly normal, given the population."""
        return all(term.is_gaussian for term in self.terms)

    @property
    def typical_is_mean(self) -> bool:
        """Whether the curve of a subject with no effects is the population's mean response."""
        return self.curve.is_linear and not self.scales.log

    @property
    def reports_back_transformed(self) -> bool:
        """Whether the tables give a nonlinear function of the effects, and so a typical curve.

        Under --log they give the log itself, whose typical curve is also its mean.
        """
        return bool(self.scales.geometric_mean) or not self.curve.is_linear

    @property
    def origin(self) -> float:
        """The time at which intercepts are reported."""
        return self.curve.get_origin(self.scales)

    @property
    def column_names(self) -> list[str]:
        """The name of each coefficient: those of a group's curve, then those of the covariates."""
        return self.curve.columns + (self.covariates.columns if self.covariates else [])

    def build_matrices(
        self, time: Floats | float, covariates: Floats | None = None
    ) -> DesignMatrices:
        """Return the design matrices at `time`, for the coded `covariates` or else their means."""
        time = np.asarray(time, dtype=float)
        if covariates is None:
            coded_count = len(self.covariates.coded) if self.covariates else 0
            covariates = np.zeros((*time.shape, coded_count))
        X = self.curve.build_X(self.scales, time)
        if self.covariates:
            X = np.concatenate([X, self.covariates.build_X(self.scales, time, covariates)], axis=-1)
        Z = self.subjects.build_Z(self.scales, self.priors.effect_time, time)
        return DesignMatrices(time, covariates, X, Z)

    def get_coefficients(self, draws: Draws, group: Ints | int) -> Floats:
        """Return the coefficients of `group` and of the covariates: [draw, ..., column of X]."""
        group_beta = draws["beta"][:, group]
        if not self.covariates:
            return group_beta
        shared = np.expand_dims(draws["beta_covariate"], tuple(range(1, group_beta.ndim - 1)))
        shared = np.broadcast_to(shared, (*group_beta.shape[:-1], shared.shape[-1]))
        return np.concatenate([group_beta, shared], -1)

    def compute_mean(self, beta: Floats, effects: Floats, matrices: DesignMatrices) -> Floats:
        """Return the standardized mean response of subjects with `effects`, at `matrices`' rows.

        The arguments broadcast against each other, apart from their last axis.
        """
        return self.curve.compute_mean(self.scales, self.covariates, beta, effects, matrices)

    def compute_effect_jacobian(
        self, beta: Floats, effects: Floats, matrices: DesignMatrices
    ) -> Floats:
        """Return the derivatives of `compute_mean` in `effects`, on a new last axis."""
        return self.curve.compute_effect_jacobian(
            self.scales, self.covariates, beta, effects, matrices
        )

    def compute_residual_sd(self, draws: Draws, group: Ints | int, curve: Floats) -> Floats:
        """Return the standardized residual SD in `group` at the height `curve`, [..., draw]."""
        sigma = draws["sigma"].T[self.residuals.get_sigma_index(group)]
        if not self.noise:
            return sigma
        return sigma * np.sqrt(compute_relative_variance(draws["size_share"], curve))

    def compute_typical_curve(self, draws: Draws, group: int, time: Floats) -> Floats:
        """Return `group`'s standardized curve at mean covariates and zero effects: [time, draw]."""
        matrices = self.build_matrices(np.atleast_1d(time)[:, None])
        beta, no_effects = self.get_coefficients(draws, group), np.zeros(self.subjects.size)
        return self.compute_mean(beta, no_effects, matrices)
