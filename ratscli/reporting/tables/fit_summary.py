"""The short tables that the auto variant prints, which fit on one screen with the answer."""

import pandas as pd

from ratscli.reporting.tables.answer import MAX_DESCRIBED_EFFECTS
from ratscli.reporting.tables.cells import (
    ESTIMATE_HEADERS,
    add_extrapolation_marker,
    add_prior_marker,
    build_sections,
    format_group_pair,
    format_probability_cell,
    is_confounded,
)
from ratscli.reporting.tables.document import Row, Table, to_records
from ratscli.reporting.wording.numbers import format_estimate_cells
from ratscli.reporting.wording.phrases import format_group_phrase
from ratscli.results.fit import Fit

_PRIOR_FOOTNOTE = "* It rests on the prior."


def _select_summary_effects(fit: Fit) -> pd.DataFrame:
    """Return the effects that the answer states and, for a few groups, slope and level effects."""
    if fit.effects["group"].nunique() > MAX_DESCRIBED_EFFECTS:
        return fit.effects
    names = ["level_ratio"] if fit.model.scales.log else []
    if not fit.study.log:
        names += ["slope", "level"]
    contrasts = fit.contrast(names, pairs="within")
    return pd.concat([fit.effects, contrasts[contrasts["name"].isin(names)]])


def build_effects_table(fit: Fit) -> Table:
    """Return a compact table of the key effects between groups, with a section per measure."""

    def format_cells(row: Row) -> list[str]:
        return [
            add_extrapolation_marker(add_prior_marker(format_group_pair(row), row), row),
            *format_estimate_cells(row),
            format_probability_cell(row, is_confounded(fit.study, row)),
        ]

    effects = _select_summary_effects(fit)
    sections = build_sections(
        to_records(effects), lambda row: f"{row['name']}: {row['meaning']}", format_cells
    )
    footnotes = []
    if effects["rests_on_prior"].any():
        footnotes.append(_PRIOR_FOOTNOTE)
    if effects["extrapolated"].any():
        footnotes.append("^ It is extrapolated beyond the data.")
    headers = [str(fit.study.names.group), *ESTIMATE_HEADERS, "P(higher)"]
    return Table(headers, sections, footnotes=footnotes, is_compact=True)


def build_key_estimates_table(fit: Fit) -> Table:
    """Return the control's alpha0, sigma and r, preceded by the slope if there is one group."""

    def format_cells(row: Row) -> list[str]:
        meaning = row["meaning"]
        if not pd.isna(row["group"]):
            meaning += f" in {format_group_phrase(fit.study, row['group'])}"
        return [add_prior_marker(row["name"], row), meaning, *format_estimate_cells(row)]

    names = ["alpha0", "sigma", "r"]
    if fit.model.groups.count < 2:
        names.insert(0, "mu_beta[2]")
    control = fit.posterior.group_labels[fit.model.groups.control]
    rows = [
        row
        for row in to_records(fit.estimates)
        if row["name"] in names and (pd.isna(row["group"]) or row["group"] == control)
    ]
    rows.sort(key=lambda row: names.index(row["name"]))
    footnotes = []
    if any(row["rests_on_prior"] for row in rows):
        footnotes.append(_PRIOR_FOOTNOTE)
    if geometric_mean := fit.model.scales.geometric_mean:
        footnotes.append(f"sigma is that where {fit.study.names.response} is {geometric_mean:.4g}.")
    footnotes.append("--full gives every estimate.")
    return Table(
        ["name", "meaning", *ESTIMATE_HEADERS],
        [format_cells(row) for row in rows],
        text_column_count=2,
        wrap_column_index=1,
        footnotes=[" ".join(footnotes)],
    )
