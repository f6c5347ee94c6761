"""Headings, cells and footnotes that several tables share.

A `row` is the posterior summary of one quantity. Its `group` is missing if the quantity belongs to
all groups, and its `versus` names the comparator if the quantity is a contrast.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from ratscli.common.formatting import format_time_value
from ratscli.data.study import Study
from ratscli.reporting.tables.document import Row
from ratscli.reporting.wording.numbers import format_probability, get_null_value, is_estimate_median
from ratscli.results.fit import Fit

SUMMARY_HEADERS = ("mean", "sd", "95% interval")
ESTIMATE_HEADERS = ("estimate", "95% interval")
RATIO_FOOTNOTE = "For a ratio, P(>0) is the chance that it is above 1."
_MEDIAN_FOOTNOTE = (
    "† The median, as for every ratio and time, and wherever the posterior is skewed."
)
_PRIOR_FOOTNOTE = "* after a name: it rests on the prior, since the data cannot determine it."
_INTERACTION_FOOTNOTE = (
    "Effects multiply in this fit, so independent ones give an interaction_slope and "
    "interaction_level other than 0. Judge an interaction by interaction_ratio."
)
# Prefixes of the names that recur, once for each cluster column or factor.
_AMBIGUOUS_NAME_PREFIXES = ("sigma_cluster", "r_cluster", "label_share", "main_")


def is_confounded(study: Study, row: Row) -> bool:
    """Return whether `row` is a contrast that is confounded with clusters, such as cages.

    If the study has a confounding cluster column, a contrast of two groups is checked. Any other
    contrast, such as an interaction or a main effect, counts as confounded.
    """
    if not study.confounders or pd.isna(row["versus"]):
        return False
    labels = row["group"], row["versus"]
    if row["name"].startswith("interaction_") or not set(labels) <= set(study.groups):
        return True
    return study.is_confounded([study.groups.index(label) for label in labels])


def is_clear(study: Study, row: Row) -> bool:
    """Return whether `row` is an unconfounded effect whose 95% interval excludes the null value."""
    null_value = get_null_value(row["name"])
    excludes_null = row["q2.5"] > null_value or row["q97.5"] < null_value
    return excludes_null and not is_confounded(study, row)


def format_group_pair(row: Row, default: str = "all") -> str:
    """Return the groups of `row`, such as 'A vs vehicle' or 'A', or `default` if it has none."""
    labels = [str(row[key]) for key in ("group", "versus") if not pd.isna(row[key])]
    return " vs ".join(labels) or default


def format_time_window(row: Row) -> str:
    """Return the window of `row`, such as '0 to 21', or '21' for a measure at one time."""
    end = format_time_value(row["time"])
    return end if math.isnan(row["start"]) else f"{format_time_value(row['start'])} to {end}"


def format_group_heading(fit: Fit, row: Row) -> str:
    """Return a heading for the groups of `row`, such as 'diet A versus chow'; '' without groups."""
    group_column = fit.study.names.group
    if not pd.isna(row.get("versus")):
        prefix = "main effect:" if row["name"].startswith("main_") else group_column
        return f"{prefix} {row['group']} versus {row['versus']}"
    if not pd.isna(row["group"]):
        return f"{group_column} {row['group']}"
    return "all groups" if group_column else ""


def add_prior_marker(text: str, row: Row) -> str:
    """Return `text`, followed by * if the prior and not the data determines `row`."""
    return f"{text}*" if row["rests_on_prior"] else text


def add_extrapolation_marker(text: str, row: Row) -> str:
    """Return `text`, followed by ^ if `row` is extrapolated beyond the measured times."""
    return f"{text}^" if row["extrapolated"] else text


def format_probability_cell(row: Row, is_withheld: bool) -> str:
    """Return the posterior probability that the effect in `row` exceeds its null value.

    Return '' if the row has none, or if `is_withheld`, as it is for a confounded contrast.
    """
    if is_withheld or pd.isna(row["p_positive"]):
        return ""
    return format_probability(row["p_positive"], row["ess_bulk"])


def get_unique_name(row: Row) -> str:
    """Return the name of `row`, or its meaning if several cluster columns or factors share it."""
    return row["meaning"] if row["name"].startswith(_AMBIGUOUS_NAME_PREFIXES) else row["name"]


def build_sections(
    rows: Iterable[Row],
    format_heading: Callable[[Row], str],
    format_cells: Callable[[Row], Sequence[str]],
) -> list[Sequence[str] | str]:
    """Return the rows of a Table: each distinct heading, followed by the cells of its `rows`.

    Sections are in order of first appearance. An empty heading is omitted.
    """
    sections: dict[str, list[Sequence[str]]] = {}
    for row in rows:
        sections.setdefault(format_heading(row), []).append(format_cells(row))
    table_rows: list[Sequence[str] | str] = []
    for heading, cell_rows in sections.items():
        if heading:
            table_rows.append(heading)
        table_rows += cell_rows
    return table_rows


def list_marker_footnotes(rows: Sequence[Row]) -> list[str]:
    """Return the footnotes for † (a median) and * (determined by the prior) that `rows` need."""
    footnotes = []
    if any(is_estimate_median(row) for row in rows):
        footnotes.append(_MEDIAN_FOOTNOTE)
    if any(row.get("rests_on_prior") for row in rows):
        footnotes.append(_PRIOR_FOOTNOTE)
    return footnotes


def list_interaction_footnotes(fit: Fit, contrasts: pd.DataFrame) -> list[str]:
    """Return a warning if `contrasts` has additive interactions, but `fit` is multiplicative."""
    has_additive = contrasts["name"].isin(["interaction_slope", "interaction_level"]).any()
    return [_INTERACTION_FOOTNOTE] if fit.model.scales.geometric_mean and has_additive else []
