"""The schema of a saved fit's JSON record: the key under which each attribute is saved.

Each table maps a saved key to an attribute. Renaming a class or an attribute changes only the
right-hand side, so saved fits still open. Changing a key changes the format: increment
FORMAT_VERSION and add a migration. docs/results.md describes the file.
"""

from typing import Any

from ratscli.data.study import FixedBaseline
from ratscli.model.basis import Parabola, Spline
from ratscli.model.curves.curve import Curve
from ratscli.model.curves.sigmoid import SigmoidCurve
from ratscli.model.curves.sigmoid_effects import (
    SigmoidClusters,
    SigmoidCovariates,
    SigmoidSubjects,
)
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.distributions import Prior
from ratscli.model.model import Model
from ratscli.model.priors import Priors
from ratscli.model.scales import Scales
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.censoring import Censoring
from ratscli.model.terms.clusters import Clusters
from ratscli.model.terms.covariates import Covariate, Covariates
from ratscli.model.terms.dropout import Dropout
from ratscli.model.terms.groups import Groups
from ratscli.model.terms.proportional_noise import ProportionalNoise
from ratscli.model.terms.randomization import Randomization
from ratscli.model.terms.residuals import Residuals
from ratscli.model.terms.student import StudentTails
from ratscli.model.terms.subjects import Subjects
from ratscli.model.terms.unstructured import AbsorbedSubjects, Unstructured

FORMAT_VERSION = 3

Schema = dict[str, str]  # from saved key to attribute name

# The attributes of a Study that are not arrays. Its arrays are netCDF variables.
STUDY: Schema = {
    "missing": "missing_count",
    "left_out": "left_out",
    "log": "log",
    "detection_limit": "detection_limit",
    "upper_limit": "upper_limit",
    "baseline": "baseline",
    "first_date": "first_date",
    "layout": "layout",
    "notes": "notes",
    "groups": "groups",
}
COLUMN_NAMES: Schema = {
    "subject": "subject",
    "time": "time",
    "response": "response",
    "group": "group",
}
SAMPLER_SETTINGS: Schema = {
    "chains": "chains",
    "draws": "draws",
    "warmup": "warmup",
    "seed": "seed",
    "adapt_delta": "adapt_delta",
    "max_depth": "max_depth",
    "dense": "use_dense_metric",
    "start_radius": "start_radius",
    "method": "method",
    "effort": "proposal_multiplier",
}
DIAGNOSTICS: Schema = {
    "max_r_hat": "max_r_hat",
    "min_ess_bulk": "min_ess_bulk",
    "min_ess_tail": "min_ess_tail",
    "divergences": "divergences",
    "max_treedepth_hits": "max_treedepth_hits",
    "draws": "draws",
    "method": "method",
    "doubts": "misfits",
}

_MODEL: Schema = {
    "variant": "variant",
    "scales": "scales",
    "priors": "priors",
    "curve": "curve",
    "subjects": "subjects",
    "residuals": "residuals",
    "groups": "groups",
    "covariates": "covariates",
    "clusters": "clusters",
    "tails": "tails",
    "censoring": "censoring",
    "dropout": "dropout",
    "noise": "noise",
    "randomization": "randomization",
}
_SCALES: Schema = {
    "mean_time": "mean_time",
    "time_sd": "time_sd",
    "first_time": "first_time",
    "last_time": "last_time",
    "level": "level",
    "response_sd": "response_sd",
    "log": "log",
    "geometric_mean": "geometric_mean",
}
_GROUPS: Schema = {
    "follow_up": "follow_up",
    "control": "control",
    "at": "level_time",
    "baseline": "baseline",
    "start": "start",
}
_COVARIATE: Schema = {
    "column": "column",
    "mean": "mean",
    "scale": "scale",
    "growth": "affects_growth",
    "level": "level",
    "reference": "reference",
}
_SUBJECTS: Schema = {
    "correlated": "is_correlated",
    "shape": "shape",
    "bends": "basis",
    "by_group": "by_group",
}
_CURVE: Schema = {"shape": "shape", "centred": "is_centered", "bends": "basis"}
_RESIDUALS: Schema = {"by_group": "by_group", "pooled": "is_pooled"}
_CLUSTERS: Schema = {"columns": "names", "recurring": "recurring"}

# Each part of a Model is saved as an object, whose key "type" has one of these values.
MODEL_TYPES: dict[str, tuple[type, Schema]] = {
    "model": (Model, _MODEL),
    "scales": (Scales, _SCALES),
    "priors": (Priors, {"source": "source", "named": "named", "effect_time": "effect_time"}),
    "prior": (Prior, {"family": "family", "args": "args"}),
    "parabola": (Parabola, {"first": "first", "last": "last", "end": "end", "middle": "middle"}),
    "spline": (Spline, {"knots": "knots", "values": "values", "corner": "corner"}),
    "curve": (Curve, _CURVE),
    "smooth_curve": (SmoothCurve, _CURVE | {"visits": "visits"}),
    "s_curve": (SigmoidCurve, _CURVE | {"floor": "has_floor"}),
    "subjects": (Subjects, _SUBJECTS),
    "absorbed_subjects": (AbsorbedSubjects, _SUBJECTS),
    "s_curve_subjects": (SigmoidSubjects, _SUBJECTS),
    "independent": (Residuals, _RESIDUALS),
    "ar1": (AR1, _RESIDUALS | {"typical_gap": "reference_lag"}),
    "unstructured": (Unstructured, _RESIDUALS | {"visits": "visits"}),
    "groups": (Groups, _GROUPS),
    "covariate": (Covariate, _COVARIATE),
    "covariates": (Covariates, {"coded": "coded"}),
    "s_curve_covariates": (SigmoidCovariates, {"coded": "coded"}),
    "clusters": (Clusters, _CLUSTERS),
    "s_curve_clusters": (SigmoidClusters, _CLUSTERS),
    "student": (StudentTails, {}),
    "censoring": (Censoring, {"clips_predictions": "clips_predictions"}),
    "dropout": (Dropout, {"effect": "effect", "schedule": "schedule"}),
    "growing_noise": (ProportionalNoise, {}),
    "randomization": (Randomization, {"times": "times", "tolerance": "tolerance"}),
}
_TYPE_NAMES = {model_class: name for name, (model_class, _) in MODEL_TYPES.items()}


def serialize_attributes(instance: object, schema: Schema) -> dict[str, Any]:
    """Return the attributes of `instance` that `schema` lists, under their saved keys."""
    return {key: serialize_value(getattr(instance, name)) for key, name in schema.items()}


def deserialize_attributes(record: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Return the values in `record` that `schema` lists, under their attribute names."""
    attributes = {name: deserialize_value(record[key]) for key, name in schema.items()}
    if attributes.get("baseline"):
        time, response = attributes["baseline"]
        attributes["baseline"] = FixedBaseline(time=time, response=response)
    return attributes


def serialize_value(value: Any) -> Any:
    """Return `value`, which may contain parts of a Model, as types that JSON can hold."""
    if type_name := _TYPE_NAMES.get(type(value)):
        return {"type": type_name} | serialize_attributes(value, MODEL_TYPES[type_name][1])
    if isinstance(value, dict):
        return {key: serialize_value(item) for key, item in value.items()}
    return [*map(serialize_value, value)] if isinstance(value, tuple | list) else value


def deserialize_value(value: Any) -> Any:
    """Invert `serialize_value`. Lists become tuples."""
    if isinstance(value, dict) and isinstance(value.get("type"), str):
        model_class, schema = MODEL_TYPES[value["type"]]
        return model_class(**deserialize_attributes(value, schema))
    if isinstance(value, dict):
        return {key: deserialize_value(item) for key, item in value.items()}
    return tuple(map(deserialize_value, value)) if isinstance(value, list) else value
