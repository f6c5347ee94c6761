"""The `Fit` that users receive, and what they can compute from it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import pandas as pd

from ratscli.common.arguments import parse_options, require_type, to_labels
from ratscli.common.arrays import Bools
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_list
from ratscli.common.options import ContrastOptions, FitOptions, ReadOptions
from ratscli.data.read import Source, read_new_subjects
from ratscli.data.study import Study
from ratscli.model.model import Model
from ratscli.posterior.endpoints import count_group_outcomes, find_endpoint_times
from ratscli.posterior.prediction import (
    predict_fitted_subjects,
    predict_given_subjects,
    predict_groups,
    predict_in_clusters,
)
from ratscli.posterior.sensitivity import compute_prior_sensitivity
from ratscli.posterior.subjects import build_subject_table
from ratscli.reporting.wording.meanings import describe_quantities
from ratscli.reporting.wording.study_caveats import Caveat
from ratscli.results.contrast_table import build_contrast_table
from ratscli.results.effects import compute_effects
from ratscli.sampling.diagnostics import Diagnostics
from ratscli.sampling.posterior import Posterior
from ratscli.selection.scale import require_positive_response

Labels = str | float | Sequence[str | float]  # a label that looks like a number may be given as one


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, as `fit` and `load` return it. In a notebook it shows as a table.

    Attributes:
        table: A data frame with a row for each estimate, followed by one for each contrast.
        diagnostics: The checks of the fit. Its `ok` says whether the chains converged, its
            `fits_data` whether the residuals show no misfit, and its `verdict` both in sentences.
        findings: What `auto` chose and found, in a few words each.
        caveats: The facts that qualify the answer, each with a `code` and a `message`.
        notes: Other facts about the data and the fit, as sentences.
        outliers: A data frame of the measurements that were excluded, or are far from their curves.
        dropout: A data frame of the slopes and contrasts at each value of `dropout_effect`. It is
            empty unless several values were given.
    """

    posterior: Posterior
    study: Study  # with every measurement, whereas the posterior's study lacks the excluded ones
    is_outlier: Bools  # per measurement: whether it was excluded
    table: pd.DataFrame
    diagnostics: Diagnostics
    findings: list[str]
    caveats: list[Caveat]
    notes: list[str]
    outliers: pd.DataFrame
    dropout: pd.DataFrame
    source: str | None  # the data's path; None for the bundled rats
    options: FitOptions

    @property
    def model(self) -> Model:
        return self.posterior.model

    @property
    def estimates(self) -> pd.DataFrame:
        """The rows of `table` that describe one group or the whole study."""
        rows = self.table[self.table["kind"] == "estimate"]
        return rows.drop(columns=["kind", "versus", "p_positive", "time"])

    @property
    def contrasts(self) -> pd.DataFrame:
        """The rows of `table` that compare groups."""
        rows = self.table[self.table["kind"] == "contrast"]
        return rows.drop(columns="kind").reset_index(drop=True)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The treatment effects that the printed answer states, with the columns of `contrast`."""
        return compute_effects(self.posterior, self.diagnostics)

    @property
    def table_with_effects(self) -> pd.DataFrame:
        """`table`, then the `effects` that it lacks. The column `leads` marks all the effects."""
        if self.effects.empty:
            return self.table.assign(leads=False)
        keys = ["name", "group", "versus"]
        table_keys = pd.MultiIndex.from_frame(self.table[keys])
        effect_keys = pd.MultiIndex.from_frame(self.effects[keys])
        added = self.effects[~effect_keys.isin(table_keys)].assign(kind="effect")
        parts = [
            self.table.assign(leads=table_keys.isin(effect_keys)),
            added[self.table.columns].assign(leads=True),
        ]
        return pd.concat(parts, ignore_index=True)

    @property
    def set_aside(self) -> list[str]:
        """The labels of the subjects whose every measurement was excluded from the fit."""
        is_excluded = (self.posterior.study.row_counts == 0) & (self.study.row_counts > 0)
        return [*self.study.subjects[is_excluded]]

    def subjects(self) -> pd.DataFrame:
        """Estimate the curve of each fitted subject.

        Returns:
            A data frame with a row for each subject and parameter: its intercept and slope, or
            the parameters of its S-curve.
        """
        table = build_subject_table(self.posterior)
        return table[~table["subject"].isin(self.set_aside)].reset_index(drop=True)

    def sensitivity(self) -> pd.DataFrame:
        """Measure how much each estimate and contrast depends on the prior.

        Returns:
            A data frame with a row for each row of `table`. Its column `leans_on_prior` marks
            those that the data alone do not determine.
        """
        quantities = self.posterior.compute_quantities()
        meanings = describe_quantities(self.posterior.study, self.model, quantities)
        return compute_prior_sensitivity(self.posterior, quantities).assign(meaning=meanings)

    def predict(
        self,
        at: Sequence[float] | None = None,
        *,
        subject: Labels | None = None,
        cluster: Labels | None = None,
        given: Source = None,
        reading: ReadOptions | None = None,
        estimand: str = "typical",
    ) -> pd.DataFrame:
        """Predict the response, by default for each group's curve and for a new subject in it.

        Give at most one of `subject`, `cluster` and `given`.

        Args:
            at: The times. The default is the scheduled visits or, for a subject with
                measurements, the visits that it missed.
            subject: The labels of fitted subjects to predict.
            cluster: The labels of fitted clusters. A new subject is predicted in each.
            given: A data frame or a file with the first visits of new subjects to predict.
            reading: A dict of the options that read `given`, such as `{"time": "day"}`.
            estimand: "typical" for the median subject's curve, or "mean" for the population mean.

        Returns:
            A data frame with an estimate and a 95% interval for each curve and time.

        Raises:
            InputError: A label is not in the fit, or the arguments cannot be combined.
        """
        require_type("at", at, float | Sequence[float] | None)
        _check_prediction_targets(subject, cluster, given, estimand)
        if given is not None:
            return self._predict_new_subjects(given, reading or {}, at)
        if subject is not None:
            return self._predict_fitted_subjects(to_labels(subject), at)
        if cluster is not None:
            return predict_in_clusters(self.posterior, to_labels(cluster), at)
        return predict_groups(self.posterior, at, estimand)

    def _predict_new_subjects(
        self, source: Source, reading: ReadOptions, times: Sequence[float] | None
    ) -> pd.DataFrame:
        """Return predictions for the subjects in `source`, with the reader's notes in `attrs`."""
        study = read_new_subjects(
            source, parse_options(reading, ReadOptions), self.study, self.options
        )
        if self.model.scales.log:
            remedy = "If too small to measure, fit again with --detection-limit."
            require_positive_response(study, "The fit is on the log scale", remedy)
        table = predict_given_subjects(self.posterior, study, times)
        table.attrs = {"notes": list(study.notes), "left_out": study.left_out}
        return table

    def _predict_fitted_subjects(
        self, labels: list[str], times: Sequence[float] | None
    ) -> pd.DataFrame:
        """Return predictions for the subjects with these `labels`, skipping excluded ones."""
        excluded = self.set_aside
        fitted = [label for label in labels if label not in excluded]
        if excluded and not fitted:
            raise InputError(
                f"The fit excluded {format_list(excluded, 10)}, and cannot predict them. "
                "Fit again with --no-robust."
            )
        return predict_fitted_subjects(self.posterior, fitted, times)

    def contrast(self, measure: str | Sequence[str] | None = None, **options: Any) -> pd.DataFrame:
        """Compare the groups' curves, by any measure and at any time.

        Args:
            measure: The name of a measure, such as "tgi_pct", or a list of them. The default is
                "slope" and "level" or, without groups, "change_pct".
            **options: The options of `rats contrast`, as keywords.

        Returns:
            A data frame with a row for each measure, pair of groups and time.

        Raises:
            InputError: A measure is unknown, or needs groups or options that are missing.
        """
        parsed = parse_options({"measure": measure} | options, ContrastOptions)
        return build_contrast_table(self.posterior, self.diagnostics, parsed)

    def endpoints(self, endpoint: float) -> pd.DataFrame:
        """Find when each subject was first measured at or past a size.

        Args:
            endpoint: The size, in the units of the response.

        Returns:
            A data frame with each subject's `time`, which is its last visit if not `reached`.
        """
        require_type("endpoint", endpoint, float)
        return find_endpoint_times(self.study, endpoint, self.model.groups.start)

    def responders(self, endpoint: float | None = None) -> pd.DataFrame:
        """Count each group's subjects that shrank, and those that ended below the detection limit.

        Args:
            endpoint: A size. With it, the result also has the number of subjects that reached it,
                and their Kaplan-Meier median time.

        Returns:
            A data frame with a row for each group.
        """
        require_type("endpoint", endpoint, float | None)
        return count_group_outcomes(self.posterior, self.study, endpoint)

    def _get_display_table(self) -> pd.DataFrame:
        """Return the main columns of `table`, with the contrasts first."""
        columns = ["name", "group", "versus", "meaning", "estimate", "sd", "q2.5", "q97.5"]
        return self.table.sort_values("kind", kind="stable")[columns].dropna(axis=1, how="all")

    def _list_messages(self) -> list[str]:
        return [*(caveat.message for caveat in self.caveats), *self.notes, self.diagnostics.verdict]

    def __repr__(self) -> str:
        table = self._get_display_table().drop(columns="meaning").to_string(index=False, na_rep="")
        return "\n".join([self.model.variant, table, *self._list_messages()])

    def _repr_html_(self) -> str:
        table = self._get_display_table().to_html(
            index=False, na_rep="", float_format="{:.3g}".format, border=0
        )
        paragraphs = "".join(f"<p>{escape(text)}</p>" for text in self._list_messages())
        # Without these classes, Jupyter would typeset a label between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{paragraphs}</div>'


def _check_prediction_targets(
    subject: object, cluster: object, given: object, estimand: str
) -> None:
    """Raise InputError if these arguments of `Fit.predict` have the wrong type or conflict."""
    for name, labels in {"subject": subject, "cluster": cluster}.items():
        require_type(name, labels, Labels | None)
    if cluster is not None and (subject is not None or given is not None):
        raise InputError(
            "--cluster is for a subject that has not been seen. A fitted subject has its own, "
            "and a --given file names them in its cluster column."
        )
    if estimand != "typical" and any(each is not None for each in (subject, cluster, given)):
        raise InputError(
            "--estimand selects a group's curve, so it cannot be combined with --subject, "
            "--cluster or --given."
        )
    if subject is not None and given is not None:
        raise InputError("Use --subject for a fitted subject or --given for new ones, not both.")


def require_fit(fit: object) -> None:
    """Raise InputError unless `fit` is a Fit."""
    require_type("This", fit, Fit, "a Fit, as from ratscli.fit or ratscli.load")


def get_source_name(data: Source) -> str | None:
    """Return the path of `data`, 'DATA' for a data frame, or None for the bundled rats."""
    if data is None:
        return None
    return "DATA" if isinstance(data, pd.DataFrame) else os.fspath(data)
