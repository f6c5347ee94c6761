"""Deaths that are recorded instead of a response, or in a column such as `status`."""

import re

import numpy as np
import pyarrow.compute as pc

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.formatting import format_quoted_list
from ratscli.data.parsing.numbers import CULLED_WORDS, DIED_WORDS, match_words
from ratscli.data.study import Death, Study
from ratscli.data.table import Cells, Column, to_bool_array

# These search within cells that are known to be missing, which includes the user's own --missing
# markers. The stems therefore cover more than CULLED_WORDS: 'sac', 'euth.', 'killed d14'.
_DIED_PATTERN = "|".join(map(re.escape, sorted(DIED_WORDS)))
_CULLED_PATTERN = r"cull|\bsac|euth|killed"
MAX_STATUS_LABELS = 50  # distinct labels in a column that is searched for deaths


def read_deaths(
    study: Study, response: Cells, subject: Ints, time: Floats, is_missing: Bools
) -> list[Death]:
    """Return a record for each missing cell of `response` whose text says that a subject died.

    `subject`, `time` and `is_missing` have an element for each cell.
    """
    missing_cells = np.flatnonzero(is_missing)
    text = response.text.take(missing_cells)
    has_died, is_culled = (
        to_bool_array(pc.match_substring_regex(text, pattern, ignore_case=True))
        for pattern in (_DIED_PATTERN, _CULLED_PATTERN)
    )
    is_death = has_died | is_culled
    death_cells = missing_cells[is_death]
    labels, times = study.subjects[subject[death_cells]], time[death_cells].tolist()
    return [*map(Death, labels, times, (~has_died[is_death]).tolist(), strict=True)]


def read_status_deaths(study: Study, columns: list[Column], subject: Ints) -> list[Death]:
    """Return a record, with a time of NaN, for each subject that one of `columns` marks as dead.

    `subject` has an element for each row of `columns`.
    """
    deaths = []
    for column in columns:
        if len(column.labels) <= MAX_STATUS_LABELS:
            for words, is_culled in ((DIED_WORDS, False), (CULLED_WORDS, True)):
                indices = np.unique(subject[match_words(column.labels, words)[column.codes]])
                deaths += [Death(label, np.nan, is_culled) for label in study.subjects[indices]]
    return deaths


def resolve_deaths(study: Study, deaths: list[Death]) -> tuple[tuple[Death, ...], list[str]]:
    """Return each subject's earliest of `deaths` after its last measurement, and any notes.

    A death with no time gets that of the next scheduled visit, or else of the subject's last.
    """
    if not deaths:
        return (), []
    last_time = np.where(study.row_counts > 0, study.time[study.last_row], -np.inf)
    visit_times = study.distinct_times if study.planned_times is None else study.planned_times
    indices = study.subjects.get_indexer([death.subject for death in deaths])
    earliest: dict[str, Death] = {}
    for death, index in zip(deaths, indices, strict=True):
        if np.isnan(death.time):
            later_times = visit_times[visit_times > last_time[index] + study.median_interval / 2]
            time = later_times[0] if len(later_times) else last_time[index]
            death = death._replace(time=float(time))
        is_earlier = death.subject not in earliest or death.time < earliest[death.subject].time
        if death.time >= last_time[index] and is_earlier:
            earliest[death.subject] = death
    notes = []
    if survivors := [death.subject for death in deaths if death.subject not in earliest]:
        survivor_list = format_quoted_list([*dict.fromkeys(survivors)])
        notes.append(f"Marked as dead but measured later, so taken as missing: {survivor_list}.")
    return tuple(earliest.values()), notes
