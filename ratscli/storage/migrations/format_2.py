"""Migrate a saved fit from format 2 to 3, which adds caveats, point estimates and new options."""

import re
from dataclasses import replace
from typing import Any

import pandas as pd

from ratscli.posterior.summaries import add_point_estimate, is_ratio_or_time
from ratscli.reporting.wording.fit_caveats import find_baseline_caveats
from ratscli.reporting.wording.misfits import NO_REMEDY
from ratscli.reporting.wording.study_caveats import Caveat, find_attrition_caveats
from ratscli.results.fit import Fit

# For each type of a model's parts, its new keys, with the values that leave the model unchanged.
_NEW_KEYS: dict[str, dict[str, Any]] = {
    "model": {"randomization": None},
    "groups": {"start": None},
    "smooth_curve": {"visits": []},
    "spline": {"corner": None},
    "censoring": {"clips_predictions": False},
}
# Keys that format 3 requires and that an earlier file may lack, with the values that it implies.
_OPTIONAL_KEYS: dict[str, dict[str, Any]] = {
    "study": {"left_out": [], "baseline": None, "upper_limit": None},
    "settings": {"method": "nuts", "effort": 1},
    "diagnostics": {"method": "nuts"},
}
_CONFOUNDING_PATTERN = r".* was not taken as a cluster\. Each .* is in a single (.*), so the two"
# The notes of format 2 that are caveats in format 3.
_CAVEAT_PATTERNS = {
    "confounded_cluster": _CONFOUNDING_PATTERN,
    "values_set_aside": "Set aside",
    "misfit": "The residuals |Neighbouring residuals |Some groups are noisier|Subjects vary more"
    "|Far from their curves:",
}
_DROPOUT_PATTERN = r"[\d,]+ of [\d,]+ subjects left before the end"


def migrate_format_2_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` with the keys of format 3. `complete_format_2_fit` adds what needs draws."""
    notes, caveats, confounders, groups = [], [], [], record["study"]["groups"]
    for note in record["notes"]:
        code = next((c for c, pattern in _CAVEAT_PATTERNS.items() if re.match(pattern, note)), None)
        if code:
            caveats.append(
                [code, note + NO_REMEDY if code == "misfit" and "--" not in note else note]
            )
        elif not re.match(_DROPOUT_PATTERN, note):
            notes.append(note)
        if match := re.match(_CONFOUNDING_PATTERN, note):
            confounders.append([match[1], groups, [*range(len(groups))]])
    added = {"notes": notes, "caveats": caveats, "confounders": confounders, "deaths": []}
    added |= {name: defaults | record[name] for name, defaults in _OPTIONAL_KEYS.items()}
    return record | added | {"model": _add_new_keys(record["model"])}


def _add_new_keys(value: Any) -> Any:
    """Return the saved model part `value`, with the defaults in _NEW_KEYS added at every depth."""
    if not isinstance(value, dict):
        return value
    defaults = _NEW_KEYS.get(value["type"], {}) if "type" in value else {}
    return defaults | {key: _add_new_keys(item) for key, item in value.items()}


def complete_format_2_fit(fit: Fit) -> Fit:
    """Return `fit` with its tables' point estimates, and the caveats that its study implies."""
    skewed_names = {
        quantity.name for quantity in fit.posterior.compute_quantities() if quantity.is_skewed
    }

    def add_estimates(table: pd.DataFrame) -> pd.DataFrame:
        if table.empty:
            return table
        is_skewed = table["name"].isin(skewed_names) | table["name"].map(is_ratio_or_time)
        table = table.assign(**add_point_estimate(table, is_skewed))
        return table.assign(mcse=table["mcse"].where(table["sd"].notna()))

    models_dropout = fit.model.dropout and fit.model.dropout.effect
    caveats: list[Caveat] = [
        *find_attrition_caveats(fit.study, None if models_dropout else ""),
        *find_baseline_caveats(fit.posterior),
        *fit.caveats,
    ]
    table, dropout = add_estimates(fit.table), add_estimates(fit.dropout)
    return replace(fit, table=table, dropout=dropout, caveats=caveats)
