"""The titles and descriptions of the measures of `rats contrast`."""

from typing import NamedTuple

from ratscli.common.options import ContrastOptions
from ratscli.data.study import Study
from ratscli.model.factorial import INTERACTION
from ratscli.model.model import Model
from ratscli.posterior.measures.evaluation import MeasureRow
from ratscli.reporting.wording.meanings import describe_comparison, format_interaction_title
from ratscli.reporting.wording.phrases import format_response_name, get_time_unit


class MeasureWording(NamedTuple):
    """Templates, whose fields `_fill_template` lists."""

    title: str  # of a table column
    description: str


_WORDING = {
    "slope": MeasureWording(
        "Difference in gain per {unit}", "{average} {reported} gain per {unit}"
    ),
    "level": MeasureWording("Difference in {reported}", "{reported}"),
    "level_ratio": MeasureWording("Ratio of {response}", "ratio of {response}"),
    "change": MeasureWording("Difference in change", "difference in the change in {response}"),
    "change_ratio": MeasureWording(
        "Ratio of fold changes", "ratio of the fold changes in {response}"
    ),
    "change_points": MeasureWording(
        "Difference in % change", "difference in the % change in {response}"
    ),
    "interaction_ratio": MeasureWording(
        "Interaction", "ratio of ratios of the fold change in {response}"
    ),
    "tgi_pct": MeasureWording(
        "Inhibition of gain (TGI), %", "% less {response} gained (growth inhibition, TGI)"
    ),
    "inhibition_pct": MeasureWording(
        "Inhibition of rate, %", "% slower exponential growth of {response}"
    ),
    "endpoint_time": MeasureWording(
        "Reaches {endpoint} ({time})", "{time} at which {response} reaches {endpoint}"
    ),
    "delay": MeasureWording(
        "Delay to {endpoint} ({time})", "delay in {response} reaching {endpoint} ({time})"
    ),
    "synergy": MeasureWording(
        "Synergy",
        "growth of log {response} per {unit} beyond Bliss independence "
        "(negative is more inhibition)",
    ),
    "trend": MeasureWording("Trend", "change in {reported} gain per {unit}, per unit of dose"),
    "change_pct": MeasureWording("Change, %", "% change in {response}"),
    "nadir_pct": MeasureWording("Worst loss, %", "% change in {response} at its lowest"),
    "nadir_time": MeasureWording("Lowest ({time})", "{time} at which {response} is lowest"),
    "recovery_time": MeasureWording(
        "Recovered ({time})", "{time} at which {response} is back at its start"
    ),
}


def format_measure_title(name: str, study: Study, model: Model, options: ContrastOptions) -> str:
    """Return the heading of a table column of the measure `name`."""
    return _fill_template(_WORDING[name].title, study, model, options)


def describe_measure(name: str, study: Study, model: Model, options: ContrastOptions) -> str:
    """Return what the measure `name` is, without its groups or its time."""
    return _fill_template(_WORDING[name].description, study, model, options)


def describe_measure_row(
    row: MeasureRow, study: Study, model: Model, options: ContrastOptions
) -> str:
    """Return what `row` is, including how it compares its groups, but without its time."""
    text, comparison = (
        describe_measure(row.measure_name, study, model, options),
        row.groups.comparison,
    )
    if comparison and row.measure.is_factorial:
        text = describe_comparison(study, comparison, text)
    elif comparison and comparison.kind == INTERACTION:
        text = f"{format_interaction_title(comparison)}: {text}"
    if options.get("estimand") == "mean" and not model.typical_is_mean:
        text += " (of population means)"
    return text


def _fill_template(template: str, study: Study, model: Model, options: ContrastOptions) -> str:
    """Return `template` with the names in `study`, and the endpoint in `options`, filled in."""
    is_mean = options.get("estimand") == "mean" or not model.reports_back_transformed
    return template.format(
        response=study.names.response,
        reported=format_response_name(study),
        time=study.names.time,
        unit=get_time_unit(study),
        average="mean" if is_mean else "typical",
        endpoint=f"{options.get('endpoint', 0):.10g}",
    )
