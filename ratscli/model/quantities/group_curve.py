"""Draws of one group's curve at any time, from which estimates and contrasts are computed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.draws import Draws
from ratscli.model.model import Model
from ratscli.model.quantities.estimands import compute_group_curve
from ratscli.model.scales import MAX_EXPONENT

PATH_POINT_COUNT = 161  # of the times at which a curve is searched for a crossing or a minimum
MIN_POSITIVE = np.exp(-MAX_EXPONENT)  # replaces a level at or below zero under a log or a ratio


@dataclass(frozen=True, eq=False)
class GroupCurve:
    """The curve of one group, over the window of time from `start` to `end`."""

    study: Study
    model: Model
    draws: Draws
    group: int
    start: float
    end: float
    use_fixed_baseline: bool = True  # whether changes start from the study's fixed baseline, if any
    has_user_end: bool = False  # whether the user set `end`, with --to
    estimand: str = "typical"
    is_planned: bool = False  # whether the group is of a planned study, so not one of `study`
    _cache: dict[tuple[float, ...], Floats] = field(default_factory=dict, init=False)

    def __call__(self, *times: float) -> Floats:
        """Return the standardized curve at `times`, as [time, draw]."""
        if times in self._cache:
            return self._cache[times]
        values = compute_group_curve(
            self.study, self.model, self.draws, self.group, np.array(times), self.estimand
        )
        if len(times) <= 2:  # many table rows share these, whereas whole grids would fill memory
            self._cache[times] = values
        return values

    def compute_response(self, *times: float) -> Floats:
        """Return the curve at `times` in the response's own units, as [time, draw]."""
        return self.model.scales.to_response(self(*times))

    def compute_reported(self, *times: float) -> Floats:
        """Return the curve at `times` as the tables give it (a log under --log): [time, draw]."""
        return self.model.scales.to_reported(self(*times))

    def get_baseline(self) -> tuple[float, Floats]:
        """Return the time from which changes are measured, and draws of the reported level then.

        That is the start of the window, unless the data are relative to a fixed baseline, such as
        100%. The baseline is then used, since it is known although it was not fitted.
        """
        level, baseline = self.compute_reported(self.start)[0], self.model.groups.baseline
        if not (baseline and self.use_fixed_baseline) or self.start > self.model.scales.first_time:
            return self.start, level
        time, response = baseline
        return time, np.full_like(level, np.log(response) if self.study.log else response)

    def compute_path(self, point_count: int = PATH_POINT_COUNT) -> tuple[Floats, Floats]:
        """Return a grid of times from the baseline to the end, and the response: [time, draw]."""
        times = np.linspace(self.start, self.end, point_count)
        responses, (baseline_time, baseline) = self.compute_response(*times), self.get_baseline()
        if baseline_time == self.start:
            return times, responses
        baseline_response = np.exp(baseline) if self.study.log else baseline
        return np.append(baseline_time, times), np.vstack([baseline_response, responses])

    @cached_property
    def end_responses(self) -> Floats:
        """The response at the baseline and at the end, in its own units, as [2, draw]."""
        return self.compute_path(2)[1][[0, -1]]

    def extend_for_endpoint(self, endpoint: float) -> GroupCurve:
        """Return the curve from the group's start to its last visit, whatever the window.

        A group that is culled at `endpoint` ends just as it gets there. So if at least half of
        its subjects were seen to reach `endpoint`, the curve runs one median interval further.
        """
        study, (start, end) = self.study, self.model.groups.follow_up[self.group]
        if not self.is_planned:
            end = max(end, study.group_time_ranges[1][self.group])
            has_reached = study.has_reached(endpoint, self.model.groups.start)
            reached_count = len(np.unique(study.subject[has_reached & (study.group == self.group)]))
            if 2 * reached_count >= np.sum(study.subject_group == self.group):
                end += study.median_interval
        if self.has_user_end:
            end = max(start, min(end, self.end))
        return replace(self, start=start, end=float(end), use_fixed_baseline=True)

    @cached_property
    def is_only_bounded(self) -> bool:
        """Whether censoring leaves the data to give only a bound on this curve."""
        return is_only_bounded(self.study, self.model, self.group)


def is_only_bounded(study: Study, model: Model, group: int) -> bool:
    """Return whether `group` is uncensored at too few times to fix its curve."""
    if not model.censoring:
        return False
    uncensored_times = np.unique(study.time[(study.group == group) & ~study.is_censored])
    return len(uncensored_times) < len(model.curve.columns) - model.curve.penalized_count


def compute_log_change_contrast(
    curves: Sequence[GroupCurve], weights: Sequence[float] | Floats, time: float
) -> Floats:
    """Return the weighted sum of the `curves`' log fold changes, from their baselines to `time`."""
    baseline, response = np.log(np.maximum(compute_change_ends(curves, time), MIN_POSITIVE))
    return np.clip(np.asarray(weights) @ (response - baseline), -MAX_EXPONENT, MAX_EXPONENT)


def compute_change_ends(curves: Sequence[GroupCurve], time: float) -> tuple[Floats, Floats]:
    """Return the response of `curves` at their baselines and at `time`, each as [curve, draw]."""
    baseline = np.array([curve.end_responses[0] for curve in curves])
    return baseline, np.array([curve.compute_response(time)[0] for curve in curves])
