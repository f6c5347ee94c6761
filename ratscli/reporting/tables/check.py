"""The output of `rats check`: the data that were read, and the model that would be fitted."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from ratscli.common.options import FitOptions
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.model import Model
from ratscli.reporting.tables.document import DefinitionList, Document, Part, Table, format_caveats
from ratscli.reporting.tables.preamble import (
    build_preamble_record,
    format_data_summary,
    format_prior_summary,
    list_exclusion_items,
    list_finding_items,
    prevent_breaks_in_clauses,
)
from ratscli.reporting.tables.study_record import build_study_record
from ratscli.reporting.wording.findings import describe_selection, iter_open_questions
from ratscli.reporting.wording.fit_caveats import find_design_caveats
from ratscli.reporting.wording.formulas import (
    describe_lme4_omissions,
    format_equation,
    format_lme4_formula,
)
from ratscli.reporting.wording.model_description import describe_model
from ratscli.reporting.wording.notes import describe_redundant_clusters
from ratscli.reporting.wording.numbers import format_input_number
from ratscli.selection.select import Selection

MAX_LISTED_TIMES = 12  # visits of a schedule; of a longer one, only the ends are listed


def _describe_schedule(study: Study) -> str:
    """Return the visit times or, without a shared schedule, the range of visits per subject."""
    if study.schedule is None:
        counts = study.row_counts
        return f"no shared schedule; {counts.min()} to {counts.max()} visits a subject"
    times = [format_input_number(time) for time in study.schedule]
    if len(times) > MAX_LISTED_TIMES:
        return f"{', '.join(times[:6])}, ..., {', '.join(times[-3:])} ({len(times)} times)"
    return ", ".join(times)


def _count_by_group(study: Study) -> pd.DataFrame:
    """Return each group's counts of subjects, observations, missing values and dropouts.

    A study without groups gets one row of totals, whose `group` is None.
    """
    record = build_study_record(study)
    totals = {key: record[key] for key in ("subjects", "observations", "missing", "dropouts")}
    return pd.DataFrame(record["groups"] or [{"group": None} | totals])


def _build_data_list(study: Study) -> DefinitionList:
    """Return lines on the layout, columns, size, exclusions and visit times of `study`."""
    roles = ", ".join(f"{role} = {name}" for role, name in asdict(study.names).items() if name)
    items = [
        ("Layout", study.layout),
        ("Columns", roles),
        ("Data", format_data_summary(study)),
        *list_exclusion_items(study),
        ("Times", _describe_schedule(study)),
    ]
    return DefinitionList(items)


def _build_counts_table(study: Study) -> Table:
    """Return a table of each group's counts of subjects, measurements and dropouts."""
    group_counts = _count_by_group(study)
    rows = [
        [label or "all", *(f"{number:,}" for number in counts)]
        for label, *counts in group_counts.itertuples(index=False)
    ]
    return Table(list(group_counts.columns), rows)


def build_check_parts(
    study: Study, model: Model, findings: Sequence[str], pending_choices: Sequence[str] = ()
) -> list[Part]:
    """Return a description of `study`, its counts by group, and a description of `model`.

    `findings` is what model selection found, and `pending_choices` what it leaves to the fit.
    """
    model_items = [
        ("Model", describe_model(study, model)),
        ("Equation", prevent_breaks_in_clauses(format_equation(model))),
        *list_finding_items(findings),
    ]
    if pending_choices:
        model_items.append(("To choose", "; ".join(pending_choices)))
    formula = format_lme4_formula(study, model)
    if omissions := describe_lme4_omissions(model):
        formula += f"  # without {omissions}"
    model_items.append(("lme4", formula))
    if study.groups:
        model_items.append(("Control", study.groups[model.groups.control]))
    model_items.append(("Priors", format_prior_summary(study, model)))
    return [_build_data_list(study), _build_counts_table(study), DefinitionList(model_items)]


def build_check_document(selection: Selection, design: Design, options: FitOptions) -> Document:
    """Return the output for the study in `selection` and the model in `design`, under `options`."""
    study, model, is_outlier = selection.study, design.model, selection.is_outlier
    findings = describe_selection(selection)
    pending_choices = [*iter_open_questions(model)] if selection.variant.is_adaptive else []
    caveats = find_design_caveats(selection, design, options)
    return Document(
        build_parts=lambda: [
            *build_check_parts(study, model, findings, pending_choices),
            *format_caveats(caveats),
        ],
        frame=_count_by_group(study).assign(left_out=study.count_left_out(is_outlier)),
        build_record=lambda: {
            **build_preamble_record(study, model, findings, is_outlier),
            "to_choose": pending_choices,
        },
        notes=[*study.notes, *describe_redundant_clusters(study)],
        caveats=caveats,
    )
