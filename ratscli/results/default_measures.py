"""The measures that the report, the workbook and the forest plot show by default."""

from ratscli.common.options import ContrastOptions
from ratscli.data.parsing.response_names import is_body_weight
from ratscli.model.scales import get_clipped_response
from ratscli.posterior.measures.evaluation import resolve_measure_names
from ratscli.results.effects import is_control_multiplying, select_effect_measure
from ratscli.results.fit import Fit


def _is_inhibition_applicable(fit: Fit) -> bool:
    """Return whether measures of tumour growth inhibition suit `fit`.

    They need a log-scale fit of a response other than body weight, and a control that clearly
    grows. Only the draws show that, so the measure is evaluated: an undefined row has a note.
    """
    if not fit.model.scales.log or is_body_weight(fit.study.names.response):
        return False
    if not is_control_multiplying(fit.posterior):
        return False
    return not fit.contrast("inhibition_pct")["note"].any()


def _list_default_measures(fit: Fit) -> list[str]:
    """Return measure names: the effect that the answer states, then those that suit the curves."""
    model, study = fit.model, fit.study
    names = []
    if model.curve.is_linear:
        effect_measure = select_effect_measure(fit.posterior)
        if effect_measure == "change_points":
            names.append("change_pct")
        names.append(effect_measure)
    is_positive = get_clipped_response(study).min() > 0
    names.append("level_ratio" if model.scales.log and is_positive else "level")
    if _is_inhibition_applicable(fit):
        names += ["tgi_pct", "inhibition_pct"]
    else:
        has_peak = (fit.table["name"] == "peak_change_pct").any()
        names.append("nadir_pct" if has_peak else "slope")
    if model.groups.get_interactions(study):
        names.append("interaction_ratio" if model.scales.log else "slope")
    return names


def add_default_measures(fit: Fit, options: ContrastOptions) -> ContrastOptions:
    """Return `options` with the measures that suit `fit`, and `pairs` defaulting to 'within'.

    Return `options` unchanged if it names a measure, or if `fit` has only one group.
    """
    if "measure" in options or fit.model.groups.count < 2:
        return options
    defaults: ContrastOptions = {"pairs": "within"}
    measure_names = resolve_measure_names(options, True, _list_default_measures(fit))
    return defaults | options | {"measure": measure_names}
