"""The standardized time and response that Stan sees, and the SDs that scale the priors."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.data.study import Study
from ratscli.model.lines import center_by_code, split_by_lines

MAX_EXTRAPOLATION = 1000  # of a time from the study, in multiples of the study's duration
MAX_EXPONENT = 300  # the square of its exponential is still finite


@dataclass(frozen=True)
class Scales:
    """The transformations between the user's units and the standardized ones.

    The model is linear on one of three scales: the response y; log y, if the user asked for it;
    or g (1 + log(y / g)), if `auto` chose the log. The last equals y near the geometric mean g,
    so SDs and priors keep the response's units, and only curves are transformed back.
    """

    mean_time: float
    time_sd: float  # of the times within a subject
    first_time: float
    last_time: float
    level: float  # the center of the response, on the linear scale
    response_sd: float  # the unit of the standardized response, on the linear scale
    log: bool
    geometric_mean: float | None = None  # set only if `auto` chose the log

    @property
    def slope_unit(self) -> float:
        """The unit of a standardized slope."""
        return self.response_sd / self.time_sd

    def standardize(self, response: Floats) -> Floats:
        """Return `response`, which is in the user's units, as the model sees it."""
        linear = _transform_response(response, self.log, self.geometric_mean)
        return (linear - self.level) / self.response_sd

    def compute_jacobian(self, response: Floats) -> Floats:
        """Return the derivative of `response` with respect to its standardized value."""
        return self.response_sd * (response / (self.geometric_mean or 1)) ** self.log

    def to_linear_scale(self, standardized: Floats) -> Floats:
        """Return `standardized` on the scale on which the model is linear."""
        return self.level + self.response_sd * standardized

    def to_log(self, standardized: Floats) -> Floats:
        """Return the log of the response at `standardized`. The model must be on a log scale."""
        linear, g = self.to_linear_scale(standardized), self.geometric_mean
        return linear / g + (np.log(g) - 1) if g else linear

    def to_response(self, standardized: Floats) -> Floats:
        """Return the response at `standardized`, in the user's units."""
        if not self.log:
            return self.to_linear_scale(standardized)
        return np.exp(self.to_log(standardized).clip(-MAX_EXPONENT, MAX_EXPONENT))

    def to_reported(self, standardized: Floats) -> Floats:
        """Return `standardized` as the tables give it: the log under --log, else the response."""
        if self.geometric_mean:
            return self.to_response(standardized)
        return self.to_linear_scale(standardized)

    def to_log_units(self) -> Scales:
        """Return the equivalent scales on plain log y, if `auto` chose the log; else these."""
        if not (g := self.geometric_mean):
            return self
        level = float(self.to_log(np.zeros(())))
        return replace(self, level=level, response_sd=self.response_sd / g, geometric_mean=None)

    def check_times(self, times: Floats) -> None:
        """Raise InputError if any of `times` is so far from the study that curves overflow."""
        max_distance = MAX_EXTRAPOLATION * (self.last_time - self.first_time) + abs(self.mean_time)
        if not np.all(abs(times - self.mean_time) <= max_distance):
            raise InputError(
                f"That time is too far from the study, {self.first_time:g} to {self.last_time:g}."
            )

    def compute_leverage(self, time: float) -> float:
        """Return the factor by which extrapolation to `time` widens a vague prior on the level."""
        distance = max(abs(time - self.first_time), abs(time - self.last_time))
        return max(1.0, distance / (2 * self.time_sd))


def get_clipped_response(study: Study) -> Floats:
    """Return the responses of `study`, with its limit in place of each censored one."""
    return study.response.clip(*study.limits) if study.has_limit else study.response


def get_modelled_response(study: Study, geometric_mean: float | None = None) -> Floats:
    """Return the clipped responses of `study` on the scale on which the model is linear."""
    return _transform_response(get_clipped_response(study), study.log, geometric_mean)


def _transform_response(response: Floats, log: bool, geometric_mean: float | None) -> Floats:
    if geometric_mean:
        return geometric_mean * (1 + np.log(response / geometric_mean))
    return np.log(response) if log else response


def build_scales(study: Study, use_log: bool, is_sigmoid: bool) -> Scales:
    """Return the scales that standardize `study`. `use_log` is set if `auto` chose the log."""
    geometric_mean = float(np.exp(np.log(get_clipped_response(study)).mean())) if use_log else None
    response = get_modelled_response(study, geometric_mean)
    level, sd = float(response.mean()), float(response.std())
    if not sd > 0:
        raise InputError("Every response is censored at the same limit, so nothing varies.")
    if is_sigmoid:  # it rises from zero, so the response may be scaled but not shifted
        high = float(np.quantile(response, 0.95))
        level, sd = (high, 1.0) if study.log else (0.0, high if high > 0 else sd)
    times = study.distinct_times
    return Scales(
        mean_time=float(times.mean()),
        time_sd=float(center_by_code(study.time - times[0], study.subject).std()),
        first_time=float(times[0]),
        last_time=float(times[-1]),
        level=level,
        response_sd=sd,
        log=study.log or bool(geometric_mean),
        geometric_mean=geometric_mean,
    )


@dataclass(frozen=True)
class VarianceComponents:
    """Rough SDs from least-squares lines, which set the scales of the default priors."""

    level: float  # of subjects' mean levels about their group's line
    slope: float  # of subjects' slopes about their group's
    residual: float  # of measurements about their subject's line

    @classmethod
    @lru_cache(1)  # several terms ask for the same estimate
    def estimate(cls, study: Study, scales: Scales) -> VarianceComponents:
        """Return the SDs in `study`, on the linear scale of `scales`."""
        y = get_modelled_response(study, scales.geometric_mean)
        deviation = split_by_lines(y, study.time, study.group)[2]
        parts = split_by_lines(deviation, study.time, study.subject)
        min_sd = 1e-6 * scales.response_sd
        level, trend, residual = (max(float(part.std()), min_sd) for part in parts)
        # Subjects with two visits leave no residual, although their groups' curves may bend.
        return cls(level, trend / scales.time_sd, max(residual, trend / 10))
