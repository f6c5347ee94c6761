"""Migrate a saved fit from format 1 to format 2, with the same model and the same draws."""

import re
from typing import Any

import numpy as np
import xarray as xr

from ratscli.common.arrays import Floats
from ratscli.model.design import Design
from ratscli.model.draws import Draws
from ratscli.model.terms.dropout import Dropout
from ratscli.posterior.summaries import compute_statistics

# Format 1 saved only the variant's name, so these are the variants as they were then.
_CENTERED_VARIANTS = ("rats", "birats-indep-centred", "birats-mvn-centred", "rats-dropout")
_UNCORRELATED_VARIANTS = ("rats", "birats-indep-centred", "birats-indep", "rats-dropout")
_SIGMOID_VARIANTS = ("gompertz", "logistic")
# Format 1 recorded a misfit only as a note, which started with one of these phrases.
_MISFITS_BY_NOTE = {
    "The residuals curve:": "the residuals curve",
    "Neighbouring residuals are alike,": "neighbouring residuals are alike",
    "The residuals spread out as ": "the residuals spread out as the response grows",
    "Far from their curves:": "some values are far from their curves",
}


@np.errstate(over="ignore", invalid="ignore")
def verify_format_1_table(table: dict[str, list[Any]], posterior: xr.Dataset) -> None:
    """Raise ValueError unless each row of `table` summarizes some variable in `posterior`.

    Format 1 has checksums for its draws, but none for its table. It saves no doubling-time draws.
    """
    draw_count = posterior.sizes["chain"] * posterior.sizes["draw"]
    draws = np.hstack([array.to_numpy().reshape(draw_count, -1) for array in posterior.values()]).T
    statistics = compute_statistics(draws)
    expected_rows = np.column_stack([*statistics.values()])
    saved_rows = np.array([table[column] for column in statistics], float).T
    for name, row in zip(table["name"], saved_rows, strict=True):
        is_close = np.isclose(row, expected_rows, atol=0) | np.isnan(row)
        if name != "doubling_time" and not is_close.all(axis=1).any():
            raise ValueError(f"The saved row {name} does not match the saved draws.")


def migrate_format_1_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON `record` of a format 1 file with format 2's keys. `record` is modified."""
    model, groups, notes = record["model"], record["study"]["groups"], " ".join(record["notes"])
    for table in filter(None, (record["table"], record["dropout"])):
        _add_contrast_times(table, model)
    options = record["options"]
    if model["curve"]["kind"] != "linear":  # subjects could not bend in format 1
        options = options | {"subject_curve": "linear"}
    if match := re.search(r"Every subject starts at (\S+), which", notes):
        # Its time was not saved, so the baseline is placed just before the first visit.
        time = np.nextafter(model["scales"]["first_time"], -np.inf)
        record["study"]["baseline"] = [float(time), float(match[1])]
    diagnostics = record["diagnostics"]
    for key in ("max_r_hat", "min_ess_bulk", "min_ess_tail"):
        if None in record["table"][key.partition("_")[2]]:  # format 1 skipped a missing value
            diagnostics[key] = np.nan
    misfits = [misfit for phrase, misfit in _MISFITS_BY_NOTE.items() if phrase in notes]
    return record | {
        "factors": [[record["names"]["group"], groups, [*range(len(groups))]]] if groups else [],
        "clusters": [],
        "diagnostics": diagnostics | {"doubts": misfits},
        "findings": [],
        "wild": [],
        "model": _migrate_model(model),
        "options": options,
    }


def _add_contrast_times(table: dict[str, list[Any]], model: dict[str, Any]) -> None:
    """Add the column `time` to `table`: when each contrast of the format 1 `model` was taken."""
    times = dict.fromkeys(("level", "level_ratio"), model["contrast_time"])
    times |= dict.fromkeys(("slope", "slope_ratio", "mean_level"), model["scales"]["last_time"])
    if model["variant_name"] not in _SIGMOID_VARIANTS:  # a sigmoid's rate is a constant
        times["rate"] = model["contrast_time"]
    rows = zip(table["name"], table["kind"], strict=True)
    table["time"] = [times.get(name) if kind == "contrast" else None for name, kind in rows]


def _migrate_model(old: dict[str, Any]) -> dict[str, Any]:
    """Return the format 1 model `old`, which only names its variant, as the terms of format 2."""
    variant, scales, priors = old["variant_name"], old["scales"], old["priors"]
    residuals = {
        "birats-ar1": {"type": "ar1", "typical_gap": old["typical_gap"]},
        "birats-unstructured": {"type": "unstructured", "visits": old["schedule"]},
    }.get(variant, {"type": "independent"})
    subjects = "absorbed_subjects" if variant == "birats-unstructured" else "subjects"
    covariates = [{"type": "covariate", "growth": False, **each} for each in old["covariates"]]
    dropout = {"type": "dropout", "effect": old["dropout_effect"], "schedule": old["schedule"]}
    return {
        "type": "model",
        "variant": variant,
        "scales": scales
        | {"type": "scales", "time_sd": scales["time"], "response_sd": scales["response"]}
        | {"geometric_mean": None},
        "priors": priors
        | {
            "type": "priors",
            "named": {name: prior | {"type": "prior"} for name, prior in priors["named"].items()},
        },
        "curve": _migrate_curve(old),
        "subjects": {
            "type": "s_curve_subjects" if variant in _SIGMOID_VARIANTS else subjects,
            "correlated": variant not in _UNCORRELATED_VARIANTS,
            "shape": "linear",
            "bends": None,
            "by_group": False,
        },
        "residuals": residuals | {"by_group": old["sigma_by_group"], "pooled": False},
        "groups": {
            "type": "groups",
            "follow_up": [[scales["first_time"], scales["last_time"]]] * old["groups"],
            "control": old["control"],
            "at": old["contrast_time"],
            "baseline": None,
        },
        "covariates": {"type": "covariates", "coded": covariates} if covariates else None,
        "clusters": None,
        "tails": {"type": "student"} if variant == "birats-robust" else None,
        "censoring": {"type": "censoring"} if old["censored"] else None,
        "dropout": dropout if variant == "rats-dropout" else None,
        "noise": None,
    }


def _migrate_curve(old: dict[str, Any]) -> dict[str, Any]:
    """Return the curve term of the format 1 model `old`, with its basis written out."""
    variant, shape = old["variant_name"], old["curve"]["kind"]
    if variant in _SIGMOID_VARIANTS:
        return {
            "type": "s_curve",
            "shape": variant,
            "centred": False,
            "bends": None,
            "floor": False,
        }
    first, last = old["scales"]["first_time"], old["scales"]["last_time"]
    knots = [first, *old["curve"]["knots"], last]
    bases = {
        "quadratic": {"type": "parabola", "first": first, "last": last, "end": 0, "middle": 1},
        "spline": {
            "type": "spline",
            "knots": knots,
            "values": np.eye(len(knots))[:, 1:-1].tolist(),
        },
    }
    return {
        "type": "curve",
        "shape": shape,
        "centred": variant in _CENTERED_VARIANTS,
        "bends": bases.get(shape),
    }


def migrate_format_1_draws(design: Design, saved: Draws) -> Draws:
    """Return the `saved` draws of a format 1 fit of `design`, under the names of format 2.

    Format 1 repeats the covariates' coefficients in every group, and lacks the latent responses.
    """
    model, curve_size = design.model, len(design.model.curve.columns)
    draws = saved | {"beta": saved["beta"][:, :, :curve_size]}
    if model.covariates:
        draws["beta_covariate"] = saved["beta"][:, 0, curve_size:]
    if model.dropout:
        draws["unseen"] = _draw_missed_responses(design.with_dropout_rows, model.dropout, draws)
    return draws


def _draw_missed_responses(design: Design, dropout: Dropout, draws: Draws) -> Floats:
    """Return draws of the latent responses of `design`, as [draw, row].

    Each is normal, tilted by its probability of `dropout`. The Gumbel-max trick draws it on a grid.
    """
    model, study, rows = design.model, design.study, np.flatnonzero(design.is_latent)
    beta = model.get_coefficients(draws, study.group[rows])
    mean = model.compute_mean(
        beta, draws["effect"][:, study.subject[rows]], design.matrices[rows]
    ).T
    sigma = draws["sigma"][:, model.residuals.get_sigma_index(study.group[rows])].T
    rng, best_score, responses = np.random.default_rng(0), np.full(mean.shape, -np.inf), mean
    for z in np.linspace(-8, 8, 81):
        candidate = mean + sigma * z
        log_odds = dropout.compute_log_odds(model.scales, draws, candidate)
        score = -0.5 * z**2 - np.logaddexp(0, -log_odds) + rng.gumbel(size=mean.shape)
        responses = np.where(score > best_score, candidate, responses)
        best_score = np.maximum(best_score, score)
    return responses.T
