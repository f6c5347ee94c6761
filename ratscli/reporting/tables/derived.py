"""Output that is derived from a fit's draws: subjects, prior sensitivity and predictions."""

from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd

from ratscli.posterior.conditioning.conditioner import Conditioner
from ratscli.posterior.sensitivity import SENSITIVITY_THRESHOLD
from ratscli.reporting.tables.answer_phrases import join_clauses
from ratscli.reporting.tables.cells import (
    SUMMARY_HEADERS,
    add_extrapolation_marker,
    build_sections,
    format_group_heading,
    list_marker_footnotes,
)
from ratscli.reporting.tables.document import Document, Row, Table, format_caveats, to_records
from ratscli.reporting.tables.fit import build_diagnostics_record, format_convergence_warning
from ratscli.reporting.wording.limits import describe_limits, format_limits
from ratscli.reporting.wording.meanings import describe_subject_parameters
from ratscli.reporting.wording.numbers import format_input_number, format_summary_cells
from ratscli.reporting.wording.phrases import get_average_name
from ratscli.results.fit import Fit


def _build_derived_document(
    fit: Fit,
    json_key: str,
    frame: pd.DataFrame,
    build_table: Callable[[Fit, pd.DataFrame], Table],
    notes: Sequence[str] = (),
) -> Document:
    """Return the output for `frame`, a result derived from `fit`, with the fit's diagnostics.

    Text output shows `build_table(fit, frame)`, and JSON has the rows under `json_key`.
    """
    return Document(
        build_parts=lambda: [build_table(fit, frame), *format_caveats(fit.caveats)],
        frame=frame,
        build_record=lambda: {
            "variant": fit.model.variant,
            json_key: to_records(frame),
            "diagnostics": build_diagnostics_record(fit),
        },
        notes=notes,
        verdict=format_convergence_warning(fit),
        is_ok=fit.diagnostics.ok,
        caveats=fit.caveats,
    )


def _compute_derived_ess(fit: Fit) -> float:
    """Return a derived quantity's effective sample size: the fit's lowest, or the draws it uses."""
    return min(Conditioner.from_posterior(fit.posterior).draw_count, fit.diagnostics.min_ess_bulk)


def _build_subjects_table(fit: Fit, subjects: pd.DataFrame) -> Table:
    """Return `subjects`, a result of `Fit.subjects`, with a section for each group."""
    rows, ess = to_records(subjects), _compute_derived_ess(fit)
    sections = build_sections(
        rows,
        lambda row: format_group_heading(fit, row),
        lambda row: [row["subject"], row["name"], *format_summary_cells(row, ess)],
    )
    meanings = describe_subject_parameters(fit.study, fit.model, fit.model.origin)
    legend = " ".join(f"{name}: {meaning}." for name, meaning in meanings.items())
    return Table(
        [fit.study.names.subject, "name", *SUMMARY_HEADERS],
        sections,
        text_column_count=2,
        footnotes=[legend, *list_marker_footnotes(rows)],
    )


def build_subjects_document(fit: Fit) -> Document:
    """Return the output of `rats show --subjects`: the parameters of each subject's curve."""
    return _build_derived_document(fit, "subjects", fit.subjects(), _build_subjects_table)


def build_sensitivity_table(fit: Fit, sensitivity: pd.DataFrame) -> Table:
    """Return `sensitivity`, a result of `Fit.sensitivity`, with a section for each group."""

    def format_cells(row: Row) -> list[str]:
        verdict = "sensitive to the prior" if row["leans_on_prior"] else "not sensitive"
        return [row["name"], verdict, f"{row['sensitivity']:.2f}"]

    footnote = (
        "Sensitivity is how far the posterior moves when the prior is raised to a power. "
        f"An estimate is sensitive from {SENSITIVITY_THRESHOLD} up, or when the data barely narrow "
        "a flat prior. Then check that you believe the prior, or set your own with --priors."
    )
    sections = build_sections(
        to_records(sensitivity), lambda row: format_group_heading(fit, row), format_cells
    )
    headers = ["name", "verdict", "sensitivity"]
    return Table(headers, sections, text_column_count=2, footnotes=[footnote])


def build_sensitivity_document(fit: Fit) -> Document:
    """Return the output of `rats show --sensitivity`: each estimate's sensitivity to the prior."""
    return _build_derived_document(fit, "sensitivity", fit.sensitivity(), build_sensitivity_table)


def _format_prediction_heading(fit: Fit, row: Row, estimand: str) -> str:
    """Return what `row` predicts: a group's `estimand` curve, a new subject or a known subject."""
    names, clusters = fit.study.names, fit.model.clusters
    if row["kind"] == "population":
        average = get_average_name(fit.model, estimand)
        heading = f"population: the {average} curve of {names.response}"
    elif row["kind"] == "new":
        heading = f"new: the {names.response} of a subject that has not been seen"
        if clusters:
            new_cluster = f"a new {' and '.join(clusters.names)}"
            heading += f", in {row.get('cluster', new_cluster)}"
    else:
        heading = f"subject: the {names.response} of {names.subject} {row['subject']}"
    return join_clauses(heading, format_group_heading(fit, row))


def _build_predictions_table(fit: Fit, predictions: pd.DataFrame, estimand: str) -> Table:
    """Return `predictions`, a result of `Fit.predict`, with a section for each curve."""
    rows, ess = to_records(predictions), _compute_derived_ess(fit)

    def format_cells(row: Row) -> list[str]:
        time = add_extrapolation_marker(format_input_number(row["time"]), row)
        return [time, *format_summary_cells(row, ess)]

    sections = build_sections(
        rows, lambda row: _format_prediction_heading(fit, row, estimand), format_cells
    )
    footnotes = list_marker_footnotes(rows)
    if predictions["extrapolated"].any():
        footnotes.append("^ Extrapolated: outside the times at which its group was measured.")
    for side, limit in format_limits(fit.study).items():
        if (predictions[["q2.5", "q97.5"]] == fit.study.limits[side > 0]).any(axis=None):
            footnotes.append(f"A prediction of {limit} means {describe_limits(fit.study)[side]}.")
    return Table([fit.study.names.time, *SUMMARY_HEADERS], sections, footnotes=footnotes)


def build_predictions_document(
    fit: Fit, predictions: pd.DataFrame, estimand: str = "typical"
) -> Document:
    """Return the output of `rats predict`, for the `predictions` that `Fit.predict` returned."""
    notes = list(predictions.attrs.get("notes", ()))
    kinds = predictions["kind"]
    if kinds.eq("population").sum() > kinds.eq("new").sum():
        notes.append("This model predicts measurements only at the scheduled times.")
    build_table = partial(_build_predictions_table, estimand=estimand)
    return _build_derived_document(fit, "predictions", predictions, build_table, notes)
