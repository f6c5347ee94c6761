"""The first screen of a report: the study in a sentence, and the main results in a short table."""

import pandas as pd

from ratscli.common.formatting import format_list, format_time_value
from ratscli.common.options import ContrastOptions
from ratscli.data.dropouts import find_dropouts
from ratscli.data.study import Study
from ratscli.posterior.measures.definitions import ENDPOINT_MEASURES, MEASURES
from ratscli.posterior.measures.group_weights import select_pairs
from ratscli.reporting.tables.answer import AnswerWriter
from ratscli.reporting.tables.answer_phrases import capitalize
from ratscli.reporting.tables.cells import format_time_window, is_clear
from ratscli.reporting.tables.contrast import list_contrast_remarks
from ratscli.reporting.tables.document import Row, Table, to_records
from ratscli.reporting.tables.preamble import format_sample_size
from ratscli.reporting.wording.measures import format_measure_title
from ratscli.reporting.wording.numbers import format_estimate_cells
from ratscli.reporting.wording.phrases import format_group_phrase, get_time_unit
from ratscli.results.fit import Fit

MAX_MEASURES = 4  # columns of the headline table
MAX_GROUPS = 8  # rows of the headline table
MAX_SENTENCES = 4  # about results that the table has no cell for
CLEAR_DIFFERENCE_MARK = "●"


def format_title(fit: Fit) -> str:
    """Return a report's default title, such as "Weight over time, by diet"."""
    title = f"{fit.study.names.response} over time"
    if factors := format_list([factor.name for factor in fit.study.factors]):
        title += f", by {factors}"
    return capitalize(title)


def describe_study(fit: Fit) -> str:
    """Return a few sentences on the study's subjects, time range, dropouts and clusters."""
    study, names = fit.study, fit.study.names
    response = "" if names.response == "response" else f"the {names.response} of "
    start = format_time_value(study.earliest_time)
    end = format_time_value(study.distinct_times[-1])
    text = (
        f"This study followed {response}{format_sample_size(study)}, "
        f"from {names.time} {start} to {end}."
    )
    if dropout_count := int(find_dropouts(study).sum()):
        text += f" Of these, {dropout_count:,} left before the end."
    if clusters := fit.model.clusters:
        text += f" The analysis allows for subjects that share a {' or '.join(clusters.names)}."
    return text


def build_headline(
    fit: Fit, options: ContrastOptions, contrasts: pd.DataFrame
) -> tuple[Table, list[str]]:
    """Return the headline table, and the sentences that go below it.

    `contrasts` is the result of `fit.contrast(**options)`, of which each comparison's last time is
    used. The table has the measures of one group or of a pair. The sentences give the measures of
    more groups, such as interactions, and then remarks on any result that is uncertain or missing.
    """
    final_rows = contrasts.drop_duplicates(["name", "group", "versus"], keep="last")
    tabular_names = [
        name for name, measure in MEASURES.items() if measure.groups in ("one", "pair")
    ]
    is_tabular = final_rows["name"].isin(tabular_names)
    table_rows = _select_table_rows(fit, options, final_rows[is_tabular])
    multigroup_rows = final_rows[~is_tabular]
    estimand = options.get("estimand", "typical")
    sentences = [
        _describe_multigroup_row(fit, row, estimand)
        for row in _select_sentence_rows(fit, multigroup_rows)
    ]

    reported = pd.concat([table_rows, multigroup_rows])
    is_undefined = reported["p_reached"].isna() & reported["median"].isna()
    needs_remark = reported["extrapolated"] | reported["rests_on_prior"] | is_undefined
    sentences += list_contrast_remarks(to_records(reported[needs_remark]))
    return _build_table(fit, options, table_rows), sentences


def _select_table_rows(fit: Fit, options: ContrastOptions, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` of the first MAX_MEASURES measures, with one comparator for each group.

    That is the control, or with --pairs within the control's level of the first factor. If there
    are too many measures, "delay" stands for all the endpoint measures and is always included.
    """
    labels = fit.study.groups
    mode = "within" if options.get("pairs") == "within" else "control"
    pairs = [
        (labels[group], labels[comparator])
        for group, comparator in select_pairs(fit.study, fit.model.groups, mode)
    ]
    is_selected_pair = pd.MultiIndex.from_frame(rows[["group", "versus"]]).isin(pairs)
    rows = rows[rows["versus"].isna() | is_selected_pair]
    names = list(dict.fromkeys(rows["name"]))
    if len(names) > MAX_MEASURES and "delay" in names:
        names = [name for name in names if name not in ENDPOINT_MEASURES]
        names.insert(MAX_MEASURES - 1, "delay")
    return rows[rows["name"].isin(names[:MAX_MEASURES])]


def _select_sentence_rows(fit: Fit, rows: pd.DataFrame) -> list[Row]:
    """Return at most MAX_SENTENCES of the multigroup `rows`, with main effects last.

    Effects on the level are omitted. So is the interaction of slopes, if the log scale was selected
    from the data and `rows` include the interaction of ratios.
    """
    if fit.model.scales.geometric_mean and (rows["name"] == "interaction_ratio").any():
        rows = rows[rows["name"] != "interaction_slope"]
    rows = rows[rows["median"].notna() & ~rows["name"].str.endswith("_level")]
    rows = rows.sort_values("name", key=lambda names: names.str.startswith("main_"), kind="stable")
    return to_records(rows)[:MAX_SENTENCES]


def _describe_multigroup_row(fit: Fit, row: Row, estimand: str) -> str:
    """Return a sentence for a `row` of synergy, an interaction, a main effect or a trend."""
    if row["name"] == "synergy":
        return _describe_synergy(fit.study, row)
    if row["name"] in ("interaction_slope", "interaction_ratio"):
        return AnswerWriter(fit, estimand).describe_interaction([row])
    estimate, interval = format_estimate_cells(row)
    description = row["words"]
    if "," in description:  # close the clause that the comma opens
        description += ","
    comparison = "" if pd.isna(row["versus"]) else f" for {row['group']} against {row['versus']}"
    return f"The {description} is {estimate} ({interval}){comparison}."


def _describe_synergy(study: Study, row: Row) -> str:
    """Return a sentence that gives the Bliss synergy in `row`, and its direction if it is clear."""
    if not is_clear(study, row):
        relation = "does not clearly differ from what"
    elif row["median"] > 0:
        relation = "is inhibited less than"
    else:
        relation = "is inhibited more than"
    estimate, interval = format_estimate_cells(row)
    return (
        f"In {format_group_phrase(study, row['group'])}, growth {relation} the two treatments "
        f"would give independently: Bliss synergy is {estimate} per {get_time_unit(study)} "
        f"({interval}), {study.names.time} {format_time_window(row)}."
    )


def _build_table(fit: Fit, options: ContrastOptions, rows: pd.DataFrame) -> Table:
    """Pivot the contrasts in `rows` to a row for each group and a column for each measure."""
    headers = [fit.study.names.group or ""]
    columns = []
    for _, measure_rows in rows.groupby("name", sort=False):
        header, cells = _build_column(fit, options, to_records(measure_rows))
        headers.append(header)
        columns.append(cells)
    labels = [
        fit.posterior.group_labels[group] or "All" for group in fit.model.groups.control_first
    ]
    table_rows = [
        [label, *(column.get(label, "") for column in columns)]
        for label in labels
        if any(column.get(label) for column in columns)
    ]

    notes = []
    if rows["versus"].notna().any():
        if rows["versus"].nunique() > 1:
            comparator = _describe_within_comparator(fit)
        else:
            comparator = format_group_phrase(fit.study, labels[0])
        notes.append(f"Against {comparator}; {CLEAR_DIFFERENCE_MARK} marks a clear difference.")
    notes.append("In brackets: 95% intervals.")
    if len(table_rows) > MAX_GROUPS:
        notes.append(
            f"These are the first {MAX_GROUPS} of {len(table_rows)} groups; the rest are below."
        )
    return Table(headers, table_rows[:MAX_GROUPS], footnotes=[" ".join(notes)])


def _build_column(
    fit: Fit, options: ContrastOptions, rows: list[Row]
) -> tuple[str, dict[str, str]]:
    """Return the header for the `rows` of one measure, and their cells by group label.

    The time or window goes in the header if all rows share it, and else in each cell.
    """
    study, measure = fit.study, MEASURES[rows[0]["name"]]
    periods = [
        "" if measure.needs_endpoint else f"{study.names.time} {format_time_window(row)}"
        for row in rows
    ]
    shared_period = periods[0] if len(set(periods)) == 1 else ""
    title = format_measure_title(rows[0]["name"], study, fit.model, options)
    cells = {}
    for row, period in zip(rows, periods, strict=True):
        label = "All" if pd.isna(row["group"]) else row["group"]
        cells[label] = _format_cell(study, row, "" if shared_period else period)
    return f"{title}\n{shared_period}".strip(), cells


def _format_cell(study: Study, row: Row, period: str) -> str:
    """Return a line each for the estimate in `row`, any interval, and `period` unless empty."""
    estimate, interval = format_estimate_cells(row)
    if MEASURES[row["name"]].groups == "pair" and is_clear(study, row):
        estimate += f" {CLEAR_DIFFERENCE_MARK}"
    lines = [estimate, f"({interval})" if interval else "", period]
    return "\n".join(line for line in lines if line)


def _describe_within_comparator(fit: Fit) -> str:
    """Return the comparator under --pairs within, such as "genotype WT with the same diet"."""
    first_factor, *other_factors = fit.study.factors
    control_level = first_factor.levels[first_factor.codes[fit.model.groups.control]]
    other_names = format_list([factor.name for factor in other_factors])
    return f"{first_factor.name} {control_level} with the same {other_names}"
