"""The output of `rats batch`.

`results` is the table that `ratscli.batch` returns. It has a row for each estimate and contrast of
each fit, or one row with no `name` for a fit that has none. Each row repeats its fit's status.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from ratscli.batching.batch import parse_caveats
from ratscli.reporting.tables.cells import (
    ESTIMATE_HEADERS,
    SUMMARY_HEADERS,
    add_prior_marker,
    build_sections,
    format_group_pair,
    format_probability_cell,
    get_unique_name,
    list_marker_footnotes,
)
from ratscli.reporting.tables.document import Document, Part, Row, Table, format_caveats, to_records
from ratscli.reporting.wording.numbers import (
    format_count,
    format_estimate_cells,
    format_summary_cells,
    get_null_value,
)
from ratscli.reporting.wording.study_caveats import Caveat

_FAILURE_STATUSES = ("unsound", "refused", "failed")


def build_batch_document(results: pd.DataFrame) -> Document:
    """Return the output for the `results` of a batch. It is ok if every fit's status is."""
    fits = to_records(results.drop_duplicates("fit"))
    statuses = [fit["status"] for fit in fits]
    failure_summary = ", ".join(
        f"{statuses.count(status)} {status}" for status in _FAILURE_STATUSES if status in statuses
    )
    caveats = [
        Caveat(caveat.code, f"{fit['fit']}: {caveat.message}")
        for fit in fits
        for caveat in parse_caveats(fit["caveat_messages"])
    ]

    def list_parts() -> list[Part]:
        failures = [f"{fit['fit']}: {fit['verdict']}" for fit in fits if fit["status"] != "ok"]
        parts: list[Part] = [_build_overview_table(results), *failures, *format_caveats(caveats)]
        if rows := to_records(results[results["name"].notna()]):
            parts.append(_build_details_table(rows))
        return parts

    return Document(
        build_parts=list_parts,
        frame=results,
        build_record=lambda: {
            "fits": [_build_entry_record(rows) for _, rows in results.groupby("fit", sort=False)]
        },
        notes=[f"{fit['fit']}: {fit['notes']}" for fit in fits if fit["notes"]],
        verdict=f"{format_count(len(fits), 'fit')}: {failure_summary or 'all converged'}.",
        is_ok=not failure_summary,
        caveats=caveats,
    )


def _build_details_table(rows: list[Row]) -> Table:
    """Return a table of the estimates and contrasts in `rows`, with a section for each fit."""

    def format_cells(row: Row) -> list[str]:
        return [
            add_prior_marker(get_unique_name(row), row),
            format_group_pair(row, default=""),
            *format_summary_cells(row),
            format_probability_cell(row, is_withheld="confounded_cluster" in row["caveats"]),
        ]

    return Table(
        ["name", "group", *SUMMARY_HEADERS, "P(>0)"],
        build_sections(rows, lambda row: row["fit"], format_cells),
        text_column_count=2,
        footnotes=list_marker_footnotes(rows),
    )


def _build_overview_table(results: pd.DataFrame) -> Table:
    """Return a row for each fit: its status, and its clearest effect or else its growth rate."""
    table_rows, measure_names, footnotes = [], set(), []
    for label, rows in results.groupby("fit", sort=False):
        status = rows["status"].iloc[0]
        if status == "ok" and rows["caveats"].iloc[0]:
            status = "caveat"
        candidates = rows[rows["leads"].eq(True)]  # the effects that the answer states
        if len(candidates) > 1:
            footnotes = ["Of a fit's several effects, this is the clearest."]
        if candidates.empty:
            candidates = rows[rows["name"].isin(["mu_beta[2]", "max_rate"])]
        if candidates.empty:
            table_rows.append([label, status, "", "", "", ""])
            continue
        clearest = max(to_records(candidates), key=_compute_distance_from_null)
        measure_names.add(clearest["name"])
        groups = format_group_pair(clearest, default="")
        table_rows.append(
            [label, status, clearest["name"], groups, *format_estimate_cells(clearest)]
        )
    if len(measure_names) == 1:  # a header replaces the name column, to leave room for labels
        headers = ["fit", "status", "group", measure_names.pop(), "95% interval"]
        table_rows = [cells[:2] + cells[3:] for cells in table_rows]
    else:
        headers = ["fit", "status", "name", "group", *ESTIMATE_HEADERS]
    return Table(headers, table_rows, text_column_count=len(headers) - 2, footnotes=footnotes)


def _compute_distance_from_null(row: Row) -> float:
    """Return the distance of the median of `row` from the null value, in 95% interval widths.

    A ratio is measured on the log scale.
    """
    quantiles = np.array([row["q2.5"], row["median"], row["q97.5"]])
    is_ratio = get_null_value(row["name"]) == 1
    low, median, high = np.log(quantiles) if is_ratio else quantiles
    return float(abs(median) / (high - low))


def _build_entry_record(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the JSON record of one fit, from its `rows` in the results of a batch."""
    fit_columns = ["fit", "status", "verdict", "notes"]
    summaries = rows.drop(columns=[*fit_columns, "kind", "leads", "caveat_messages", "caveats"])
    return to_records(rows[fit_columns])[0] | {
        "estimates": to_records(summaries[rows["kind"] == "estimate"]),
        "contrasts": to_records(summaries[rows["kind"] == "contrast"]),
        "effects": to_records(summaries[rows["leads"].eq(True)]),
        "caveats": [asdict(caveat) for caveat in parse_caveats(rows["caveat_messages"].iloc[0])],
    }
