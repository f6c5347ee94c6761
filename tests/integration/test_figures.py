"""Test that each figure draws the fit's numbers, and how figures are written to files."""

import os
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

import ratscli
from ratscli.cli.commands import plot as plot_command
from ratscli.model.specification.build import build_model
from ratscli.model.specification.variants import VARIANTS
from ratscli.reporting.figures import plot, plot_power
from ratscli.reporting.figures.drawing import FIGURE_KINDS, encode_web_svg, list_figure_kinds
from ratscli.reporting.figures.style import SCREEN_DPI, encode_figure
from tests.helpers.figures import (
    SCHEDULE,
    SPECIAL_LABELS,
    find_artists,
    get_figure_text,
    get_points,
)
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.studies import COLUMN_OPTIONS, SHORT_RUN_OPTIONS, simulate_lines, simulate_tumors


def get_subject_means(fit, *names):
    """Return the posterior means of the parameters in `names`, as [subject, parameter]."""
    means = fit.subjects().pivot(index="subject", columns="name", values="mean")
    return means.loc[fit.study.subjects, [*names]].to_numpy()


def get_band_bounds(band, time):
    """Return the lower and upper bounds of a shaded `band` at `time`."""
    vertices = band.get_paths()[0].vertices
    heights = vertices[vertices[:, 0] == time, 1]
    return heights.min(), heights.max()


def draw_every_figure(fit):
    return {kind: plot(fit, kind) for kind in list_figure_kinds(fit, {})}


@pytest.fixture(scope="module")
def large_fit():
    """A fit of 2,400 subjects in 40 groups."""
    data = simulate_lines(1, subject_count=2400, schedule=SCHEDULE)
    return ratscli.fit(
        data.assign(arm=data.index // 5 % 40), group="arm", **COLUMN_OPTIONS, **SHORT_RUN_OPTIONS
    )


def test_the_cli_lists_every_figure_kind():
    assert tuple(FIGURE_KINDS) == plot_command.FIGURE_KINDS


def test_curves_show_the_data_and_each_groups_prediction(mice_fit):
    figure, study = plot(mice_fit), mice_fit.study
    assert sorted(get_points(figure, "measured")[:, 1]) == sorted(study.response)
    axes = figure.axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == (study.names.time, study.names.response)
    last_time = study.time.max()
    predictions = mice_fit.predict([last_time]).query("kind == 'population'").set_index("group")
    legend = figure.legends[0]
    assert len({handle.get_marker() for handle in legend.legend_handles}) == len(study.groups)
    label_by_color = {
        handle.get_color(): text.get_text()
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True)
    }
    for curve, band in zip(
        find_artists(figure, "curve"), find_artists(figure, "band"), strict=True
    ):
        expected = predictions.loc[label_by_color[curve.get_color()]]
        assert curve.get_ydata()[-1] == pytest.approx(expected["mean"])
        bounds = get_band_bounds(band, last_time)
        assert bounds == pytest.approx((expected["q2.5"], expected["q97.5"]))


def test_censored_measurements_are_marked_at_the_limit(cached_fit):
    fit = cached_fit(detection_limit=150, log=True, **SHORT_RUN_OPTIONS)
    figure = plot(fit)
    assert list(get_points(figure, "censored")[:, 1]) == [150] * fit.study.is_censored.sum()
    assert get_points(figure, "measured")[:, 1].min() > 150
    assert figure.axes[0].get_yscale() == "log"
    assert "at or below 150" in get_figure_text(figure)
    assert len(get_points(plot(fit, "residuals"), "censored")) == fit.study.is_censored.sum()


def test_each_subject_panel_shows_its_measurements_and_fitted_line(rats_fit):
    panels, study = plot(rats_fit, "subjects").axes, rats_fit.study
    assert [axes.get_title() for axes in panels] == [f"rat {label}" for label in study.subjects]
    for subject, (intercept, slope) in enumerate(get_subject_means(rats_fit, "intercept", "slope")):
        time, curve = get_points(panels[subject], "curve").T
        assert curve == pytest.approx(intercept + slope * time, abs=0.5)
        measured = get_points(panels[subject], "measured")[:, 1]
        assert list(measured) == list(study.response[study.subject == subject])


@pytest.mark.parametrize(("variant", "origin"), [("birats-mvn", 0), ("rats", 22)])
def test_effects_show_least_squares_estimates_and_posterior_means(cached_fit, variant, origin):
    fit = cached_fit(variant=variant)
    figure, study = plot(fit, "effects"), fit.study
    slopes, intercepts = np.polyfit(study.schedule - origin, study.response.reshape(30, 5).T, 1)
    assert get_points(figure, "least squares") == pytest.approx(
        np.column_stack([intercepts, slopes])
    )
    expected = get_subject_means(fit, "intercept", "slope")
    assert get_points(figure, "posterior means") == pytest.approx(expected, rel=0.01)
    assert figure.axes[0].get_xlabel() == f"weight at day {origin}"


def test_the_ellipse_contains_95_percent_of_the_population(rats_fit):
    mean = rats_fit.estimates.set_index("name")["mean"]
    sd = mean[["sigma_beta[1]", "sigma_beta[2]"]].to_numpy()
    covariance = np.outer(sd, sd) * [[1, mean["r"]], [mean["r"], 1]]
    center = mean[["mu_beta[1]", "mu_beta[2]"]]
    population = np.random.default_rng(1).multivariate_normal(center, covariance, 20_000)
    is_inside = Path(get_points(plot(rats_fit, "effects"), "ellipse")).contains_points(population)
    assert is_inside.mean() == pytest.approx(0.95, abs=0.015)


def test_effects_and_ppc_use_an_automatically_selected_log_scale():
    fit = ratscli.fit(simulate_tumors(3), **COLUMN_OPTIONS, group="arm")
    figure = plot(fit, "effects")
    assert "log y gain per unit of t" in get_figure_text(figure)
    assert get_points(figure, "posterior means").mean(0) == pytest.approx([4.6, 0.133], rel=0.1)
    assert plot(fit, "ppc").axes[0].get_yscale() == "log"


def test_effects_of_a_sigmoid_show_its_three_parameters(cached_fit):
    fit = cached_fit(variant="logistic", **SHORT_RUN_OPTIONS)
    panels = plot(fit, "effects").axes
    assert len(panels) == 3
    expected = get_subject_means(fit, "asymptote", "inflection")
    assert get_points(panels[1], "posterior means") == pytest.approx(expected, rel=0.01)


def test_residuals_equal_measurements_minus_subject_lines(rats_fit):
    figure, study = plot(rats_fit, "residuals"), rats_fit.study
    intercept, slope = get_subject_means(rats_fit, "intercept", "slope")[study.subject].T
    expected = study.response - intercept - slope * study.time
    assert get_points(figure, "measured")[:, 1] == pytest.approx(expected, abs=0.5)
    assert get_points(figure, "trend")[:, 1] == pytest.approx(
        expected.reshape(30, 5).mean(0), abs=0.3
    )


@pytest.mark.parametrize("variant", ["auto", "birats-mvn"])
def test_residuals_name_the_subject_of_an_outlier(variant):
    data = simulate_lines(2, schedule=SCHEDULE)
    data.loc[37, "y"] += 60
    fit = ratscli.fit(data, variant=variant, **COLUMN_OPTIONS, **SHORT_RUN_OPTIONS)
    assert "id s7" in get_figure_text(plot(fit, "residuals"))


def test_ppc_bands_cover_the_rats_weights_but_not_their_last_gain(rats_fit):
    def is_median_in_band(axes, visit_index):
        (band,) = find_artists(axes, "simulated 50")
        time, median = get_points(axes, "observed 50")[visit_index]
        lower, upper = get_band_bounds(band, time)
        return lower < median < upper

    weight_axes, gain_axes = plot(rats_fit, "ppc").axes
    expected = np.median(rats_fit.study.response.reshape(30, 5), axis=0)
    assert get_points(weight_axes, "observed 50")[:, 1] == pytest.approx(expected)
    assert all(is_median_in_band(weight_axes, visit_index) for visit_index in range(5))
    assert not is_median_in_band(gain_axes, -1)


def test_traces_are_the_chains_of_the_reported_estimates(rats_fit):
    panels = plot(rats_fit, "trace").axes
    for axes, row in zip(panels, rats_fit.table.itertuples(), strict=True):
        assert axes.get_title().startswith(row.name)
        assert len({line.get_color() for line in axes.lines}) == 4
        assert np.mean([line.get_ydata() for line in axes.lines]) == pytest.approx(row.mean)


def test_traces_mark_divergences(rats_fit):
    is_divergent = np.arange(rats_fit.diagnostics.draws) == 17
    stats = rats_fit.posterior.sampler_stats | {"divergent__": is_divergent.astype(float)}
    posterior = replace(rats_fit.posterior, sampler_stats=stats)
    figure = plot(replace(rats_fit, posterior=posterior), "trace")
    markers = np.concatenate([scatter.get_offsets() for scatter in figure.axes[0].collections])
    assert list(markers[:, 0]) == [17]
    assert "divergence" in get_figure_text(figure)


def test_the_forest_plot_matches_the_contrast_table(mice_fit):
    panels = plot(mice_fit, "contrasts", measure=["slope", "level_ratio"]).axes
    for axes, name, statistic in zip(
        panels, ("slope", "level_ratio"), ("mean", "median"), strict=True
    ):
        rows = mice_fit.contrast(name)
        assert list(get_points(axes, "estimates")[:, 0]) == list(rows[statistic])
        bounds = np.array(find_artists(axes, "intervals")[0].get_segments())[..., 0]
        assert bounds == pytest.approx(rows[["q2.5", "q97.5"]].to_numpy())
    labels = [label.get_text() for label in panels[0].get_yticklabels()]
    assert labels == list(rows["group"])


@pytest.mark.slow
def test_contrasts_have_a_row_for_each_dropout_effect():
    data = simulate_lines(3, schedule=SCHEDULE).query("t < 10 or sex == 'F'")
    options = {"variant": "rats-dropout", "dropout_effect": [0, -0.1], "group": "arm"}
    fit = ratscli.fit(data, **options, **COLUMN_OPTIONS, **SHORT_RUN_OPTIONS)
    slope_axes = draw_every_figure(fit)["contrasts"].axes[0]
    expected = fit.dropout.query("name == 'slope'")["mean"]
    assert list(get_points(slope_axes, "estimates")[:, 0]) == list(expected)
    assert slope_axes.get_yticklabels()[1].get_text() == "b, dropout effect -0.1"


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_model_graph_has_the_nodes_of_its_variant(rats_fit, variant):
    model = build_model(rats_fit.study, {"variant": variant})
    figure = plot(replace(rats_fit, posterior=replace(rats_fit.posterior, model=model)), "model")
    expected = {
        "covariance between subjects": VARIANTS[variant].is_correlated,
        "SD of slopes": not VARIANTS[variant].is_correlated,
        "asymptote": variant in ("gompertz", "logistic"),
        "residual correlation": variant == "birats-ar1",
        "covariance between visits": variant == "birats-unstructured",
        "degrees of freedom": variant == "birats-robust",
        "dropout effect": variant == "rats-dropout",
        "rat j = 1…30": True,
    }
    assert {label: label in get_figure_text(figure) for label in expected} == expected
    assert len(find_artists(figure, "plate")) == 2
    assert len(figure.findobj(FancyArrowPatch)) >= 9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        mark_long(
            {
                "variant": "birats-ar1",
                "curve": "spline",
                "covariate": "dose",
                "sigma_by_group": True,
            }
        ),
        mark_long({"variant": "birats-unstructured", "curve": "quadratic", "log": True}),
        {"variant": "birats-robust", "detection_limit": 50, "covariate": "sex", "log": True},
        mark_slow({"variant": "gompertz", "detection_limit": 50, "log": True}),
    ],
    ids=lambda options: options["variant"],
)
def test_every_figure_draws_without_warnings_across_model_options(options):
    data = simulate_lines(4, subject_count=9, schedule=SCHEDULE, observed_fraction=0.9)
    fit = ratscli.fit(data, group="arm", **options, **COLUMN_OPTIONS, **SHORT_RUN_OPTIONS)
    figures = draw_every_figure(fit)
    assert all(encode_web_svg(figure) for figure in figures.values())
    for kind in ("curves", "subjects", "residuals"):
        assert len(get_points(figures[kind], "measured")) == (~fit.study.is_censored).sum()


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_labels_with_markup_are_drawn_literally(tmp_path):
    data = simulate_lines(5, subject_count=6, schedule=SCHEDULE).rename(
        columns={"y": "$y_$", "t": "_日"}
    )
    data["arm"] = np.repeat(SPECIAL_LABELS, 5)
    fit = ratscli.fit(
        data, subject="id", time="_日", response="$y_$", group="arm", **SHORT_RUN_OPTIONS
    )
    for kind, figure in draw_every_figure(fit).items():
        text = " ".join(ElementTree.fromstring(encode_web_svg(figure)).itertext())
        assert kind == "trace" or "$y_$" in text
        assert kind in ("ppc", "trace", "model") or all(label in text for label in SPECIAL_LABELS)
    for suffix in ("png", "pdf"):
        plot(fit, "effects", tmp_path / f"effects.{suffix}")


@pytest.mark.slow
def test_a_large_study_is_subsampled_deterministically_with_a_note(large_fit):
    figures = draw_every_figure(large_fit)
    for kind, subject_count in {"effects": "500", "residuals": "2,000"}.items():
        assert f"Shown: {subject_count} of 2,400 subjects" in get_figure_text(figures[kind])
    assert "Page 1 of 2, of 40 groups" in get_figure_text(figures["curves"])
    assert "Page 1 of 80, of 2,400 subjects" in get_figure_text(figures["subjects"])
    assert len(get_points(figures["contrasts"].axes[0], "estimates")) == 39
    residuals_svg = encode_web_svg(figures["residuals"])
    assert residuals_svg == encode_web_svg(plot(large_fit, "residuals"))
    assert len(residuals_svg) < 300_000


@pytest.mark.parametrize("kind", ["means", "contrasts"])
def test_the_optimized_web_svg_equals_the_plain_svg(mice_fit, kind):
    assert encode_web_svg(plot(mice_fit, kind)) == encode_figure(
        plot(mice_fit, kind), "svg", SCREEN_DPI
    )


def test_a_figure_warns_of_unconverged_chains(rats_fit):
    unconverged_fit = replace(rats_fit, diagnostics=replace(rats_fit.diagnostics, divergences=9))
    assert "Do not trust" in get_figure_text(plot(unconverged_fit))
    assert "Do not trust" not in get_figure_text(plot(rats_fit))


@pytest.mark.parametrize(
    ("suffix", "signature"), [(".png", b"\x89PNG"), (".SVG", b"<?xml"), (".pdf", b"%PDF")]
)
def test_the_suffix_sets_the_format(rats_fit, tmp_path, suffix, signature):
    plot(rats_fit, path=tmp_path / f"curves{suffix}")
    (path,) = tmp_path.iterdir()
    assert path.read_bytes().startswith(signature)


def test_plot_rejects_an_invalid_kind_or_path(rats_fit, tmp_path):
    with pytest.raises(ratscli.InputError, match="means, curves, difference"):
        plot(rats_fit, "pie")
    with pytest.raises(ratscli.InputError, match="--group"):
        plot(rats_fit, "contrasts")
    with pytest.raises(ratscli.InputError, match="must end in"):
        plot(rats_fit, path=tmp_path / "curves.jpg")
    source = tmp_path / "data.svg"
    source.write_text("data")
    with pytest.raises(ratscli.InputError, match="is an input"):
        plot(replace(rats_fit, source=str(source)), path=source)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["data"]


def test_the_users_rc_params_are_ignored_and_restored(rats_fit):
    from matplotlib import pyplot

    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        original_params = matplotlib.rcParams.copy()
        assert encode_web_svg(plot(rats_fit, "trace"))
        assert dict.__eq__(matplotlib.rcParams, original_params)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("backend", [mark_slow("TkAgg"), mark_long("no-such-backend")])
def test_no_display_or_backend_is_needed(rats_fit, tmp_path, backend):
    ratscli.save(replace(rats_fit, caveats=[]), tmp_path / "fit.nc")
    command = [sys.executable, "-m", "ratscli", "plot", tmp_path / "fit.nc", "--kind", "trace"]
    environment = os.environ | {"MPLBACKEND": backend, "DISPLAY": ""}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert (tmp_path / "fit-trace.png").is_file()


def test_the_power_curve_shows_monte_carlo_error_bars(tmp_path):
    table = pd.DataFrame(
        {"subjects": [6, 12], "effect": 0.05, "studies": 50, "power": [0.4, 1], "power_mcse": 0.05}
    )
    figure = plot_power(table.assign(measure="slope"), tmp_path / "power.pdf")
    assert get_points(figure, "power").tolist() == [[6, 0.4], [12, 1]]
    bounds = np.array(find_artists(figure, "errors")[0].get_segments())[..., 1]
    assert bounds == pytest.approx(np.array([[0.35, 0.45], [0.95, 1]]))
    assert figure.axes[0].get_xlabel() == "subjects per group"
    assert (tmp_path / "power.pdf").is_file()
