"""Short phrases for a study's response, times and groups, in the user's own names."""

import re
from collections.abc import Sequence

import numpy as np

from ratscli.common.formatting import format_time_value
from ratscli.data.column_patterns import find_time_unit, infer_role
from ratscli.data.study import Factor, Study
from ratscli.model.model import Model

MIN_WORD_LENGTH = 4  # of a level that is understood without its factor's name, unlike KO
_PRESENT_LABELS = frozenset({"yes", "y", "true", "+", "with", "present"})
_ABSENT_LABELS = frozenset({"no", "n", "false", "-", "without", "absent"})


def format_response_name(study: Study) -> str:
    """Return the name of the response as the tables report it: 'weight', or 'log weight'."""
    return f"log {study.names.response}" if study.log else study.names.response


def get_average_name(model: Model, estimand: str) -> str:
    """Return 'mean' if the curve of `estimand` is the mean response, and else 'typical'."""
    return "mean" if model.typical_is_mean else estimand


def get_time_unit(study: Study) -> str:
    """Return what a rate is per: 'day', or 'unit of age' if the column names no unit."""
    return find_time_unit(study.names.time) or f"unit of {study.names.time}"


def format_gain(study: Study) -> str:
    """Return the name of a slope, such as 'weight gain per day'."""
    return f"{format_response_name(study)} gain per {get_time_unit(study)}"


def format_at_time(study: Study, time: float) -> str:
    """Return text such as 'at day 14', with the name of the time column."""
    return f"at {study.names.time} {format_time_value(time)}"


def format_time(time_name: str, time: float) -> str:
    """Return 'hour 6' for a column such as 'Time (h)', and 'age 6' for one that names no unit."""
    return f"{find_time_unit(time_name) or time_name} {format_time_value(time)}"


def format_window(study: Study, start: float, end: float) -> str:
    """Return text such as 'day 0 to 14', with the name of the time column."""
    return f"{study.names.time} {format_time_value(start)} to {format_time_value(end)}"


def has_letter(label: str) -> bool:
    return bool(re.search(r"[^\W\d]", label))


def format_group(study: Study, group: int | np.integer) -> str:
    """Return the label of `group`, after its column's name if the label has no letter."""
    label = study.groups[group]
    return label if has_letter(label) else f"{study.names.group} {label}"


def format_group_phrase(study: Study, label: str) -> str:
    """Return 'the vehicle group', 'the diet 2 group', 'group A' or 'the group with drug'."""
    if label in study.groups and (len(study.factors) > 1 or _is_binary(study.factors[0])):
        return f"the group {describe_levels(study.factors, study.groups.index(label))}"
    column = str(study.names.group)
    if has_letter(label):
        return f"group {label}" if len(label) == 1 else f"the {label} group"
    return f"group {label}" if column.casefold() == "group" else f"the {column} {label} group"


def describe_levels(factors: Sequence[Factor], group: int) -> str:
    """Return the levels of `factors` in `group`, as in 'with genotype KO and without drug'."""
    phrases = []
    for factor in factors:
        level = factor.levels[factor.codes[group]]
        is_word = len(level) >= MIN_WORD_LENGTH and has_letter(level)
        if _is_binary(factor):
            is_present = level.casefold() in _PRESENT_LABELS
            phrases.append(f"{'with' if is_present else 'without'} {factor.name}")
        elif is_word and infer_role(factor.name) == "group":
            phrases.append(f"with {level}")
        else:
            phrases.append(f"with {factor.name} {level}")
    return " and ".join(phrases)


def _is_binary(factor: Factor) -> bool:
    """Return whether the two levels of `factor` say only that it is absent or present."""
    levels = {level.casefold() for level in factor.levels}
    return len(levels) == 2 and bool(levels & _PRESENT_LABELS) and bool(levels & _ABSENT_LABELS)
