"""The results of the residual checks in words: for the verdict, as caveats, and as notes."""

from collections.abc import Iterator

import numpy as np

from ratscli.common.formatting import format_list
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.specification.growth import format_exclusion_options
from ratscli.posterior.checks.misfit import Misfit, ResidualCheck
from ratscli.reporting.wording.outliers import build_outlier_table, format_outliers
from ratscli.reporting.wording.remedies import Remedies
from ratscli.reporting.wording.study_caveats import Caveat

NO_REMEDY = " No option remedies that for this study, so the intervals may be too narrow."


def describe_misfit(design: Design, misfit: Misfit) -> str:
    """Return `misfit` of the model in `design` as a clause, for the verdict."""
    return {
        "curvature": (
            f"the residuals curve, so the {design.model.curve.shape} shape misses the data"
        ),
        "serial_correlation": "neighbouring residuals are alike",
        "growing_noise": f"the residuals spread out as {design.study.names.response} grows",
        "group_noise": "some groups are noisier than others",
        "group_spread": "subjects vary more in some groups",
        "constant_groups": "some groups do not vary",
        "outliers": "some values are far from their curves",
    }[misfit.kind]


def iter_misfit_caveats(
    design: Design, check: ResidualCheck, remedies: Remedies
) -> Iterator[Caveat]:
    """Yield a caveat for each misfit in `check`, with any options that would remedy it."""
    study = design.study
    for misfit in check.misfits:
        if misfit.kind == "constant_groups":
            statement, advice = _describe_constant_groups(study)
        elif misfit.kind == "outliers":
            statement = f"Far from their curves: {_format_outlier_rows(study, check)}."
            advice = remedies.format_advice(
                misfit.remedies, "If they are errors, correct them or try"
            )
        else:
            clause = describe_misfit(design, misfit)
            statement = f"{clause[0].upper()}{clause[1:]}."
            advice = remedies.format_advice(misfit.remedies)
        yield Caveat("misfit", statement + (advice or NO_REMEDY))


def iter_outlier_notes(design: Design, check: ResidualCheck) -> Iterator[str]:
    """Yield a note on the outlying rows in `check`, unless they already have a caveat."""
    if not len(check.outlier_rows) or any(misfit.kind == "outliers" for misfit in check.misfits):
        return
    rows = _format_outlier_rows(design.study, check)
    if design.model.tails:
        yield f"Treated as outliers: {rows}."
    else:
        yield f"Far from their curves, but too few to matter: {rows}."


def _format_outlier_rows(study: Study, check: ResidualCheck) -> str:
    return format_outliers(study, build_outlier_table(study, check.outlier_rows))


def _describe_constant_groups(study: Study) -> tuple[str, str]:
    """Return a sentence on the groups that do not vary, and advice if two other groups remain."""
    labels = study.constant_groups
    statement = (
        f"All subjects of {format_list(labels)} have the same values, so the SDs are pooled over "
        "groups."
    )
    if len(study.groups) < len(labels) + 2:
        return statement, ""
    is_constant = np.isin(study.groups, labels)[study.subject_group]
    return (
        statement,
        f" To compare the others, pass {format_exclusion_options(study, is_constant)}.",
    )
