"""Small, seeded versions of what `make calibrate` runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ratscli.backends.prepare import prepare_stan_input
from tests.helpers.marks import mark_long, mark_slow
from validation import answers, coverage, default, measures, nulls, ranks
from validation.truths import TRUTHS


def compute_min_coverage(interval_count):
    """Return the 0.001 quantile of the coverage of `interval_count` correct 95% intervals."""
    return stats.binom(interval_count, 0.95).ppf(0.001) / interval_count


@pytest.mark.parametrize(("replicate_count", "omitted_row_count"), [(20, 15), mark_long(150, 6)])
def test_ranks_are_uniform_and_a_wrong_likelihood_is_detected(replicate_count, omitted_row_count):
    def build_faulty_input(design):
        """Return a Stan input that has too few degrees of freedom for each residual SD."""
        stan_input = prepare_stan_input(design)
        row_counts = stan_input.data["sigma_row_count"] - omitted_row_count
        return replace(stan_input, data=stan_input.data | {"sigma_row_count": row_counts})

    case = ranks.CASES["independent"]._replace(replicate_count=replicate_count)
    assert ranks.run_rank_test(case).min() > ranks.SIGNIFICANCE_LEVEL
    assert ranks.run_rank_test(case, build_faulty_input).min() < ranks.SIGNIFICANCE_LEVEL


def test_ten_replicates_detect_a_posterior_that_is_far_too_narrow():
    rank_table = pd.DataFrame({quantity: np.arange(5, 100, 10) for quantity in range(27)})
    assert ranks.compute_uniformity_p_values(rank_table).min() == 1
    rank_table[0] = [0, 99] * 5
    assert ranks.compute_uniformity_p_values(rank_table).min() < ranks.SIGNIFICANCE_LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("case_name", ["auto, with cages", "robust", "logistic"])
def test_ranks_of_the_other_programs_are_uniform_in_ten_replicates(case_name):
    case = ranks.CASES[case_name]._replace(replicate_count=10)
    assert ranks.run_rank_test(case).min() > ranks.SIGNIFICANCE_LEVEL


@pytest.mark.slow
def test_false_positive_rate_with_cages_is_nominal():
    study_count = 10
    max_rate = stats.binom(study_count, 0.05).isf(0.01) / study_count
    rate = nulls.estimate_false_positive_rate("Four cages of four, `--cluster`", study_count)
    assert rate <= max_rate


@pytest.mark.slow
def test_coverage_under_the_auto_priors_is_nominal():
    study_count = 15
    coverages = coverage.estimate_coverage("like the rats", 10, study_count)
    assert coverages.min() >= compute_min_coverage(study_count)


@pytest.mark.long
def test_auto_intervals_on_linear_data_are_close_in_width_to_birats_mvn():
    tasks = [default.StudyTask(default.LINEAR_TRUTH, 10, index, seed=3) for index in range(8)]
    table = default.score_studies(tasks, use_peers=False)
    width_ratios = 1 / table.query("method == 'birats-mvn'")["relative_width"]
    assert width_ratios.mean() < default.MAX_WIDTH_RATIO


@pytest.mark.parametrize(("truth_step", "study_indices"), [(4, [1]), mark_long(1, [0, 1])])
def test_auto_intervals_cover_under_misspecification(truth_step, study_indices):
    names = [name for name, truth in TRUTHS.items() if not truth.cure_probability][::-truth_step]
    tasks = [
        default.StudyTask(name, 10, index, seed=3) for name in names for index in study_indices
    ]
    table = default.score_studies(tasks, use_peers=False)
    assert table.query("method == 'auto'")["is_covered"].mean() >= 0.85


@pytest.mark.parametrize("study_count", [1, mark_long(5)])
def test_intervals_of_measures_cover_under_misspecification(study_count):
    assert measures.score_studies(study_count, seed=3)["is_covered"].mean() >= 0.85


@pytest.mark.parametrize("study_indices", [mark_slow([1]), mark_long(range(6))])
def test_leading_estimate_covers_in_designs_that_can_bias_it(study_indices):
    table = answers.score_studies(
        answers.StudyTask(name, index, seed=3)
        for name in answers.DESIGNS
        for index in study_indices
    )
    assert table["is_covered"].mean() >= compute_min_coverage(len(table))
