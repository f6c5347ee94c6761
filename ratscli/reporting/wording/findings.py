"""Findings: what `auto` chose before sampling and what the fit then showed, in a few words each."""

from collections.abc import Iterable, Iterator

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.formatting import format_list
from ratscli.data.study import Study
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.model import Model
from ratscli.model.terms.group_scales import center_log_sds
from ratscli.reporting.wording.outliers import format_excluded_subjects
from ratscli.sampling.posterior import Posterior
from ratscli.selection.scale import ScaleChoice
from ratscli.selection.select import Selection

# An SD is clearly positive if its 2.5% quantile is above this fraction of its median. The fraction
# is 0.05 for draws that pile up at zero.
MIN_LOWER_QUANTILE_RATIO = 0.25
MIN_LARGER_SD_PROBABILITY = 0.99  # that a group's SD is above the geometric mean of all
_EVIDENCE_SUFFIX = "clearly better"


def describe_selection(selection: Selection) -> list[str]:
    """Return the scale that `selection` chose, and what it excludes."""
    study, count = selection.study, int(selection.is_outlier.sum())
    findings = [_describe_scale(study, selection.scale)] if selection.scale else []
    if count and selection.variant.sigmoid_shape:
        findings.append(f"{format_excluded_subjects(study, selection.is_outlier)} never grew")
    elif count:
        findings.append(f"{count:,} outlier{'s' if count > 1 else ''} excluded")
    return findings


def _describe_scale(study: Study, scale: ScaleChoice) -> str:
    """Return which `scale` was chosen for the response of `study`, and why."""
    if scale.use_log:
        return f"log scale, which fits {_EVIDENCE_SUFFIX}"
    reasons = {
        "evidence": f"its log is not {_EVIDENCE_SUFFIX}",
        "score": "it is a small score",
        "negative": "it can be negative",
        "mostly_zero": "too little of it is above zero",
    }
    return f"{study.names.response}'s own scale, since {reasons[scale.reason]}"


def is_scale_chosen_by_evidence(findings: Iterable[str]) -> bool:
    """Return whether a fit's `findings` say that the marginal likelihood chose its scale.

    A saved fit records that only in its findings.
    """
    return any(finding.endswith(_EVIDENCE_SUFFIX) for finding in findings)


def iter_open_questions(model: Model) -> Iterator[str]:
    """Yield each feature whose size `model` leaves to the data, as `rats check` lists them."""
    if isinstance(model.curve, SmoothCurve):
        yield "how much the curves bend" if model.groups.count > 1 else "how much the curve bends"
    if model.subjects.basis:
        yield "how much subjects bend"
    if model.subjects.by_group:
        yield "whether subjects vary more in some groups"
    for name in model.clusters.names if model.clusters else ():
        yield f"how much one {name} differs from another"
    if model.residuals.by_group:
        yield "whether some groups are noisier"


def iter_posterior_findings(posterior: Posterior) -> Iterator[str]:
    """Yield what `posterior` shows about the bends, the clusters and the SDs of groups."""
    study, model, draws = posterior.study, posterior.model, posterior.draws
    if isinstance(model.curve, SmoothCurve):
        if _is_clearly_positive(np.linalg.norm(draws["sigma_curve"], axis=1)):
            yield "the curves bend" if model.groups.count > 1 else "the curve bends"
        else:
            yield "no clear bend on that scale" if model.scales.log else "no clear bend"
    if model.subjects.basis and _is_clearly_positive(np.sqrt(draws["Sigma"][:, 2, 2])):
        yield "subjects bend in ways of their own"
    if model.subjects.by_group and (
        groups := _format_groups_with_larger_sd(study, draws["spread"])
    ):
        yield f"subjects vary more in {groups}"
    if clusters := model.clusters:
        sd, _ = clusters.compute_sds_and_correlations(
            model.prior_context, draws, model.scales.mean_time
        )
        for name, effect_sds in zip(clusters.names, sd.swapaxes(0, 1), strict=True):
            has_effect = any(map(_is_clearly_positive, effect_sds))
            yield f"{name} {'matters' if has_effect else 'is allowed for, with no clear effect'}"
    if model.residuals.by_group and (
        groups := _format_groups_with_larger_sd(study, draws["sigma"])
    ):
        yield f"more noise in {groups}"


def _is_clearly_positive(sd: Floats) -> bool:
    """Return whether the draws of `sd` stay away from zero."""
    return bool(np.quantile(sd, 0.025) > MIN_LOWER_QUANTILE_RATIO * np.median(sd))


def _format_groups_with_larger_sd(study: Study, sd: Floats) -> str:
    """Return the groups whose `sd` [draw, group] is clearly above the geometric mean; or ''."""
    is_larger = (center_log_sds(sd.T) > 0).mean(1) > MIN_LARGER_SD_PROBABILITY
    labels = [study.groups[group] for group in np.flatnonzero(is_larger)]
    return f"{study.names.group} {format_list(labels, 4)}" if labels else ""
