"""Saving and loading fits, including the files in tests/saved/ that earlier releases wrote."""

import json
import shutil

import arviz_stats
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ratscli
from ratscli.model.specification.variants import VARIANTS
from ratscli.reporting.tables.fit import build_fit_document
from ratscli.reporting.wording.meanings import describe_quantities
from ratscli.storage.schema import FORMAT_VERSION
from tests.helpers.studies import (
    ROOT,
    SHORT_RUN_OPTIONS,
    fit_frame,
    get_summary_row,
    simulate_lines,
)

SAVED_DIRECTORY = ROOT / "tests" / "saved"
FORMAT_1_PATH = SAVED_DIRECTORY / "format-1.nc"
NAMES_ADDED_AFTER_FORMAT_1 = ("lag", "auc")


def simulate_study_with_special_labels():
    """Return a study whose labels look like a null, a number or an HDF5 path."""
    frame = simulate_lines(1, 12, (1, 2, 4, 7), observed_fraction=0.9)
    frame["arm"] = frame["arm"].map({"a": "None", "b": "a/b é", "c": "007"})
    return frame.rename(columns={"dose": "mg/kg"})


def assert_draws_reproduce_saved_medians(fit):
    medians = [np.median(quantity.draws) for quantity in fit.posterior.compute_quantities()]
    assert medians == pytest.approx(fit.table["median"].tolist())


def assert_draws_reproduce_format_1_table(fit):
    """Assert that the draws of `fit` give the names, meanings and medians in its saved table."""
    quantities = [
        quantity
        for quantity in fit.posterior.compute_quantities()
        if quantity.name not in NAMES_ADDED_AFTER_FORMAT_1
    ]
    assert [quantity.name for quantity in quantities] == fit.table["name"].tolist()
    meanings = describe_quantities(fit.posterior.study, fit.model, quantities)
    reworded_names = {
        quantity.name.partition("[")[0]
        for quantity, meaning, saved in zip(quantities, meanings, fit.table["meaning"], strict=True)
        if meaning.replace("unit of t", "t") != saved
    }
    assert reworded_names <= {"slope_ratio"}
    medians = [np.median(quantity.draws) for quantity in quantities]
    assert medians == pytest.approx(fit.table["median"].tolist(), rel=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"group": "arm", "covariate": ["mg/kg", "sex"], "curve": "spline", "log": True},
        {"variant": "auto", "group": "arm"},
        {"variant": "birats-ar1"},
        {"variant": "birats-unstructured", "group": "arm", "sigma_by_group": True},
        {"variant": "birats-robust", "detection_limit": 50},
        {"variant": "rats-dropout", "dropout_effect": [0, 0.1]},
        {"variant": "logistic", "group": "arm"},
    ],
)
def test_save_and_load_preserve_every_output(options, tmp_path):
    original = fit_frame(simulate_study_with_special_labels(), **SHORT_RUN_OPTIONS, **options)
    ratscli.save(original, tmp_path / "fit.nc")
    loaded = ratscli.load(tmp_path / "fit.nc")
    for output_format in ("table", "json", "csv"):
        expected = build_fit_document(original).render(output_format)
        assert build_fit_document(loaded).render(output_format) == expected
    for method in (ratscli.Fit.subjects, ratscli.Fit.predict, ratscli.Fit.sensitivity):
        pd.testing.assert_frame_equal(method(loaded), method(original))


@pytest.mark.libraries
def test_arviz_reads_labeled_draws_in_original_units(mice_fit, tmp_path):
    ratscli.save(mice_fit, tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        slope_draws = tree.posterior["mu_beta"].sel(group="high fat", mu_beta_index="2")
        expected_slope = get_summary_row(mice_fit, "mu_beta[2]", "high fat")["mean"]
        assert float(slope_draws.mean()) == pytest.approx(expected_slope)
        summary = arviz_stats.summary(tree, var_names="contrast_slope", round_to="none")
        assert summary["mean"].iloc[0] == pytest.approx(get_summary_row(mice_fit, "slope")["mean"])
        assert tree.sample_stats["diverging"].dtype == bool


@pytest.mark.libraries
def test_datatree_has_coordinates_for_clusters_and_main_effects():
    posterior = ratscli.to_datatree(ratscli.load(SAVED_DIRECTORY / "format-2.nc")).posterior
    assert posterior["sigma_cluster"]["cluster"].values.tolist() == ["cage", "litter"]
    assert posterior["contrast_main_slope"]["main_effect"].values.tolist() == ["arm=b", "sex=M"]


@pytest.mark.libraries
def test_format_1_loads_with_unchanged_results():
    fit = ratscli.load(FORMAT_1_PATH)
    assert fit.study.groups == ("007", "a/b é", "None")
    quantities = fit.posterior.compute_quantities()
    means = [quantity.draws.mean() for quantity in quantities if not quantity.is_heavy_tailed]
    assert means == pytest.approx(fit.table["mean"].dropna().tolist())
    assert fit.predict([3], subject="s1")["mean"][0] == pytest.approx(52.52, abs=0.3)


@pytest.mark.parametrize("column", ["r_hat", "ess_bulk", "ess_tail"])
def test_format_1_verdict_reports_a_missing_diagnostic(column, tmp_path):
    path = shutil.copyfile(FORMAT_1_PATH, tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        record = json.loads(file.attrs["rats_record"])
        record["table"][column][0] = None
        file.attrs["rats_record"] = json.dumps(record)
    assert "cannot be computed" in ratscli.load(path).diagnostics.verdict


@pytest.mark.parametrize("column", ["mean", "sd", "q2.5", "median", "q97.5"])
def test_format_1_with_a_flipped_bit_in_an_estimate_is_rejected(column, tmp_path):
    content = bytearray(FORMAT_1_PATH.read_bytes())
    column_offset = content.index(f'"{column}": ['.encode())
    decimal_point_offset = content.index(b".", column_offset + 12)  # past the dot in "q97.5"
    content[decimal_point_offset + 1] ^= 1
    path = tmp_path / "fit.nc"
    path.write_bytes(content)
    with pytest.raises(ratscli.InputError, match="damaged"):
        ratscli.load(path)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "auto"])
@pytest.mark.slow
def test_format_1_of_every_variant_reproduces_its_original_results(variant, tmp_path):
    """expected.json holds the results of release 0.1.0, which wrote these files."""
    directory = SAVED_DIRECTORY / "format-1"
    expected = json.loads((directory / "expected.json").read_text())[variant]
    migrated = ratscli.load(directory / f"{variant}.nc")
    ratscli.save(migrated, tmp_path / "fit.nc")
    for fit in (migrated, ratscli.load(tmp_path / "fit.nc")):
        assert_draws_reproduce_format_1_table(fit)
        tables = {
            "groups": fit.predict([4, 12]),
            "known": fit.predict([4, 12], subject=["s0", "s5"]),
            "given": fit.predict([7, 12], given=directory / "given.csv"),
            "subjects": fit.subjects().head(4),
        }
        for name, table in tables.items():
            actual = table[["mean", "q97.5"]].to_numpy().ravel()
            assert actual == pytest.approx(expected[name], rel=1e-6), name
        sensitivity_table = fit.sensitivity().query("name not in @NAMES_ADDED_AFTER_FORMAT_1")
        sensitivities = sensitivity_table["sensitivity"][:8].tolist()
        assert sensitivities == pytest.approx(expected["sensitivity"], rel=1e-3, abs=1e-6)
        assert variant in build_fit_document(fit).render("table")


@pytest.mark.libraries
def test_format_2_loads_with_unchanged_results():
    fit = ratscli.load(SAVED_DIRECTORY / "format-2.nc")
    assert_draws_reproduce_saved_medians(fit)
    assert fit.predict([7], subject="s1")["mean"][0] == pytest.approx(63.13963)
    assert fit.posterior.program is None


def test_format_2_migration_adds_caveats_and_point_estimates():
    """The file is a fit of cases/answers/one_cage_each.csv, with one outlier added."""
    fit = ratscli.load(SAVED_DIRECTORY / "format-2-caveats.nc")
    codes = {caveat.code for caveat in fit.caveats}
    assert codes == {"confounded_cluster", "values_set_aside", "dropout"}
    assert fit.notes == []
    ratio_row = get_summary_row(fit, "sigma_ratio")
    assert ratio_row["estimate"] == ratio_row["median"]
    assert "is higher" not in build_fit_document(fit).render("table")


def test_format_2_predicts_below_its_detection_limit_as_its_release_did():
    fit = ratscli.load(SAVED_DIRECTORY / "format-2-censored.nc")
    assert fit.study.limits == (160, np.inf)
    expected = [[154.608437763, 161.626305369], [138.279156779, 177.104879001]]
    assert fit.predict([8])[["q2.5", "q97.5"]].to_numpy() == pytest.approx(np.array(expected))


@pytest.mark.libraries
def test_format_3_loads_with_unchanged_results():
    fit = ratscli.load(SAVED_DIRECTORY / "format-3.nc")
    assert_draws_reproduce_saved_medians(fit)
    assert (fit.model.groups.start, fit.model.randomization.times) == (0, (-7, 0))
    assert fit.study.deaths == (("d0", 14, False),)
    assert [caveat.code for caveat in fit.caveats] == ["confounded_cluster", "deaths"]
    assert fit.study.is_confounded([0, 1])


def test_truncated_file_is_rejected(tmp_path):
    path, content = tmp_path / "fit.nc", FORMAT_1_PATH.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(ratscli.InputError, match="cut short"):
        ratscli.load(path)


@pytest.mark.parametrize("content", [b"", b"a,b"])
def test_file_that_is_not_hdf5_is_rejected(content, tmp_path):
    path = tmp_path / "fit.nc"
    path.write_bytes(content)
    with pytest.raises(ratscli.InputError, match="not a saved"):
        ratscli.load(path)


def test_netcdf_file_of_another_program_is_rejected(tmp_path):
    path = tmp_path / "fit.nc"
    xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ratscli.InputError, match="not a saved"):
        ratscli.load(path)


def test_newer_format_is_rejected(tmp_path):
    path = shutil.copyfile(FORMAT_1_PATH, tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        file.attrs["rats_format_version"] = FORMAT_VERSION + 1
    with pytest.raises(ratscli.InputError, match="Upgrade"):
        ratscli.load(path)
