"""The keys of saved fits and of JSON output, which renaming an attribute must not change."""

import json
from dataclasses import fields

import h5py
import pytest

import ratscli
import ratscli.model
from ratscli.data.study import ColumnNames, Study
from ratscli.model.terms.term import Term
from ratscli.sampling.diagnostics import Diagnostics
from ratscli.sampling.settings import SamplerSettings
from ratscli.storage import schema
from tests.helpers.modules import import_submodules
from tests.helpers.printed import run_rats
from tests.helpers.studies import ROOT, SHORT_RUN_OPTIONS, fit_frame, simulate_lines

SCHEMAS_BY_CLASS = {
    ColumnNames: schema.COLUMN_NAMES,
    SamplerSettings: schema.SAMPLER_SETTINGS,
    Diagnostics: schema.DIAGNOSTICS,
    **dict(schema.MODEL_TYPES.values()),
}
# The fields of Study that storage/encoding.py saves as netCDF variables or as separate records.
STUDY_FIELDS_SAVED_ELSEWHERE = {
    "names", "subjects", "subject_group", "subject", "time", "response", "covariates", "factors",
    "clusters", "confounders", "deaths",
}  # fmt: skip
# These serve only to choose the clusters and the caveats, which are saved.
UNSAVED_STUDY_FIELDS = {"has_inferred_clusters", "unused_factors"}

SUMMARY_KEYS = (
    "name group meaning mean sd q2.5 median q97.5 mcse ess_bulk ess_tail r_hat rests_on_prior "
    "estimate"
)
CONTRAST_KEYS = f"{SUMMARY_KEYS} versus p_positive time"
# The keys of each object in the output of `rats fit --format json`, by its path.
FIT_JSON_KEYS = {
    "$": "variant data model priors answer effects seed sampler estimates contrasts outliers "
    "dropout diagnostics caveats notes",
    "$.data": "subjects observations times missing left_out censored dropouts layout columns "
    "clusters first_date groups set_aside",
    "$.data.columns": "subject time response group covariates",
    "$.data.clusters": "",
    "$.data.groups": "group subjects observations missing dropouts",
    "$.model": "equation lme4 curve subject_curve log scale found mean_time control",
    "$.model.curve": "kind knots",
    "$.priors": "source effects_at distributions",
    "$.effects": f"{CONTRAST_KEYS} start joint_low joint_high p_reached extrapolated note words",
    "$.sampler": "program method chains draws warmup adapt_delta",
    "$.estimates": SUMMARY_KEYS,
    "$.contrasts": CONTRAST_KEYS,
    "$.diagnostics": "ok fits_data max_r_hat min_ess_bulk min_ess_tail divergences "
    "max_treedepth_hits draws method doubts verdict",
    "$.caveats": "code message",
}
PRIOR_NAMES = (
    "alpha0 mu_beta[2] sigma_curve sigma_curve_group sigma_beta[1] sigma_beta[2] r sigma_bend "
    "spread sigma noise"
)
FIT_JSON_KEYS["$.priors.distributions"] = PRIOR_NAMES
FIT_JSON_KEYS |= {f"$.priors.distributions.{name}": "family args" for name in PRIOR_NAMES.split()}


def get_field_names(dataclass_type):
    return {field.name for field in fields(dataclass_type)}


def iter_subclasses(base_class):
    """Yield the direct and indirect subclasses of `base_class`."""
    for subclass in base_class.__subclasses__():
        yield subclass
        yield from iter_subclasses(subclass)


def collect_keys(value, path="$"):
    """Return the set of keys of each object within the JSON `value`, by the object's path.

    A path has the form "$.model.curve". A list is represented by its first element.
    """
    if isinstance(value, list) and value:
        return collect_keys(value[0], path)
    if not isinstance(value, dict):
        return {}
    keys_by_path = {path: set(value)}
    for key, item in value.items():
        keys_by_path |= collect_keys(item, f"{path}.{key}")
    return keys_by_path


def read_record(path):
    """Return the JSON record of the saved fit at `path`, without migrating it."""
    with h5py.File(path) as file:
        return json.loads(file.attrs["rats_record"])


@pytest.mark.parametrize("saved_class", SCHEMAS_BY_CLASS)
def test_schema_lists_every_field(saved_class):
    assert set(SCHEMAS_BY_CLASS[saved_class].values()) == get_field_names(saved_class)


def test_every_study_field_is_saved_or_declared_unsaved():
    unlisted_fields = get_field_names(Study) - set(schema.STUDY.values())
    assert unlisted_fields == STUDY_FIELDS_SAVED_ELSEWHERE | UNSAVED_STUDY_FIELDS


def test_every_term_has_a_saved_type():
    import_submodules(ratscli.model)
    terms = {term for term in iter_subclasses(Term) if term.__module__.startswith("ratscli.")}
    assert terms == {saved for saved in SCHEMAS_BY_CLASS if issubclass(saved, Term)}


def test_new_record_has_the_keys_of_format_3(tmp_path):
    """The options select the same model terms as in format-3.nc, so both have the same parts."""
    frame = simulate_lines(1, 12, (-7, 0, 3, 7, 10, 14, 21))
    options = {"variant": "auto", "group": "arm", "start": 0, "randomized": True}
    ratscli.save(fit_frame(frame, **options, **SHORT_RUN_OPTIONS), tmp_path / "fit.nc")
    actual = collect_keys(read_record(tmp_path / "fit.nc"))
    expected = collect_keys(read_record(ROOT / "tests" / "saved" / "format-3.nc"))
    del actual["$.options"], expected["$.options"]  # its keys are the options that were passed
    assert actual == expected


def test_fit_json_has_the_published_keys():
    path = ROOT / "examples" / "mice.csv"
    result = run_rats("fit", path, "--group", "diet", "--control", "chow", "--format", "json")
    expected = {path: set(keys.split()) for path, keys in FIT_JSON_KEYS.items()}
    assert collect_keys(json.loads(result.stdout)) == expected
