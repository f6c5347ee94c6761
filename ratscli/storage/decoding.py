"""Restore a fit from the tree of netCDF groups in a saved file, of any released format."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ratscli.common.arrays import Floats
from ratscli.data.study import ColumnNames, Death, Factor, Study
from ratscli.model.design import Design
from ratscli.reporting.wording.study_caveats import Caveat
from ratscli.results.fit import Fit
from ratscli.sampling.diagnostics import Diagnostics
from ratscli.sampling.posterior import Posterior
from ratscli.sampling.settings import SamplerSettings
from ratscli.storage import schema
from ratscli.storage.arviz_groups import SAMPLER_STAT_NAMES
from ratscli.storage.migrations.format_1 import (
    migrate_format_1_draws,
    migrate_format_1_record,
    verify_format_1_table,
)
from ratscli.storage.migrations.format_2 import complete_format_2_fit, migrate_format_2_record
from ratscli.storage.schema import deserialize_attributes, deserialize_value

# The numeric columns of a table that may be entirely missing, so that JSON loses their type.
_FLOAT_COLUMNS = ["mean", "sd", "mcse", "p_positive", "time", "r_hat", "ess_bulk", "ess_tail"]


def from_datatree(tree: xr.DataTree) -> Fit:
    """Return the fit in `tree`, migrated to the current format.

    A tree that is damaged raises KeyError, TypeError or ValueError.
    """
    record, version = json.loads(tree.attrs["rats_record"]), tree.attrs["rats_format_version"]
    if version < 2:
        verify_format_1_table(record["table"], tree["posterior"].to_dataset())
        record = migrate_format_1_record(record)
    if version < 3:
        record = migrate_format_2_record(record)
    study, model = _read_study(tree, record), deserialize_value(record["model"])
    draws = {
        str(name): _merge_chains(array) for name, array in tree["standardised"].data_vars.items()
    }
    if version < 2:
        draws = migrate_format_1_draws(Design(model, study), draws)
    stats, is_outlier = tree["sample_stats"], np.isin(np.arange(len(study.time)), record["wild"])
    posterior = Posterior(
        study=study.select_rows(~is_outlier),
        model=model,
        draws=draws,
        sampler_stats={
            stan_name: _merge_chains(stats[name])
            for stan_name, name in SAMPLER_STAT_NAMES.items()
            if name in stats
        },
        settings=SamplerSettings(
            **deserialize_attributes(record["settings"], schema.SAMPLER_SETTINGS)
        ),
        cmdstan_version=tree.attrs["cmdstan_version"],
        program=tree.attrs.get("stan_program"),
    )
    fit = Fit(
        posterior=posterior,
        study=study,
        is_outlier=is_outlier,
        table=_read_frame(record["table"]),
        diagnostics=Diagnostics(
            **deserialize_attributes(record["diagnostics"], schema.DIAGNOSTICS)
        ),
        findings=record["findings"],
        caveats=[Caveat(code=code, message=message) for code, message in record["caveats"]],
        notes=record["notes"],
        outliers=_read_frame(record["outliers"]),
        dropout=_read_frame(record["dropout"]),
        source=record["source"],
        options=record["options"],
    )
    return complete_format_2_fit(fit) if version < 3 else fit


def _read_study(tree: xr.DataTree, record: dict[str, Any]) -> Study:
    """Return the study whose arrays are in `tree`, and whose other attributes are in `record`."""
    constants = tree["constant_data"]
    covariates = pd.DataFrame(index=pd.RangeIndex(constants.sizes["measurement"]))
    for index, (name, levels) in enumerate(record["covariates"].items()):
        values = constants[f"covariate_{index}"].to_numpy()
        covariates[name] = values if levels is None else pd.Categorical.from_codes(values, levels)
    clusters = tuple(
        Factor(
            name=name,
            levels=tuple(constants[f"cluster_{index}_label"].to_numpy().tolist()),
            codes=constants[f"cluster_{index}"].to_numpy(),
        )
        for index, name in enumerate(record["clusters"])
    )
    return Study(
        names=ColumnNames(**deserialize_attributes(record["names"], schema.COLUMN_NAMES)),
        subjects=pd.Index(constants["subject"].to_numpy(), dtype=str),
        subject_group=constants["group_index"].to_numpy(),
        subject=constants["subject_index"].to_numpy(),
        time=constants["time"].to_numpy(),
        response=tree["observed_data"]["response"].to_numpy(),
        covariates=covariates,
        factors=_read_factors(record["factors"]),
        confounders=_read_factors(record["confounders"]),
        deaths=tuple(
            Death(subject=subject, time=time, is_culled=is_culled)
            for subject, time, is_culled in record["deaths"]
        ),
        clusters=clusters,
        **deserialize_attributes(record["study"], schema.STUDY),
    )


def _read_factors(records: list[list[Any]]) -> tuple[Factor, ...]:
    return tuple(
        Factor(name=name, levels=tuple(levels), codes=np.array(codes))
        for name, levels, codes in records
    )


def _read_frame(columns: dict[str, list[Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    return frame.astype(dict.fromkeys(frame.columns.intersection(_FLOAT_COLUMNS), float))


def _merge_chains(array: Any) -> Floats:
    """Return `array`, given as [chain, draw, ...], as floats with the chains one after another."""
    return array.to_numpy().reshape(-1, *array.shape[2:]).astype(float, copy=False)
