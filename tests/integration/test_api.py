"""The public Python API: its names, its reference page, and the stages of `fit`."""

import inspect
import re

import pandas as pd
import pytest

import ratscli
from ratscli.api import specify_design
from ratscli.backends.prepare import prepare_stan_input
from ratscli.data.read import read_study
from ratscli.results.summarize import summarize_fit
from ratscli.sampling.sample import sample_posterior
from ratscli.selection.select import select_data
from tests.helpers.modules import import_submodules
from tests.helpers.studies import ROOT
from validation.python_reference import iter_entries, parse_docstring, render_reference

REFERENCE_PATH = ROOT / "docs" / "reference.md"
PUBLIC_NAMES = [name for name in ratscli.__all__ if name != "__version__"]


def list_public_functions():
    """Return the public functions of `ratscli`, and the public methods of `Fit`."""
    members = [getattr(ratscli, name) for name in PUBLIC_NAMES]
    members += [member for name, member in vars(ratscli.Fit).items() if not name.startswith("_")]
    return list(filter(inspect.isfunction, members))


def test_calling_each_stage_gives_the_same_table_as_fit(mice_fit):
    path, options = ROOT / "examples" / "mice.csv", {"group": "diet", "control": "chow"}
    study = read_study(path, options)
    selection = select_data(study, options)
    design = specify_design(selection, options)
    stan_input = prepare_stan_input(design)
    result = sample_posterior(design, stan_input, options)
    fit = summarize_fit(selection, [result], options, str(path))
    pd.testing.assert_frame_equal(fit.table, mice_fit.table, check_exact=True)


@pytest.mark.slow
def test_fit_does_not_depend_on_the_number_of_jobs():
    pd.testing.assert_frame_equal(ratscli.fit(jobs=1).table, ratscli.fit(jobs=3).table)


def test_no_submodule_shadows_a_public_name():
    import_submodules(ratscli)
    for name in PUBLIC_NAMES:
        member = getattr(ratscli, name)
        assert inspect.isfunction(member) or inspect.isclass(member), name
        assert member.__name__ == name


def test_reference_page_is_up_to_date():
    assert REFERENCE_PATH.read_text() == render_reference(), "Run `make docs`."


def test_reference_page_has_a_section_for_every_public_name():
    documented_names = re.findall(r"(?m)^### ratscli\.(\w+)$", REFERENCE_PATH.read_text())
    assert set(documented_names) == set(PUBLIC_NAMES)


@pytest.mark.parametrize("function", list_public_functions())
def test_docstring_describes_every_parameter(function):
    """The keywords that `**options` accepts may be described in its place, one by one."""
    _, sections = parse_docstring(function)
    documented_names = {name.lstrip("*") for name, _ in iter_entries(sections.get("Args", ""))}
    parameter_names = set(inspect.signature(function).parameters) - {"self"}
    keyword_names = documented_names - parameter_names
    if keyword_names:
        assert "options" in parameter_names, f"{keyword_names} are not parameters"
        documented_names.add("options")
    assert parameter_names <= documented_names
