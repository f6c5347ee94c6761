"""Decide which measurements of a study are fitted, on which scale, and with which clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ratscli.common.arrays import Bools
from ratscli.common.errors import InputError
from ratscli.common.options import FitOptions
from ratscli.data.study import Study
from ratscli.model.specification.build import get_dropout_effects
from ratscli.model.specification.combinations import check_option_combinations
from ratscli.model.specification.growth import (
    find_flat_subjects,
    require_few_flat_subjects,
    require_group_growth,
)
from ratscli.model.specification.identifiability import require_group_follow_up
from ratscli.model.specification.treatment_start import resolve_start
from ratscli.model.specification.variants import Variant, resolve_variant
from ratscli.selection.clusters import resolve_clusters
from ratscli.selection.limits import require_no_ceiling, require_no_floor
from ratscli.selection.scale import (
    ScaleChoice,
    choose_scale,
    require_positive_response,
    screen_default_model,
)


@dataclass(frozen=True, eq=False)
class Selection:
    study: Study  # with every measurement, and with the clusters that are to be fitted
    variant: Variant
    is_bundled: bool  # whether the study is the bundled rats
    is_outlier: Bools  # per measurement: whether it is excluded from the fit
    scale: ScaleChoice | None = None  # None unless `auto` chose the scale

    @property
    def use_log(self) -> bool:
        """Whether `auto` chose the log scale. That of --log is `study.log`."""
        return bool(self.scale and self.scale.use_log)

    @cached_property
    def fitted_study(self) -> Study:
        """The study without its outliers."""
        return self.study.select_rows(~self.is_outlier) if self.is_outlier.any() else self.study


def select_data(study: Study, options: FitOptions, is_bundled: bool = False) -> Selection:
    """Return what is to be fitted of `study`, where `options` leave that to the data.

    Only `auto` chooses the scale and excludes single measurements. A sigmoid variant excludes the
    subjects that never grew.
    """
    variant = resolve_variant(options, is_bundled)
    check_option_combinations(study, variant, options)
    require_group_follow_up(study, resolve_start(study, options.get("start")))
    study = resolve_clusters(study, options, variant.is_adaptive)
    is_outlier, scale = np.zeros(len(study.time), dtype=bool), None
    if variant.sigmoid_shape:
        if options.get("robust", True):
            is_outlier = _find_rows_of_flat_subjects(study, variant)
    elif (variant.is_adaptive or study.log) and options.get("repeats") != "kept":
        require_no_floor(study)
        require_no_ceiling(study)
    if variant.is_adaptive:
        scale = _select_scale(study, variant, options)
        is_outlier = _select_outliers(study, variant, options, scale)
    return Selection(study, variant, is_bundled, is_outlier, scale)


def _find_rows_of_flat_subjects(study: Study, variant: Variant) -> Bools:
    """Return, per row, whether its subject never grew. Raise InputError if many did not.

    A sigmoid could only put such a subject's growth far in the future, which would bias its group.
    """
    require_group_growth(study, variant.name)
    is_flat = find_flat_subjects(study)
    require_few_flat_subjects(study, is_flat, variant.name)
    return is_flat[study.subject]


def _select_scale(study: Study, variant: Variant, options: FitOptions) -> ScaleChoice | None:
    """Return the scale that the data favor, or None if `options` settle it.

    Raise InputError if that is the log, and the study has zeros or a dropout effect.
    """
    has_zeros = (study.response[~study.is_censored] == 0).any()
    if "log" in options or study.log or (options.get("zeros") == "kept" and has_zeros):
        return None
    scale = choose_scale(study, exclude_outliers="robust" not in options)
    if not scale.use_log:
        return scale
    reason, smallest = "The log scale fits clearly better", study.response[study.response > 0].min()
    remedy = (
        "If too small to measure, pass --detection-limit with the smallest measurable value (the "
        f"smallest here is {smallest:g}). If true, pass --no-log."
    )
    require_positive_response(study, reason, remedy)
    if variant.has_dropout_with(options) and get_dropout_effects(options)[0]:
        raise InputError(
            f"{reason}, and --dropout-effect depends on the scale. Pass --log for an effect per "
            f"unit of log {study.names.response}, or --no-log."
        )
    return scale


def _select_outliers(
    study: Study, variant: Variant, options: FitOptions, scale: ScaleChoice | None
) -> Bools:
    """Return, per row, whether it is excluded. With --robust or --no-robust, none is."""
    if "robust" in options:
        return np.zeros(len(study.time), dtype=bool)
    if scale and scale.is_outlier is not None:
        is_outlier = scale.is_outlier.copy()
    else:
        use_log = bool(scale and scale.use_log)
        is_outlier = screen_default_model(study, use_log, exclude_outliers=True).is_outlier
    if variant.has_dropout_with(options):  # the model would take a missing last visit for dropout
        is_outlier[study.last_row[study.row_counts > 0]] = False
    return is_outlier
