"""The contrasts between groups' curves that a fit's table reports."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ratscli.data.study import Study
from ratscli.model.draws import Draws
from ratscli.model.factorial import INTERACTION, MAIN_EFFECT, PAIR, GroupComparison
from ratscli.model.model import Model
from ratscli.model.quantities.curve_quantities import compute_compared_quantities
from ratscli.model.quantities.group_curve import GroupCurve, compute_log_change_contrast
from ratscli.model.quantities.peak import iter_peak_quantities
from ratscli.model.quantities.quantity import Quantity
from ratscli.model.scales import MAX_EXPONENT
from ratscli.model.terms.groups import Window


def iter_contrasts(
    study: Study, model: Model, draws: Draws, comparisons: Iterable[GroupComparison]
) -> Iterator[Quantity]:
    """Yield every contrast that `model` reports for each of `comparisons`."""

    @cache
    def get_quantities(group: int, window: Window, time: float) -> list[Quantity]:
        return compute_compared_quantities(GroupCurve(study, model, draws, group, *window), time)

    for comparison in comparisons:
        groups = [*comparison.weights]
        window, time = model.groups.get_shared_window(groups)
        by_group = [get_quantities(group, window, time) for group in groups]
        for quantities in zip(*by_group, strict=True):
            if comparison.kind == PAIR or _is_factorial(model, quantities[0].name):
                yield from _combine_quantities(comparison, quantities)
        curves = [GroupCurve(study, model, draws, group, *window) for group in groups]
        if comparison.kind == PAIR and (model.curve.is_curved or model.scales.geometric_mean):
            yield from iter_peak_quantities(*curves)
        if comparison.kind == INTERACTION and model.scales.log:
            yield from _iter_interaction_ratio(comparison, curves, time)


def _is_factorial(model: Model, name: str) -> bool:
    """Return whether main effects and interactions are reported for the quantity `name`."""
    return name in ("slope", "level") or not model.curve.is_linear


def _combine_quantities(
    comparison: GroupComparison, quantities: Sequence[Quantity]
) -> Iterator[Quantity]:
    """Yield the weighted sum of `quantities`, which has one for each group of `comparison`.

    For a pair of groups in a model of the log, also yield their ratio.
    """
    first, weights = quantities[0], np.array([*comparison.weights.values()])
    difference = replace(
        first,
        name=comparison.kind + first.name,
        draws=weights @ [quantity.draws for quantity in quantities],
        group=comparison.group,
        versus=comparison.versus,
        column=comparison.factors[0] if comparison.kind == MAIN_EFFECT else None,
        comparison=comparison,
        log_draws=None,
        is_heavy_tailed=any(quantity.is_heavy_tailed for quantity in quantities),
        rests_on_prior=any(quantity.rests_on_prior for quantity in quantities),
    )
    yield difference
    if first.log_draws is not None and comparison.kind == PAIR:
        log_ratio = weights @ np.array([quantity.log_draws for quantity in quantities])
        ratio = np.exp(np.minimum(log_ratio, MAX_EXPONENT))
        yield replace(difference, name=f"{first.name}_ratio", draws=ratio, null_value=1)


def _iter_interaction_ratio(
    comparison: GroupComparison, curves: list[GroupCurve], time: float
) -> Iterator[Quantity]:
    """Yield the ratio of ratios of the `curves`' fold changes, if `time` follows their baseline."""
    start, _ = curves[0].get_baseline()
    if time <= start:
        return
    log_ratio = compute_log_change_contrast(curves, [*comparison.weights.values()], time)
    yield Quantity(
        "interaction_ratio",
        np.exp(log_ratio),
        comparison.group,
        comparison.versus,
        start,
        time,
        comparison=comparison,
        null_value=1,
        rests_on_prior=any(curve.is_only_bounded for curve in curves),
    )
