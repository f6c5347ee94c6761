"""Posterior summaries of each fitted subject's curve."""

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Floats
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.draws import Draws
from ratscli.model.quantities.subject_parameters import compute_subject_parameters
from ratscli.posterior.conditioning.conditioner import Conditioner
from ratscli.posterior.summaries import summarize_draws
from ratscli.sampling.posterior import Posterior

MAX_MEAN_EFFECT_DRAW_COUNT = 400  # posterior draws that estimate the mean of a subject's effects


def label_subjects(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Sort `table` by its "subject" column of indices, and replace those by labels from `study`.

    The result starts with the columns "subject" and "group".
    """
    table = table.sort_values("subject", kind="stable", ignore_index=True)
    subject_indices = table.pop("subject").to_numpy()
    group_labels = np.array(study.groups or [None], dtype=object)
    table.insert(0, "group", group_labels[study.subject_group[subject_indices]])
    table.insert(0, "subject", study.subjects[subject_indices])
    return table


def concatenate_columns(parts: list[dict[str, np.ndarray]]) -> pd.DataFrame:
    """Return a table with the rows of all `parts`, each of which maps column names to values."""
    return pd.DataFrame({key: np.concatenate([part[key] for part in parts]) for key in parts[0]})


def build_subject_table(posterior: Posterior) -> pd.DataFrame:
    """Return a row of posterior summaries for each subject and each parameter of its curve."""
    model, parts = posterior.model, []
    for subject_posterior in Conditioner.from_posterior(posterior).iter_fitted_subjects():
        block, matrices = subject_posterior.block, subject_posterior.build_matrices(model.origin)
        parameters = compute_subject_parameters(
            model, subject_posterior.beta, subject_posterior.effects, matrices, block.group
        )
        for name, draws in parameters.items():
            names = np.full(len(draws), name, object)
            summary = summarize_draws(draws, model.reports_back_transformed)
            parts.append({"subject": block.subjects, "name": names, **summary})
    return label_subjects(posterior.study, concatenate_columns(parts))


def compute_mean_effects(posterior: Posterior, subject_mask: Bools | None = None) -> Floats:
    """Return [subject, effect]: the posterior mean of each subject's plus its clusters' effects.

    They are on the standardized scale. `subject_mask` selects the subjects; the default is all.
    """
    means = np.empty((len(posterior.study.subjects), posterior.model.subjects.size))
    conditioner = Conditioner.from_posterior(posterior, MAX_MEAN_EFFECT_DRAW_COUNT)
    for subject_posterior in conditioner.iter_fitted_subjects(subject_mask=subject_mask):
        means[subject_posterior.block.subjects] = subject_posterior.effects.mean(1)
    return means if subject_mask is None else means[subject_mask]


def compute_mean_draw(posterior: Posterior) -> Draws:
    """Return the posterior mean of every variable, with a draw axis of length 1."""
    return _average_draws(posterior.draws)


def compute_thinned_mean_draw(posterior: Posterior) -> Draws:
    """Return `compute_mean_draw` of only the draws that `compute_mean_effects` averages.

    The Monte Carlo errors of the coefficients and of the effects then cancel in their sum.
    """
    return _average_draws(Conditioner.from_posterior(posterior, MAX_MEAN_EFFECT_DRAW_COUNT).draws)


def _average_draws(draws: Draws) -> Draws:
    return {name: values.mean(0, keepdims=True) for name, values in draws.items()}


def compute_fitted_values(posterior: Posterior, design: Design, effects: Floats) -> Floats:
    """Return the standardized curve at each row of `design`, at the posterior mean coefficients.

    `effects` is from `compute_mean_effects`, for the subjects of `design`.
    """
    mean_draw = compute_thinned_mean_draw(posterior)
    beta = posterior.model.get_coefficients(mean_draw, design.study.group)[0]
    return posterior.model.compute_mean(beta, effects[design.study.subject], design.matrices)
