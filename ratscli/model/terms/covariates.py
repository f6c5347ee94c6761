"""Covariates as centered columns, so that a group's curve is that of the study's mean covariates.

Draws: beta_covariate [coefficient].
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.data.study import Study
from ratscli.model.distributions import Prior
from ratscli.model.draws import Draws
from ratscli.model.priors import NormalPriors, PriorContext
from ratscli.model.scales import Scales
from ratscli.model.terms.term import Rng, Term

MAX_CODED_COLUMNS = 40


@dataclass(frozen=True)
class Covariate:
    """A numeric column, or the indicator of one level of a categorical column."""

    column: str
    mean: float
    scale: float
    affects_growth: bool  # whether it has an effect on the slope as well as on the level
    level: str | None = None  # of a categorical column, which is compared with `reference`
    reference: str | None = None

    def encode(self, frame: pd.DataFrame) -> Floats:
        """Return the centered and scaled value of this covariate in each row of `frame`."""
        column = frame[self.column]
        values = column if self.level is None else column == self.level
        return (values.to_numpy(dtype=float) - self.mean) / self.scale


class CovariateCoefficient(NamedTuple):
    coded_index: int  # into `Covariates.coded`
    covariate: Covariate
    effect: int  # which of a subject's effects it shifts: 0 the level, 1 the slope


@dataclass(frozen=True)
class Covariates(Term):
    coded: tuple[Covariate, ...]

    # For each of a subject's effects that a covariate can shift, the end of the coefficient's name.
    suffixes: ClassVar[tuple[str, ...]] = ("", ":time")

    @classmethod
    def from_study(cls, study: Study) -> Covariates:
        """Return the term for the covariate columns of `study`, or raise InputError."""
        coded: list[Covariate] = []
        for name, column in study.covariates.items():
            coded += _encode_column(study, str(name), column)
            if len(coded) > MAX_CODED_COLUMNS:
                raise InputError(
                    f"With {name!r} the covariates need {len(coded)} columns; "
                    f"the limit is {MAX_CODED_COLUMNS}."
                )
        return cls(tuple(coded))

    @property
    def coefficients(self) -> list[CovariateCoefficient]:
        """The elements of beta_covariate, in order."""
        return [
            CovariateCoefficient(index, covariate, effect)
            for index, covariate in enumerate(self.coded)
            for effect in range(len(self.suffixes) if covariate.affects_growth else 1)
        ]

    @property
    def linear_coefficients(self) -> list[CovariateCoefficient]:
        """The coefficients on the first two effects, each of which has a column in X."""
        return [coefficient for coefficient in self.coefficients if coefficient.effect < 2]

    @property
    def columns(self) -> list[str]:
        """The name of each coefficient, such as 'beta[sex=M:time]'."""
        names = []
        for _, covariate, effect in self.coefficients:
            level = "" if covariate.level is None else f"={covariate.level}"
            names.append(f"beta[{covariate.column}{level}{self.suffixes[effect]}]")
        return names

    def encode(self, frame: pd.DataFrame) -> Floats:
        """Return the centered and scaled covariates of `frame`, as [row, coded covariate]."""
        return np.column_stack([covariate.encode(frame) for covariate in self.coded])

    def build_X(self, scales: Scales, time: Floats, coded: Floats) -> Floats:
        """Return the covariates' columns of X, for rows at `time` with the `coded` covariates."""
        indices, _, is_slope = zip(*self.linear_coefficients, strict=True)
        standardized_time = (time[..., None] - scales.mean_time) / scales.time_sd
        return coded[..., indices] * np.where(is_slope, standardized_time, 1)

    def get_effect_units(self, scales: Scales) -> Floats:
        """Return the size in the user's units of each standardized effect that covariates shift."""
        return np.array([scales.response_sd, scales.slope_unit])

    def get_prior_sds(self, scales: Scales) -> Floats:
        """Return the prior SD of each effect's shift, per SD of a number or per change of label."""
        return 10 * self.get_effect_units(scales)

    def get_units(self, scales: Scales) -> Floats:
        """Return the size of each standardized coefficient, per unit of its covariate."""
        return self._to_coefficient_scale(self.get_effect_units(scales))

    def _to_coefficient_scale(self, by_effect: Floats) -> Floats:
        """Return, per coefficient, its effect's value in `by_effect` over its covariate's scale."""
        return np.array([by_effect[c.effect] / c.covariate.scale for c in self.coefficients])

    def get_normal_priors(self, context: PriorContext) -> NormalPriors:
        units = self.get_units(context.scales)
        priors = [context.priors[name] for name in self.columns]
        return NormalPriors(priors, np.diag(units), np.zeros_like(units))

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        sds = self._to_coefficient_scale(self.get_prior_sds(context.scales)).tolist()
        return {name: Prior("normal", (0, sd)) for name, sd in zip(self.columns, sds, strict=True)}

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        yield self.get_normal_priors(context).compute_log_density(draws["beta_covariate"])

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        return {"beta_covariate": self.get_normal_priors(context).draw(np.zeros((1, 0)), rng)[0]}


def _encode_column(study: Study, name: str, column: pd.Series) -> list[Covariate]:
    """Return one covariate for a numeric `column`, or one for each level but the first.

    A column that is constant within every subject affects growth as well as level.
    """
    if column.nunique() < 2:
        raise InputError(f"The covariate {name!r} never varies. Leave it out.")
    values = column.to_numpy()
    is_constant = bool((values == values[study.first_row[study.subject]]).all())
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return [Covariate(name, float(column.mean()), float(column.std()), is_constant)]
    # A level whose subjects all have a single visit has no growth to estimate.
    followed_levels = set(column[study.visit_counts[study.subject] > 1].unique())
    shares = column.cat.remove_unused_categories().value_counts(normalize=True, sort=False)
    return [
        Covariate(
            column=name,
            mean=float(share),
            scale=1.0,
            affects_growth=is_constant and level in followed_levels,
            level=str(level),
            reference=str(shares.index[0]),
        )
        for level, share in shares.iloc[1:].items()
    ]
