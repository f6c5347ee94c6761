"""The output of `rats fit` and `rats show`."""

from typing import Any

import pandas as pd

from ratscli.common.options import AUTO
from ratscli.reporting.tables.answer import describe_growth, write_answer_with_caveats
from ratscli.reporting.tables.answer_phrases import join_clauses
from ratscli.reporting.tables.cells import (
    RATIO_FOOTNOTE,
    SUMMARY_HEADERS,
    add_prior_marker,
    build_sections,
    format_group_heading,
    format_group_pair,
    format_probability_cell,
    is_confounded,
    list_interaction_footnotes,
    list_marker_footnotes,
)
from ratscli.reporting.tables.document import (
    CAVEAT_PREFIX,
    Document,
    Part,
    Row,
    Table,
    format_caveats,
    to_records,
)
from ratscli.reporting.tables.fit_summary import build_effects_table, build_key_estimates_table
from ratscli.reporting.tables.preamble import build_preamble, build_preamble_record
from ratscli.reporting.wording.numbers import (
    format_input_number,
    format_rounded,
    format_summary_cells,
)
from ratscli.reporting.wording.phrases import format_response_name
from ratscli.results.fit import Fit
from ratscli.sampling.settings import METROPOLIS
from ratscli.storage.schema import DIAGNOSTICS, serialize_attributes


def build_estimates_table(fit: Fit) -> Table:
    """Return every estimate of `fit`, with its effective sample size and R-hat.

    An estimate that each group has gets a section, so that the groups' rows are adjacent.
    """

    def format_heading(row: Row) -> str:
        if pd.isna(row["group"]):
            return format_group_heading(fit, row)
        return f"{row['meaning']}, by {fit.study.names.group}"

    def format_cells(row: Row) -> list[str]:
        if row is fixed_correlation_row:
            return ["r", "fixed by this variant", "0", "", "", "", ""]
        return [
            add_prior_marker(row["name"], row),
            row["meaning"] if pd.isna(row["group"]) else row["group"],
            *format_summary_cells(row),
            format_rounded(row["ess_bulk"], row["ess_bulk"] / 50),
            f"{row['r_hat']:.2f}",
        ]

    rows = to_records(fit.estimates)
    footnotes = list_marker_footnotes(rows)
    if geometric_mean := fit.model.scales.geometric_mean:
        footnotes.append(
            f"SDs and covariates' effects are those where {fit.study.names.response} is "
            f"{geometric_mean:.4g}, and grow in proportion to it."
        )
    # Groups with different follow-up times get separate headings. Sorting keeps those adjacent.
    name_order = list(dict.fromkeys(fit.estimates["name"]))
    rows.sort(key=lambda row: name_order.index(row["name"]))
    fixed_correlation_row: Row = {"group": None}
    if not fit.model.subjects.is_correlated:
        slope_sd_index = [row["name"] for row in rows].index("sigma_beta[2]")
        rows.insert(slope_sd_index + 1, fixed_correlation_row)
    return Table(
        ["name", "meaning", *SUMMARY_HEADERS, "ESS", "R-hat"],
        build_sections(rows, format_heading, format_cells),
        text_column_count=2,
        wrap_column_index=1,
        footnotes=footnotes,
    )


def build_contrasts_table(fit: Fit) -> Table:
    """Return the contrasts between the groups of `fit`, with a section for each quantity."""

    def format_cells(row: Row) -> list[str]:
        return [
            add_prior_marker(row["name"], row),
            format_group_pair(row),
            *format_summary_cells(row),
            format_probability_cell(row, is_confounded(fit.study, row)),
        ]

    rows = to_records(fit.contrasts)
    footnotes = list_marker_footnotes(rows)
    if fit.model.scales.log:
        footnotes.append(RATIO_FOOTNOTE)
    footnotes += list_interaction_footnotes(fit, fit.contrasts)
    return Table(
        ["contrast", str(fit.study.names.group), *SUMMARY_HEADERS, "P(>0)"],
        build_sections(rows, lambda row: row["meaning"], format_cells),
        text_column_count=2,
        wrap_column_index=1,
        footnotes=footnotes,
    )


def _build_dropout_table(fit: Fit) -> Table:
    """Return the slopes and contrasts of `fit` at each value of --dropout-effect."""

    def format_heading(row: Row) -> str:
        return join_clauses(row["name"], format_group_heading(fit, row))

    def format_cells(row: Row) -> list[str]:
        return [
            format_input_number(row["dropout_effect"]),
            *format_summary_cells(row),
            format_probability_cell(row, is_confounded(fit.study, row)),
        ]

    footnote = (
        "The dropout effect is the change in the log odds of leaving per unit of "
        f"{format_response_name(fit.study)}. The data cannot determine it; 0 is missing at random."
    )
    return Table(
        ["dropout effect", *SUMMARY_HEADERS, "P(>0)" if fit.study.groups else ""],
        build_sections(to_records(fit.dropout), format_heading, format_cells),
        footnotes=[footnote],
    )


def build_fit_tables(fit: Fit) -> list[Table]:
    """Return the full table of estimates, then those of contrasts and dropout effects, if any."""
    tables = [build_estimates_table(fit)]
    if len(fit.contrasts):
        tables.append(build_contrasts_table(fit))
    if len(fit.dropout):
        tables.append(_build_dropout_table(fit))
    return tables


def _build_fit_parts(fit: Fit, full: bool) -> list[Part]:
    """Return the answer of `fit`, then its tables: short ones for the auto variant unless `full`.

    A named variant without contrasts has only its caveats in place of the answer.
    """
    is_auto, has_contrasts = fit.model.variant == AUTO, len(fit.contrasts) > 0
    parts: list[Part] = []
    if is_auto or has_contrasts:
        parts += write_answer_with_caveats(fit, CAVEAT_PREFIX)
        if warning := format_convergence_warning(fit):
            parts.append(warning)
    else:
        parts += format_caveats(fit.caveats)
    if full or not is_auto:
        return [*parts, build_preamble(fit.study, fit.model, fit.findings), *build_fit_tables(fit)]
    if has_contrasts:
        parts.append(build_effects_table(fit))
    if len(fit.dropout):
        parts.append(_build_dropout_table(fit))
    parts.append(build_key_estimates_table(fit))
    parts.append(build_preamble(fit.study, fit.model, fit.findings, has_model_line=False))
    return parts


def format_convergence_warning(fit: Fit) -> str:
    """Return why the chains of `fit` failed their diagnostics, or '' if they converged."""
    return "" if fit.diagnostics.ok else fit.diagnostics.convergence_verdict


def build_diagnostics_record(fit: Fit) -> dict[str, Any]:
    """Return the `diagnostics` object of JSON output."""
    diagnostics = fit.diagnostics
    return {
        "ok": diagnostics.ok,
        "fits_data": diagnostics.fits_data,
        **serialize_attributes(diagnostics, DIAGNOSTICS),  # the same keys as in a saved fit
        "verdict": diagnostics.verdict,
    }


def build_fit_record(fit: Fit) -> dict[str, Any]:
    """Return the JSON record of `fit`. Settings that only NUTS uses are None for Metropolis."""
    settings = fit.posterior.settings
    is_metropolis = settings.method == METROPOLIS
    return build_preamble_record(fit.study, fit.model, fit.findings, fit.is_outlier) | {
        "answer": [*write_answer_with_caveats(fit), *describe_growth(fit)],
        "effects": to_records(fit.effects),
        "seed": settings.seed,
        "sampler": {
            "program": fit.posterior.program,
            "method": settings.method,
            "chains": settings.chains,
            "draws": settings.draws,
            "warmup": None if is_metropolis else settings.warmup,
            "adapt_delta": None if is_metropolis else settings.adapt_delta,
        },
        "estimates": to_records(fit.estimates),
        "contrasts": to_records(fit.contrasts),
        "outliers": to_records(fit.outliers),
        "dropout": to_records(fit.dropout),
        "diagnostics": build_diagnostics_record(fit),
    }


def _build_fit_frame(fit: Fit) -> pd.DataFrame:
    """Return the rows of CSV output: those of `fit`, then those at its further dropout effects."""
    frame = fit.table_with_effects
    if len(fit.dropout):
        first_effect = fit.dropout["dropout_effect"].iloc[0]
        other_rows = fit.dropout[fit.dropout["dropout_effect"] != first_effect]
        other_rows = other_rows.drop(columns="ok").assign(leads=False)
        frame = pd.concat([frame.assign(dropout_effect=first_effect), other_rows])
    return frame.assign(left_out=fit.study.count_left_out(fit.is_outlier))


def build_fit_document(fit: Fit, full: bool = False) -> Document:
    """Return the output for `fit`. With `full`, the auto variant also prints every estimate."""
    return Document(
        build_parts=lambda: _build_fit_parts(fit, full),
        frame=_build_fit_frame(fit),
        build_record=lambda: build_fit_record(fit),
        notes=fit.notes,
        verdict=fit.diagnostics.verdict,
        is_ok=fit.diagnostics.ok,
        caveats=fit.caveats,
    )
