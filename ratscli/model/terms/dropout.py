"""Dropout whose probability at a visit depends on the response at that visit, seen or not.

Draws: dropout_intercept; and unseen [latent row], which includes the standardized response at the
first visit that each dropout missed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ratscli.common.arrays import Bools, Floats
from ratscli.data.study import Study, find_nearest_visit
from ratscli.model.distributions import Prior
from ratscli.model.draws import Draws
from ratscli.model.priors import PriorContext
from ratscli.model.scales import Scales
from ratscli.model.terms.term import Rng, Term


@dataclass(frozen=True)
class Dropout(Term):
    effect: float  # on the log odds of leaving, per unit of the response; the user fixes it
    schedule: tuple[float, ...]  # the planned visit times

    def add_dropout_rows(self, study: Study) -> Study:
        """Return `study` plus a row, with a NaN response, at each dropout's first missed visit."""
        schedule, last_rows = np.array(self.schedule), study.last_row[study.row_counts > 0]
        next_visit = find_nearest_visit(schedule, study.time[last_rows]) + 1
        has_left = next_visit < len(schedule)
        copied_rows = last_rows[has_left]
        extended = study.select_rows(np.sort(np.append(np.arange(len(study.time)), copied_rows)))
        added_rows = copied_rows + np.arange(1, len(copied_rows) + 1)
        time, response = extended.time.astype(float), extended.response.astype(float)
        time[added_rows], response[added_rows] = schedule[next_visit[has_left]], np.nan
        return replace(extended, time=time, response=response)

    def compute_log_odds(self, scales: Scales, draws: Draws, y: Floats) -> Floats:
        """Return the log odds of leaving at a visit where the standardized response is `y`."""
        return draws["dropout_intercept"] + self.effect * scales.response_sd * y

    def compute_log_likelihood(
        self, scales: Scales, draws: Draws, time: Floats, y: Floats, is_missed: Bools
    ) -> Floats:
        """Return the log probability of each subject's staying and leaving, as [subject, draw].

        `time` and `is_missed` are [subject, visit], and `y` is [subject, visit, draw].
        """
        sign = np.where(is_missed, -1, 1)[:, 1:, None]
        log_odds = sign * self.compute_log_odds(scales, draws, y[:, 1:])
        is_new_visit = (np.diff(time) > 0)[:, :, None]
        return -(np.logaddexp(0, log_odds) * is_new_visit).sum(1)

    def simulate_dropout(self, scales: Scales, study: Study, parameters: Draws, rng: Rng) -> Study:
        """Return the rows of a complete `study` that remain after dropout under `parameters`."""
        log_odds = self.compute_log_odds(scales, parameters, scales.standardize(study.response))
        is_leaving = rng.logistic(size=len(log_odds)) < log_odds
        is_leaving[study.first_row] = False
        leave_count = np.cumsum(is_leaving)
        return study.select_rows(leave_count == leave_count[study.first_row][study.subject])

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        return {"dropout_intercept": Prior("normal", (0, 5))}

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        yield context.priors["dropout_intercept"].compute_log_density(draws["dropout_intercept"])

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        return {"dropout_intercept": context.priors["dropout_intercept"].draw(rng)}
