"""Users' files are not overwritten, and corrupt or unconverged results never pass as valid."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

import ratscli
from ratscli.common.files import check_overwrite_allowed
from ratscli.common.terminal import get_display_width
from ratscli.sampling.convergence import compute_convergence_table
from ratscli.sampling.diagnostics import Diagnostics
from tests.helpers.marks import mark_slow
from tests.helpers.studies import fit_frame, simulate_lines

USER_CONTENT = "written by the user"


@pytest.fixture
def saved_fit_path(machine, rats_fit):
    path = machine.directory / "study.nc"
    ratscli.save(rats_fit, path)
    return path


@pytest.mark.parametrize(
    ("command", "existing_name"),
    [
        ("report study.nc", "study.html"),
        mark_slow("plot study.nc", "study-curves.png"),
        mark_slow("plot study.nc --kind all --out a.svg", "a-model.svg"),
    ],
)
def test_derived_output_name_does_not_overwrite_a_file(
    command, existing_name, saved_fit_path, machine
):
    existing_path = machine.directory / existing_name
    existing_path.write_text(USER_CONTENT)
    assert f"{existing_name} exists" in machine.run(*command.split(), status=2)
    assert existing_path.read_text() == USER_CONTENT
    assert set(machine.directory.glob("[!.]*.*")) == {saved_fit_path, existing_path}


@pytest.mark.slow
def test_second_page_of_a_plot_does_not_overwrite_a_file(tmp_path):
    existing_path = tmp_path / "all-page2.svg"
    existing_path.write_text(USER_CONTENT)
    fit = fit_frame(simulate_lines(1, 31, range(3)))
    with pytest.raises(ratscli.InputError, match=r"all-page2\.svg exists"):
        ratscli.plot(fit, "subjects", tmp_path / "all.svg")
    assert existing_path.read_text() == USER_CONTENT


@pytest.mark.parametrize("suffix", [".png", ".svg", ".pdf"])
@pytest.mark.libraries
def test_generated_figure_may_be_overwritten_only_while_unmodified(suffix, rats_fit, tmp_path):
    path = tmp_path / f"a{suffix}"
    ratscli.plot(rats_fit, "model", path)
    check_overwrite_allowed(path)
    if suffix == ".png":
        assert imread(path).ndim == 3  # the embedded checksum leaves the image readable
    path.write_bytes(path.read_bytes().replace(b"atplotlib", b"atplotlic", 1))
    with pytest.raises(ratscli.InputError, match="not as rats wrote it"):
        check_overwrite_allowed(path)


@pytest.mark.libraries
def test_saved_fit_with_a_flipped_bit_is_rejected(saved_fit_path, machine):
    original = saved_fit_path.read_bytes()
    evenly_spaced_offsets = np.linspace(8, len(original) - 1, 40, dtype=int)  # after the signature
    trailer_offsets = range(-100, 0, 9)
    record_offset = original.index(b'"mean": [') + 10
    for offset in (*evenly_spaced_offsets, *trailer_offsets, record_offset):
        corrupted = bytearray(original)
        corrupted[offset] ^= 1
        saved_fit_path.write_bytes(corrupted)
        with pytest.raises(ratscli.InputError, match="damaged"):
            ratscli.load(saved_fit_path)
    assert "damaged" in machine.run("show", saved_fit_path, status=2)


@pytest.mark.parametrize("column", ["r_hat", "ess_bulk", "ess_tail"])
def test_nan_diagnostic_fails_the_convergence_check(column, rats_fit):
    table = rats_fit.table.copy()
    table.loc[2, column] = math.nan
    diagnostics = Diagnostics.from_posterior(rats_fit.posterior, table)
    assert not diagnostics.ok
    assert "Do not trust this table: R-hat or ESS cannot be computed" in diagnostics.verdict


def test_show_exits_with_status_3_for_a_nan_diagnostic(rats_fit, machine):
    diagnostics = replace(rats_fit.diagnostics, max_r_hat=math.nan)
    ratscli.save(replace(rats_fit, diagnostics=diagnostics), machine.directory / "fit.nc")
    assert "Do not trust" in machine.run("show", "fit.nc", status=3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("multiplier", [0, math.nan])
@pytest.mark.libraries
def test_constant_or_nan_draws_fail_the_convergence_check(multiplier, rats_fit):
    first, *others = rats_fit.posterior.compute_quantities()
    degenerate = replace(first, draws=multiplier * first.draws)
    convergence = compute_convergence_table([degenerate, *others], chain_count=4)
    assert not Diagnostics.from_posterior(rats_fit.posterior, convergence).ok


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("options", [{"residuals": "ar1"}, {"log": True}])
def test_fit_converges_when_a_rate_per_time_unit_overflows(options):
    """The study spans 7e-6 time units, so convergence must be judged on the rate's exponent."""
    frame = simulate_lines(1, 60, range(8)).eval("t = t / 1e6")
    assert fit_frame(frame, **options).diagnostics.ok


def test_group_labels_with_footnote_markers_or_joiners_are_printed_verbatim(machine):
    persian_label = "\u0645\u0648\u0634\u200c\u0647\u0627"  # has a zero-width non-joiner
    frame = simulate_lines(1, 12, range(4))
    frame["arm"] = frame["arm"].map({"a": "p53*", "b": "wt†", "c": persian_label})
    ratscli.save(fit_frame(frame, group="arm"), machine.directory / "fit.nc")
    output = machine.run("show", "fit.nc")
    intercept_lines = [line for line in output.splitlines() if line.startswith("alpha0")]

    assert "p53*" in output
    assert "on the prior" not in output  # the footnote of an asterisk
    assert "The median" in output  # the dagger's footnote, which the skewed SDs need
    assert not any(re.search(r"\d†", line) for line in intercept_lines)

    assert persian_label in output
    assert get_display_width(persian_label) == 5
    assert len({get_display_width(line) for line in intercept_lines}) == 1
