"""The output of `rats contrast`."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ratscli.common.formatting import format_time_value
from ratscli.common.options import ContrastOptions
from ratscli.common.terminal import prevent_line_breaks
from ratscli.reporting.tables.cells import (
    ESTIMATE_HEADERS,
    RATIO_FOOTNOTE,
    add_extrapolation_marker,
    build_sections,
    format_group_pair,
    format_probability_cell,
    format_time_window,
    is_confounded,
    list_interaction_footnotes,
)
from ratscli.reporting.tables.document import Document, Part, Row, Table, format_caveats, to_records
from ratscli.reporting.tables.fit import build_diagnostics_record, format_convergence_warning
from ratscli.reporting.wording.numbers import (
    format_estimate_cells,
    format_input_number,
    get_null_value,
)
from ratscli.results.fit import Fit

MIN_JOINT_INTERVAL_ROWS = 3  # rows of one measure, from which their joint intervals are shown
MAX_NOTED_REACH_PROBABILITY = 0.99  # of reaching an endpoint; above it, the row's note is omitted
_JOINT_INTERVAL_FOOTNOTE = (
    "The joint intervals of one measure hold all together: use them to scan its rows."
)


def list_contrast_remarks(rows: Sequence[Row]) -> list[str]:
    """Return remarks on those contrast `rows` with a note, extrapolated or set by the prior.

    Rows of one measure that have the same remark share a sentence, which lists their groups.
    """
    groups_by_remark: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        is_reached = row["p_reached"] > MAX_NOTED_REACH_PROBABILITY  # False for NaN
        for text in (
            "" if is_reached else row["note"],
            "Extrapolated beyond the data." if row["extrapolated"] and not row["note"] else "",
            "Rests on the prior, as nearly all is below detection."
            if row["rests_on_prior"]
            else "",
        ):
            if text:
                groups_by_remark.setdefault((row["name"], text), []).append(format_group_pair(row))
    return [
        f"{name}, {', '.join(dict.fromkeys(groups))}: {text[0].lower()}{text[1:]}"
        for (name, text), groups in groups_by_remark.items()
    ]


def _format_joint_interval(row: Row) -> str:
    """Return the interval of `row` that holds jointly with its measure's other rows, or ''."""
    if math.isnan(row["joint_low"]):
        return ""
    _, interval = format_estimate_cells(
        row | {"q2.5": row["joint_low"], "q97.5": row["joint_high"]}
    )
    return interval


def _build_measures_table(fit: Fit, contrasts: pd.DataFrame) -> Table:
    """Return `contrasts`, a result of `Fit.contrast`, with a section for each measure."""
    rows, row_counts = to_records(contrasts), Counter(contrasts["name"])
    joint_measures = {name for name in row_counts if row_counts[name] >= MIN_JOINT_INTERVAL_ROWS}

    def format_cells(row: Row) -> list[str]:
        window = add_extrapolation_marker(format_time_window(row), row)
        cells = [format_group_pair(row), window, *format_estimate_cells(row)]
        if joint_measures:
            cells.append(_format_joint_interval(row) if row["name"] in joint_measures else "")
        return [*cells, format_probability_cell(row, is_confounded(fit.study, row))]

    headers = [fit.study.names.group or "", fit.study.names.time, *ESTIMATE_HEADERS]
    footnotes = []
    if joint_measures:
        headers.append("joint interval")
        footnotes.append(_JOINT_INTERVAL_FOOTNOTE)
    footnotes += list_contrast_remarks(rows)
    if any(get_null_value(name) == 1 for name in row_counts):
        footnotes.append(RATIO_FOOTNOTE)
    footnotes += list_interaction_footnotes(fit, contrasts)
    sections = build_sections(rows, lambda row: f"{row['name']}: {row['words']}", format_cells)
    return Table([*headers, "P(>0)"], sections, footnotes=footnotes)


def _build_responders_table(fit: Fit, responders: pd.DataFrame, options: ContrastOptions) -> Table:
    """Return each group's counts in `responders`, a result of `Fit.responders`, control first.

    If `options` has an endpoint, add the observed median time to it, and the model's estimate.
    """
    study = fit.study
    endpoint, estimand = options.get("endpoint"), options.get("estimand", "typical")
    headers = [study.names.group or "", "subjects", "shrank"]
    count_columns = ["subjects", "shrank"]
    footnotes = ["Shrank: its own fitted curve ended below its level at the start."]
    if study.detection_limit is not None:
        headers.append("undetected")
        count_columns.append("below_limit")
        footnotes.append("Undetected: it ended at or below the detection limit.")
    model_cells = {}
    if endpoint is not None:
        headers += ["reached", "observed", "model", "95% interval"]
        count_columns.append("reached")
        footnotes.append(
            f"Observed: the Kaplan–Meier median {study.names.time} of the first visit at "
            f"{format_input_number(endpoint)}. "
            f"Model: when the {estimand} curve gets there, between visits."
        )
        model_times = fit.contrast("endpoint_time", endpoint=endpoint, estimand=estimand)
        for row in to_records(model_times):
            model_cells[format_group_pair(row)] = format_estimate_cells(row)
    table_rows = []
    for row in to_records(responders.iloc[fit.model.groups.control_first]):
        label = "all" if pd.isna(row["group"]) else row["group"]
        cells = [label, *(str(row[column]) for column in count_columns)]
        if endpoint is not None:
            median = row["km_median"]
            cells.append("not reached" if math.isnan(median) else format_time_value(median))
            cells += model_cells[label]
        table_rows.append(cells)
    return Table(headers, table_rows, footnotes=[" ".join(footnotes)])


def _format_subject_times(endpoint_times: pd.DataFrame) -> str:
    """Return text such as 'M3 14, M1 21+', in order of time, where + marks a censored time."""
    entries = []
    for row in to_records(endpoint_times.sort_values("time", kind="stable")):
        marker = "" if row["reached"] else "+"
        entry = f"{row['subject']} {format_time_value(row['time'])}{marker}"
        entries.append(prevent_line_breaks(entry))
    return ", ".join(entries)


def _build_endpoints_table(fit: Fit, endpoint_times: pd.DataFrame, endpoint: float) -> Table:
    """Return a row for each group, which lists its subjects' observed times to `endpoint`."""
    names = fit.study.names
    groups = endpoint_times.groupby(endpoint_times["group"].fillna("all"), sort=False)
    size = format_input_number(endpoint)
    header = f"each {names.subject}, and the {names.time} at which it reached {size}"
    return Table(
        [names.group or "", header],
        [[label, _format_subject_times(group_times)] for label, group_times in groups],
        text_column_count=2,
        wrap_column_index=1,
        footnotes=["+ Last seen then, short of it."],
    )


def build_contrast_document(
    fit: Fit, options: ContrastOptions, responders: bool = False
) -> Document:
    """Return the output for the measures of `fit` that `options` selects.

    `responders` adds each group's counts of subjects that responded. An endpoint in `options` adds
    those too, and each subject's time to the endpoint.
    """
    endpoint = options.get("endpoint")
    frames = {"contrasts": fit.contrast(**options)}
    if responders or endpoint is not None:
        frames["groups"] = fit.responders(endpoint)
    if endpoint is not None:
        frames["endpoints"] = fit.endpoints(endpoint)

    def list_parts() -> list[Part]:
        tables = [_build_measures_table(fit, frames["contrasts"])]
        if "groups" in frames:
            tables.append(_build_responders_table(fit, frames["groups"], options))
        if endpoint is not None:
            tables.append(_build_endpoints_table(fit, frames["endpoints"], endpoint))
        return [*tables, *format_caveats(fit.caveats)]

    def build_record() -> dict[str, Any]:
        return {
            **{key: to_records(frame) for key, frame in frames.items()},
            "variant": fit.model.variant,
            "diagnostics": build_diagnostics_record(fit),
        }

    return Document(
        build_parts=list_parts,
        frame=frames["contrasts"],
        build_record=build_record,
        verdict=format_convergence_warning(fit),
        is_ok=fit.diagnostics.ok,
        caveats=fit.caveats,
    )
