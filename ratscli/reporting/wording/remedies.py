"""Suggest only those options with which the study could in fact be fitted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

from ratscli.backends.prepare import find_model_error
from ratscli.common.options import AUTO, FitOptions, format_option_arguments
from ratscli.model.design import Design
from ratscli.model.scales import get_clipped_response
from ratscli.selection.scale import choose_scale


@dataclass(frozen=True)
class Remedies:
    design: Design
    options: FitOptions  # as the user gave them

    def is_accepted(self, change: FitOptions) -> bool:
        """Return whether the study can be fitted with the user's options, updated by `change`."""
        study, model = self.design.study, self.design.model
        options = self.options | {"variant": model.variant} | change
        if "dropout_effect" in change and model.scales.geometric_mean:  # it would need --log too
            return False
        if "curve" in change:
            options.pop("knots", None)
        if change.get("log"):
            if not self._is_log_better():
                return False
            study = replace(study, log=True)
        return find_model_error(study, options) is None

    def _is_log_better(self) -> bool:
        """Return whether the fit is not on the log scale, and `auto` would choose that scale."""
        study = self.design.study
        if get_clipped_response(study).min() <= 0 or self.design.model.scales.log:
            return False
        return find_model_error(study, {"variant": AUTO}) is None and choose_scale(study).use_log

    def format_advice(self, changes: Iterable[FitOptions], prefix: str = "Try") -> str:
        """Return a space and a sentence that suggests the accepted `changes`; '' if none is."""
        suggestions = [
            self._format_change(change) for change in changes if self.is_accepted(change)
        ]
        return f" {prefix} {' or '.join(suggestions)}." if suggestions else ""

    def _format_change(self, change: FitOptions) -> str:
        """Return `change` as command-line options."""
        items = cast(dict[str, Any], change).items()
        arguments = [each for name, value in items for each in format_option_arguments(name, value)]
        if "curve" in change and "knots" in self.options:
            arguments.append("without --knots")
        return " ".join(arguments)
