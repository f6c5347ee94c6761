"""The summarize stage: build a `Fit`, with its table, findings, caveats and notes."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ratscli.common.options import FitOptions
from ratscli.model.specification.build import get_dropout_effects
from ratscli.posterior.checks.misfit import check_residuals
from ratscli.posterior.summaries import build_summary_table
from ratscli.reporting.wording.findings import describe_selection, iter_posterior_findings
from ratscli.reporting.wording.fit_caveats import find_baseline_caveats, find_design_caveats
from ratscli.reporting.wording.meanings import describe_quantities
from ratscli.reporting.wording.misfits import (
    describe_misfit,
    iter_misfit_caveats,
    iter_outlier_notes,
)
from ratscli.reporting.wording.notes import describe_retries, iter_fit_notes
from ratscli.reporting.wording.outliers import build_outlier_table
from ratscli.reporting.wording.remedies import Remedies
from ratscli.results.fit import Fit
from ratscli.sampling.sample import SamplingResult
from ratscli.selection.select import Selection


def summarize_fit(
    selection: Selection, results: Sequence[SamplingResult], options: FitOptions, source: str | None
) -> Fit:
    """Return the fit of `selection` with the user's `options`, whose data came from `source`.

    `results` has one element for each value of --dropout-effect, and so usually one. The fit is
    that of the first, and its diagnostics are those of the first that did not converge, if any.
    """
    study, posterior = selection.study, results[0].posterior
    design, table = posterior.design, _build_table(results[0])
    check = check_residuals(posterior)
    diagnostics = next(
        (r.diagnostics for r in results if not r.diagnostics.ok), results[0].diagnostics
    )
    misfits = tuple(describe_misfit(design, misfit) for misfit in check.misfits)
    findings = describe_selection(selection)
    if selection.variant.is_adaptive:
        findings += iter_posterior_findings(posterior)
    outliers = [
        build_outlier_table(study, selection.is_outlier),
        build_outlier_table(design.study, check.outlier_rows),
    ]
    # A saved fit holds its options as JSON, which cannot hold a data frame.
    has_join_frame = isinstance(options.get("join"), pd.DataFrame)
    return Fit(
        posterior=posterior,
        study=study,
        is_outlier=selection.is_outlier,
        table=table,
        diagnostics=replace(diagnostics, misfits=misfits),
        findings=findings,
        caveats=[
            *find_design_caveats(selection, design, options),
            *find_baseline_caveats(posterior),
            *iter_misfit_caveats(design, check, Remedies(design, options)),
        ],
        notes=[
            *study.notes,
            *describe_retries(results[0].retries),
            *_describe_failed_dropout_fits(results, options),
            *iter_fit_notes(study, design.model, table),
            *iter_outlier_notes(design, check),
        ],
        outliers=pd.concat(outliers, ignore_index=True),
        dropout=_build_dropout_table(results, options),
        source=source,
        options=options | {"join": "KEY"} if has_join_frame else options,
    )


def _build_table(result: SamplingResult) -> pd.DataFrame:
    """Return the summary, convergence statistics and meaning of each quantity in `result`."""
    table = build_summary_table(result.quantities, result.convergence)
    meanings = describe_quantities(
        result.posterior.study, result.posterior.model, result.quantities
    )
    table.insert(table.columns.get_loc("mean"), "meaning", meanings)
    return table


def _describe_failed_dropout_fits(
    results: Sequence[SamplingResult], options: FitOptions
) -> list[str]:
    """Return a note for each of several values of --dropout-effect whose fit did not converge."""
    if len(results) == 1:
        return []
    return [
        f"The chains did not converge with --dropout-effect {effect:g}."
        for effect, result in zip(get_dropout_effects(options), results, strict=True)
        if not result.diagnostics.ok
    ]


def _build_dropout_table(results: Sequence[SamplingResult], options: FitOptions) -> pd.DataFrame:
    """Return the slopes and contrasts at each value of --dropout-effect, if it has several."""
    if len(results) < 2:
        return pd.DataFrame()
    tables = [
        _build_table(result).assign(dropout_effect=effect, ok=result.diagnostics.ok)
        for effect, result in zip(get_dropout_effects(options), results, strict=True)
    ]
    rows = pd.concat(tables).query("name == 'mu_beta[2]' or kind == 'contrast'")
    return rows.sort_index(kind="stable").reset_index(drop=True)
