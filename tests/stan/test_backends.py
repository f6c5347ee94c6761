"""The choice of Stan program, and that both backends sample the same posterior."""

import json

import numpy as np
import pytest

import ratscli
from benchmarks.studies import simulate_tumors
from ratscli.backends.prepare import choose_program, prepare_stan_input
from ratscli.common.options import BACKENDS
from ratscli.sampling.settings import METROPOLIS, NUTS
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.printed import run_rats
from tests.helpers.studies import (
    ROOT,
    assert_same_posterior,
    build_frame_design,
    draw_random_case,
    fit_frame,
    simulate_lines,
    simulate_sigmoids,
)
from validation.common import build_design

SCHEDULE = (1, 2, 4, 7, 12)


@pytest.mark.parametrize(
    ("options", "backend", "expected"),
    [
        ({}, None, "marginal_line"),
        ({}, "marginal", "marginal_line"),
        ({"variant": "auto", "group": "arm"}, None, "marginal"),
        ({"variant": "auto", "group": "arm"}, "explicit", "linear"),
        ({"robust": True}, None, "linear"),
        ({"variant": "rats-dropout", "dropout_effect": 0.1}, None, "linear"),
        ({"variant": "rats", "group": "arm"}, "explicit", "rats"),
        ({"variant": "birats-indep-centred"}, "explicit", "birats_indep"),
        ({"variant": "birats-mvn", "log": True}, "explicit", "birats_mvn"),
        # An option that the variant's own program lacks
        ({"variant": "rats", "priors": {"alpha0": "normal(50, 5)"}}, "explicit", "linear"),
        ({"covariate": "sex"}, "explicit", "linear"),
        ({"curve": "quadratic", "subject_curve": "linear"}, "explicit", "linear"),
        ({"group": "arm", "sigma_by_group": True}, "explicit", "linear"),
        ({"group": "arm", "randomized": True}, "explicit", "linear"),
        ({"detection_limit": 52}, "explicit", "linear"),
    ],
)
def test_program_follows_the_model_and_the_backend(options, backend, expected):
    design = build_frame_design(simulate_lines(1, 30, SCHEDULE), **options)
    assert choose_program(design, backend) == expected


@pytest.mark.parametrize(
    ("group_count", "group_size", "cured_count", "expected"),
    [
        (2, 8, 4, "marginal"),
        (4, 10, 8, "marginal"),
        (2, 100, 6, "marginal"),
        (12, 5, 0, "marginal"),
        (24, 4, 0, "marginal"),
        (22, 3, 10, "linear"),
        (60, 3, 0, "marginal"),
    ],
)
def test_default_backend_follows_the_groups_and_the_censoring(
    group_count, group_size, cured_count, expected
):
    frame = simulate_tumors(group_count, group_size, cured_count)
    options = {"group": "arm"} | ({"detection_limit": 10} if cured_count else {})
    assert choose_program(build_design(frame, options)) == expected


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (simulate_lines(1), {"robust": True}),
        (simulate_sigmoids(16, "logistic", False), {"variant": "logistic"}),
    ],
)
def test_marginal_backend_refuses_a_model_that_it_cannot_fit(frame, options):
    with pytest.raises(ratscli.InputError, match="--backend marginal cannot fit"):
        fit_frame(frame, backend="marginal", **options)


def test_explicit_backend_refuses_too_many_subjects():
    with pytest.raises(ratscli.InputError, match=r"at most 5,000 subjects.*--backend"):
        fit_frame(simulate_lines(1, 5001, (1, 2, 3)), backend="explicit")


def test_unknown_backend_is_refused():
    with pytest.raises(ratscli.InputError, match="--backend takes marginal or explicit"):
        ratscli.fit(backend="collapsed")


def test_json_names_the_program_also_after_saving(tmp_path):
    path = tmp_path / "fit.nc"
    fitted = run_rats("fit", "--backend", "explicit", "--format", "json", "--out", path)
    shown = run_rats("show", path, "--format", "json")
    for result in (fitted, shown):
        assert json.loads(result.stdout)["sampler"]["program"] == "birats_mvn.stan"


@pytest.mark.parametrize("seed", [mark_slow(0), mark_slow(1), *map(mark_long, range(2, 12))])
def test_backends_agree_on_random_gaussian_models(seed):
    frame, options = draw_random_case(seed, 24)
    for name in ("robust", "dropout_effect", "detection_limit"):
        options.pop(name, None)
    marginal, explicit = (fit_frame(frame, **options, backend=backend) for backend in BACKENDS)
    assert explicit.posterior.program != marginal.posterior.program
    assert_same_posterior(marginal, explicit)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("variant", ["rats", "birats-indep", "birats-mvn"])
def test_classic_programs_fit_any_units_and_slopes_that_do_not_vary(variant, scale):
    frame = simulate_lines(2, 18, SCHEDULE, subject_sds=(4, 0))
    frame["y"] *= scale
    marginal, explicit = (
        fit_frame(frame, variant=variant, group="arm", backend=backend) for backend in BACKENDS
    )
    assert explicit.diagnostics.ok
    assert_same_posterior(marginal, explicit)


def test_robust_fit_of_precise_normal_data_has_no_outliers():
    frame = simulate_lines(3, 24, SCHEDULE, sigma=0.001)
    assert fit_frame(frame, group="arm", robust=True).outliers.empty


@pytest.mark.slow
def test_robust_fit_converges_when_cages_differ_far_more_than_their_subjects():
    frame = simulate_lines(4, 24, SCHEDULE, subject_sds=(0.5, 0.1), sigma=0.5, nu=4)
    cage = frame["id"].str[1:].astype(int) % 6
    level, slope = np.random.default_rng(4).normal(0, (10, 1), (6, 2))[cage].T
    frame = frame.assign(cage=cage, y=frame["y"] + level + slope * frame["t"])
    fitted = fit_frame(frame, group="arm", cluster="cage", robust=True)
    assert fitted.diagnostics.ok
    assert fitted.posterior.sampler_stats["n_leapfrog__"].mean() < 64


@pytest.mark.slow
def test_backends_agree_on_a_study_with_cures():
    path = ROOT / "tests" / "cases" / "slow" / "some_cured.csv"
    default, explicit = (
        ratscli.fit(path, group="arm", detection_limit=10, **options)
        for options in ({}, {"backend": "explicit"})
    )
    assert (default.posterior.program, default.diagnostics.method) == ("marginal.stan", METROPOLIS)
    assert default.diagnostics.ok
    assert_same_posterior(default, explicit)
    actual, expected = (fit.posterior.draws["unseen"] for fit in (default, explicit))
    assert abs((actual.mean(0) - expected.mean(0)) / expected.std(0)).max() < 0.15


@pytest.mark.parametrize(
    ("options", "expected"), [({}, "linear.stan"), ({"backend": "marginal"}, "marginal.stan")]
)
def test_truncated_responses_are_sampled_if_metropolis_fails(options, expected, monkeypatch):
    frame = simulate_lines(1, 12, SCHEDULE)
    metropolis_fit = fit_frame(frame, detection_limit=53, **options)
    monkeypatch.setattr("ratscli.sampling.chains.MAX_PARETO_K", -np.inf)
    nuts_fit = fit_frame(frame, detection_limit=53, **options)
    assert (nuts_fit.posterior.program, nuts_fit.diagnostics.method) == (expected, NUTS)
    assert_same_posterior(metropolis_fit, nuts_fit)


@pytest.mark.slow
def test_many_arms_converge_without_a_retry_for_divergences():
    fitted = ratscli.fit(ROOT / "tests" / "cases" / "slow" / "arms_30.csv", group="arm")
    posterior = fitted.posterior
    assert (posterior.program, fitted.diagnostics.method) == ("marginal.stan", NUTS)
    assert fitted.diagnostics.ok
    assert posterior.settings.adapt_delta == prepare_stan_input(posterior.design).adapt_delta


def test_a_note_names_each_dropout_effect_whose_fit_did_not_converge():
    frame = simulate_lines(15, 20, SCHEDULE, observed_fraction=0.6)
    fit = fit_frame(frame, variant="rats-dropout", dropout_effect=[0, -0.2], chains=1, draws=20)
    assert "The chains did not converge with --dropout-effect -0.2." in fit.notes
