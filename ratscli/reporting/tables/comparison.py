"""The output of `rats compare`."""

from collections.abc import Sequence
from typing import Any

from ratscli.reporting.tables.cells import build_sections, format_group_heading, get_unique_name
from ratscli.reporting.tables.document import (
    DefinitionList,
    Document,
    Part,
    Row,
    Table,
    format_caveats,
    to_records,
)
from ratscli.reporting.tables.fit import build_diagnostics_record
from ratscli.reporting.tables.preamble import format_data_summary
from ratscli.reporting.wording.numbers import format_rounded, format_summary_cells
from ratscli.reporting.wording.phrases import format_at_time, format_response_name
from ratscli.results.comparison import Comparison
from ratscli.results.fit import Fit

MAX_MODELS_PER_TABLE = 4
_ALPHA0_MARKER = "a "
_ALPHA0_FOOTNOTE = (
    "a: this is the model's alpha0; the other level is its mu_beta[1]. sigma_beta[1] and r "
    "are at the mean time where time is centred, and at time 0 where it is not."
)


def _format_model_column(fit: Fit) -> dict[tuple[str, str], str]:
    """Return a 'mean (sd)' cell for each estimate of `fit`, keyed by section heading and title.

    A level is titled by its time and not by its parameter's name, because centring time swaps the
    meanings of alpha0 and mu_beta[1].
    """
    study, model = fit.study, fit.model
    response, level_times = format_response_name(study), model.curve.get_level_times(model.scales)
    titles = {
        name: f"{response} {format_at_time(study, time)}" for name, time in level_times.items()
    }
    titles["mu_beta[2]"] = titles["slope"] = f"{response} slope"
    titles["sigma"] = f"sigma of {response}"
    cells: dict[tuple[str, str], str] = {}
    for row in to_records(fit.table):
        if row["name"].startswith(("sd[", "cor[")):
            continue
        mean, sd, _ = format_summary_cells(row)
        marker = _ALPHA0_MARKER if row["name"] == "alpha0" and len(level_times) > 1 else ""
        title = titles.get(row["name"], get_unique_name(row))
        cells[format_group_heading(fit, row), title] = f"{marker}{mean} ({sd})"
    if not model.subjects.is_correlated:
        cells[format_group_heading(fit, {"group": None}), "r"] = "fixed at 0"
    return cells


def _build_side_by_side_table(fits: Sequence[Fit], first_rank: int) -> Table:
    """Return the estimates of `fits`, in columns that are numbered from `first_rank`."""
    columns = [_format_model_column(fit) for fit in fits]
    keys = dict.fromkeys(key for column in columns for key in column)

    def format_cells(row: Row) -> list[str]:
        key = row["heading"], row["title"]
        return [row["title"], *(column.get(key, "") for column in columns)]

    rows = [{"heading": heading, "title": title} for heading, title in keys]
    sections = build_sections(rows, lambda row: row["heading"], format_cells)
    centering = ["centred" if fit.model.curve.is_centered else "as given" for fit in fits]
    effects = ["correlated" if fit.model.subjects.is_correlated else "independent" for fit in fits]
    has_marker = any(
        cell.startswith(_ALPHA0_MARKER) for column in columns for cell in column.values()
    )
    return Table(
        ["mean (sd)", *(f"model {first_rank + index}" for index in range(len(fits)))],
        [["time", *centering], ["effects", *effects], *sections],
        wrap_column_index=0,
        footnotes=[_ALPHA0_FOOTNOTE] if has_marker else [],
    )


def _build_ranking_table(comparison: Comparison) -> Table:
    """Return each model's expected log predictive density (elpd), best first."""
    elpd_columns = ("elpd", "se", "elpd_diff", "dse")
    table_rows = []
    for rank, row in enumerate(to_records(comparison.table), 1):
        step = min(max(row["mcse"], 0.1), 1)  # rounded to tens, a difference of 4 would print as 0
        numbers = [format_rounded(row[name], step) for name in elpd_columns]
        standing = "worse" if row["clearly_worse"] else "within noise"
        if rank == 1:
            standing = "best"
        table_rows.append([f"{rank} {row['label']}", *numbers, str(row["refits"]), standing])
    return Table(["model", *elpd_columns, "refits", "standing"], table_rows)


def _describe_ranking(comparison: Comparison) -> str:
    """Return sentences that name the best model, and the models that are not clearly worse."""
    best, *others = to_records(comparison.table)
    text = f"{best['label']} predicts an unseen {comparison.unit} best"
    close_ranks = [str(rank) for rank, row in enumerate(others, 2) if not row["clearly_worse"]]
    if close_ranks:
        noun = "models" if len(close_ranks) > 1 else "model"
        text += f", but its lead is within the noise for {noun} {', '.join(close_ranks)}"
    if comparison.unit != "subject":
        text += f". Each {comparison.unit} was left out in turn, {comparison.units:,} in all"
    return f"{text}."


def _build_comparison_parts(comparison: Comparison) -> list[Part]:
    """Return the data summary, the ranking, each model's estimates and the best one's caveats."""
    fits = comparison.fits
    parts: list[Part] = [
        DefinitionList([("Data", format_data_summary(fits[0].study))]),
        _build_ranking_table(comparison),
        _describe_ranking(comparison),
    ]
    for start in range(0, len(fits), MAX_MODELS_PER_TABLE):
        table_fits = fits[start : start + MAX_MODELS_PER_TABLE]
        parts.append(_build_side_by_side_table(table_fits, first_rank=start + 1))
    if comparison.least_squares_r is not None:
        parts.append(
            "Separate least-squares lines, with time centred: their intercepts and slopes "
            f"have correlation {comparison.least_squares_r:.2f}."
        )
    return [*parts, *format_caveats(fits[0].caveats)]


def _build_comparison_record(comparison: Comparison) -> dict[str, Any]:
    """Return the JSON record of `comparison`, with each fit's score, tables and diagnostics."""
    models = [
        {
            **row,
            "estimates": to_records(fit.estimates),
            "contrasts": to_records(fit.contrasts),
            "diagnostics": build_diagnostics_record(fit),
        }
        for row, fit in zip(to_records(comparison.table), comparison.fits, strict=True)
    ]
    return {
        "models": models,
        "unit": comparison.unit,
        "units": comparison.units,
        "least_squares_r": comparison.least_squares_r,
    }


def build_comparison_document(comparison: Comparison) -> Document:
    """Return the output for `comparison`. Its caveats are those of the best model."""
    verdict = "The chains of every model converged."
    if not comparison.ok:
        failed_labels = comparison.table["label"][~comparison.table["ok"]]
        verdict = f"Do not trust this table: the chains failed for {' and '.join(failed_labels)}."
    return Document(
        build_parts=lambda: _build_comparison_parts(comparison),
        frame=comparison.table,
        build_record=lambda: _build_comparison_record(comparison),
        notes=comparison.notes,
        verdict=verdict,
        is_ok=comparison.ok,
        caveats=comparison.fits[0].caveats,
    )
