"""The `posterior` and `sample_stats` groups of a saved fit, with ArviZ's names and dimensions."""

import numpy as np
import xarray as xr

from ratscli.common.arrays import Floats
from ratscli.model.factorial import INTERACTION, MAIN_EFFECT
from ratscli.model.quantities.quantity import Quantity
from ratscli.sampling.posterior import Posterior

SAMPLE_DIMENSIONS = ("chain", "draw")
# From the names of Stan's sampler columns to ArviZ's.
SAMPLER_STAT_NAMES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}
# Only some groups have these quantities, so they do not fill an array over the groups.
_OMITTED_PREFIXES = ("doubling_time", "peak_")

Coordinates = tuple[tuple[str, str], ...]  # a (dimension, label) for each axis beyond the samples


def build_posterior_group(posterior: Posterior) -> xr.Dataset:
    """Return the draws of the table's quantities, in the user's units.

    Quantities that share a name form one variable: `mu_beta[1]` is `mu_beta` at the label "1".
    The name of a contrast starts with `contrast_`.
    """
    variables: dict[str, dict[Coordinates, Floats]] = {}
    for quantity in posterior.compute_quantities():
        if quantity.name.startswith(_OMITTED_PREFIXES):
            continue
        name, _, index = quantity.name.partition("[")
        labels = _get_group_labels(quantity) | {f"{name}_index": index.removesuffix("]") or None}
        coordinates = tuple((axis, label) for axis, label in labels.items() if label is not None)
        name = name if quantity.versus is None else f"contrast_{name}"
        variables.setdefault(name, {})[coordinates] = posterior.split_by_chain(quantity.draws)
    arrays = {name: _stack_elements(elements) for name, elements in variables.items()}
    return add_sample_coordinates(xr.Dataset(arrays))


def _get_group_labels(quantity: Quantity) -> dict[str, str | None]:
    """Return the label of `quantity` along each dimension of groups or clusters.

    Quantities share a dimension only if they have the same labels along it.
    """
    if quantity.name.startswith(MAIN_EFFECT):
        return {"main_effect": f"{quantity.column}={quantity.group}"}
    if quantity.name.startswith(INTERACTION):
        return {"cell": quantity.group}
    if quantity.versus is not None or quantity.name in ("spread_ratio", "sigma_ratio"):
        return {"treatment": quantity.group}
    cluster_dimension = "recurring" if quantity.name == "label_share" else "cluster"
    return {"group": quantity.group, cluster_dimension: quantity.column}


def _stack_elements(elements: dict[Coordinates, Floats]) -> xr.DataArray:
    """Return one labelled array from [chain, draw] `elements`, which are in row-major order."""
    axes = zip(*elements, strict=True)
    coords = {axis[0][0]: list(dict.fromkeys(label for _, label in axis)) for axis in axes}
    values = np.stack(list(elements.values()), axis=-1)
    shape = (*values.shape[:2], *map(len, coords.values()))
    return xr.DataArray(values.reshape(shape), coords, (*SAMPLE_DIMENSIONS, *coords))


def build_sample_stats_group(posterior: Posterior) -> xr.Dataset:
    """Return the sampler's statistics for each draw of `posterior`."""
    stats = {SAMPLER_STAT_NAMES[name]: values for name, values in posterior.sampler_stats.items()}
    stats["diverging"] = stats["diverging"].astype(bool)
    variables = {
        name: (SAMPLE_DIMENSIONS, posterior.split_by_chain(values))
        for name, values in stats.items()
    }
    return add_sample_coordinates(xr.Dataset(variables))


def add_sample_coordinates(dataset: xr.Dataset) -> xr.Dataset:
    """Return `dataset` with its chains and draws numbered from 0, as ArviZ expects."""
    return dataset.assign_coords(
        {name: np.arange(dataset.sizes[name]) for name in SAMPLE_DIMENSIONS}
    )
