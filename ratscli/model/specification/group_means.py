"""Each group's mean response over time, estimated without a model."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.scales import get_clipped_response

FINE_BIN_COUNT = 100  # of time bins; most studies have fewer visits, so each visit gets its own
MAX_END_STEP_RATIO = 5  # of a subject's first or last step to the adjacent one; more is a spike
# The lower quartile of the absolute second differences of independent standard normal values.
SECOND_DIFFERENCE_QUARTILE = 0.319 * 6**0.5


@dataclass(frozen=True)
class GroupMeans:
    """One group's mean time and mean response in each time bin."""

    time: Floats
    mean: Floats
    standard_error: Floats  # from the noise within subjects

    @property
    def rise(self) -> float:
        """The highest mean minus the first."""
        return float(self.mean.max() - self.mean[0])


@lru_cache(2)
def compute_group_means(study: Study, log: bool, bin_count: int) -> dict[int, GroupMeans]:
    """Return each group's means in up to `bin_count` time bins, after spikes are removed.

    With `log`, they are means of the log response.
    """
    times = study.distinct_times
    time_bin = np.searchsorted(times, study.time) * bin_count // max(bin_count, len(times))
    rows = pd.DataFrame({"time": study.time, "y": remove_spikes(study, log)})
    cells = rows.groupby([study.group, time_bin])
    table = cells.mean().assign(error=_estimate_noise_sd(study, log) / np.sqrt(cells.size()))
    return {int(group): GroupMeans(*bins.to_numpy().T) for group, bins in table.groupby(level=0)}


@lru_cache(2)
def remove_spikes(study: Study, log: bool) -> Floats:
    """Return the responses, or their logs, smoothed by each subject's running median of three.

    That leaves a monotone series unchanged. A subject's first and last values have no such median,
    so they are clipped to MAX_END_STEP_RATIO times the adjacent step.
    """
    previous, y, following = _get_adjacent_responses(study, log)
    medians = np.median([previous, y, following], axis=0)
    smoothed = np.where(np.isnan(previous + following), y, medians)
    for end_rows, direction in ((study.first_row, 1), (study.last_row, -1)):
        rows = end_rows[study.row_counts > 3]
        second, third = smoothed[rows + direction], smoothed[rows + 2 * direction]
        adjacent_step = np.maximum(abs(second - third), 2 * _estimate_noise_sd(study, log))
        max_step = MAX_END_STEP_RATIO * adjacent_step
        smoothed[rows] = np.clip(y[rows], second - max_step, second + max_step)
    return smoothed


def _get_adjacent_responses(study: Study, log: bool) -> tuple[Floats, Floats, Floats]:
    """Return, per row, its subject's previous response, its own and the next; NaN at the ends."""
    response = get_clipped_response(study)
    y = pd.Series(np.log(response) if log else response)
    by_subject = y.groupby(study.subject)
    return by_subject.shift(1).to_numpy(), y.to_numpy(), by_subject.shift(-1).to_numpy()


@lru_cache(2)
def _estimate_noise_sd(study: Study, log: bool) -> float:
    """Return the residual SD, from the lower quartile of subjects' absolute second differences.

    The curvature of the growth adds least to the smallest differences.
    """
    previous, y, following = _get_adjacent_responses(study, log)
    quartile = pd.Series(abs(previous - 2 * y + following)).quantile(0.25)
    return float(np.nan_to_num(quartile / SECOND_DIFFERENCE_QUARTILE, nan=y.std()))
