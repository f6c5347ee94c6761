"""Convert a fit to the tree of netCDF groups that is saved, which docs/results.md describes."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ratscli.common.version import __version__
from ratscli.data.study import Factor, Study
from ratscli.results.fit import Fit, require_fit
from ratscli.sampling.posterior import Posterior
from ratscli.storage import schema
from ratscli.storage.arviz_groups import (
    SAMPLE_DIMENSIONS,
    add_sample_coordinates,
    build_posterior_group,
    build_sample_stats_group,
)
from ratscli.storage.schema import serialize_attributes, serialize_value


def to_datatree(fit: Fit) -> xr.DataTree:
    """Convert a fit to the form that ArviZ takes, which is also what `save` writes.

    Args:
        fit: The fit to convert.

    Returns:
        A tree whose group `posterior` has the draws of the table's rows, in the user's units.
    """
    require_fit(fit)
    posterior, study = fit.posterior, fit.study
    attributes = {
        "rats_format_version": schema.FORMAT_VERSION,
        "rats_version": __version__,
        "cmdstan_version": posterior.cmdstan_version,
        **{f"{name}_version": version(name) for name in ("cmdstanpy", "arviz_stats", "numpy")},
        "variant": fit.model.variant,
        "seed": posterior.settings.seed,
        "rats_record": json.dumps(_build_record(fit)),
    }
    if posterior.program:
        attributes["stan_program"] = posterior.program
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs=attributes),
            "posterior": build_posterior_group(posterior),
            "sample_stats": build_sample_stats_group(posterior),
            "observed_data": xr.Dataset({"response": ("measurement", study.response)}),
            "constant_data": _build_constant_group(study),
            "standardised": _build_standardized_group(posterior),
        }
    )


def _build_record(fit: Fit) -> dict[str, Any]:
    """Return all of `fit` but its large arrays, as types that JSON can hold."""
    study = fit.study
    return {
        "source": fit.source,
        "options": fit.options,
        "study": serialize_attributes(study, schema.STUDY),
        "names": serialize_attributes(study.names, schema.COLUMN_NAMES),
        "covariates": {name: _get_levels(column) for name, column in study.covariates.items()},
        "factors": _serialize_factors(study.factors),
        "confounders": _serialize_factors(study.confounders),
        "deaths": [[death.subject, death.time, death.is_culled] for death in study.deaths],
        "caveats": [[caveat.code, caveat.message] for caveat in fit.caveats],
        "clusters": [factor.name for factor in study.clusters],
        "model": serialize_value(fit.model),
        "settings": serialize_attributes(fit.posterior.settings, schema.SAMPLER_SETTINGS),
        "diagnostics": serialize_attributes(fit.diagnostics, schema.DIAGNOSTICS),
        "wild": np.flatnonzero(fit.is_outlier).tolist(),
        "findings": fit.findings,
        "notes": fit.notes,
        "table": _serialize_frame(fit.table),
        "outliers": _serialize_frame(fit.outliers),
        "dropout": _serialize_frame(fit.dropout),
    }


def _get_levels(column: pd.Series) -> list[str] | None:
    """Return the levels of a categorical `column`, or None for a numeric one."""
    return list(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else None


def _serialize_factors(factors: Sequence[Factor]) -> list[list[Any]]:
    return [[factor.name, factor.levels, factor.codes.tolist()] for factor in factors]


def _serialize_frame(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """Return `frame` as a list for each column, with None for a missing value."""
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def _build_constant_group(study: Study) -> xr.Dataset:
    """Return the times, subjects, clusters and covariates of `study`, with labels as codes."""
    variables: dict[str, Any] = {
        "time": ("measurement", study.time),
        "subject_index": ("measurement", study.subject),
        "group_index": ("subject", study.subject_group),
        "subject": ("subject", study.subjects.to_numpy(dtype=object)),
    }
    for index, factor in enumerate(study.clusters):
        variables[f"cluster_{index}"] = ("subject", factor.codes)
        labels = np.array(factor.levels, object)
        variables[f"cluster_{index}_label"] = (f"cluster_{index}_level", labels)
    for index, (_, column) in enumerate(study.covariates.items()):
        values = column if _get_levels(column) is None else column.cat.codes
        variables[f"covariate_{index}"] = ("measurement", values.to_numpy())
    return xr.Dataset(variables)


def _build_standardized_group(posterior: Posterior) -> xr.Dataset:
    """Return the draws of the standardized parameters, from which `load` restores `posterior`."""
    variables = {}
    for name, values in posterior.draws.items():
        dimensions = (*SAMPLE_DIMENSIONS, *(f"{name}_{axis}" for axis in range(1, values.ndim)))
        variables[name] = (dimensions, posterior.split_by_chain(values))
    return add_sample_coordinates(xr.Dataset(variables))
