"""Reject options that cannot be fitted together. docs/choosing.md lists each such pair."""

from ratscli.common.errors import InputError
from ratscli.common.options import RESIDUALS, ModelOptions
from ratscli.data.study import Study
from ratscli.model.specification.variants import Variant, get_choice

SIGMOID, NON_SIGMOID = "an S-curve", "a curve other than an S-curve"
SERIAL_SIGMOID = "--residuals ar1 on an S-curve"
_SERIAL = ("--residuals ar1", "--residuals unstructured")
_GROUP_OPTIONS = ("control", "at", "sigma_by_group", "spread_by_group", "randomized")
# No feature of the first tuple combines with one of the second. The text says why, or what to use.
INCOMPATIBLE_OPTIONS: list[tuple[tuple[str, ...], tuple[str, ...], str]] = [
    (("--robust",), _SERIAL, "Heavy tails are modelled for independent residuals only"),
    (
        ("--subject-curve", "--spread-by-group"),
        ("--residuals unstructured",),
        "A free covariance between visits already holds any bend, and --sigma-by-group scales it",
    ),
    (
        (
            "--curve", "--subject-curve", "--spread-by-group", "--residuals unstructured",
            "--dropout-effect", "--randomized",
        ),
        (SIGMOID,),
        "Use --variant birats-mvn --curve smooth",
    ),
    (
        ("--detection-limit", "--upper-limit"),
        (SERIAL_SIGMOID,),
        "Use --variant auto --residuals ar1",
    ),
    (("--floor",), (NON_SIGMOID,), "Its level is free already"),
    (("--sigma-by-size",), (NON_SIGMOID,), "Use --log"),
    (("--sigma-by-size",), ("--log",), "On the log scale, noise grows with size already"),
]  # fmt: skip


def check_option_combinations(study: Study, variant: Variant, options: ModelOptions) -> None:
    """Raise InputError if `options` conflict with each other, with `variant` or with `study`."""
    features = _list_features(study, variant, options)
    for name in _GROUP_OPTIONS:
        if options.get(name, False) is not False and not study.groups:
            raise InputError(f"--{name.replace('_', '-')} needs --group.")
    if "knots" in options and options.get("curve") != "spline":
        raise InputError("--knots needs --curve spline.")
    for left, right, remedy in INCOMPATIBLE_OPTIONS:
        first, second = ([name for name in side if name in features] for side in (left, right))
        if first and second:
            raise InputError(
                f"{first[0]} cannot be combined with {second[0]} (in {variant.name}). {remedy}."
            )


def _list_features(study: Study, variant: Variant, options: ModelOptions) -> list[str]:
    """Return the features that the model would have, as INCOMPATIBLE_OPTIONS names them."""
    residuals = get_choice(options, "residuals", variant.residuals, RESIDUALS)
    is_used = {
        SIGMOID if variant.sigmoid_shape else NON_SIGMOID: True,
        f"--residuals {residuals}": True,
        "--robust": variant.is_robust_with(options),
        "--dropout-effect": variant.has_dropout_with(options),
        "--curve": options.get("curve", "linear") != "linear",
        "--subject-curve": options.get("subject_curve", "linear") != "linear",
        "--spread-by-group": options.get("spread_by_group"),
        "--sigma-by-size": options.get("sigma_by_size"),
        "--randomized": options.get("randomized"),
        "--floor": options.get("floor"),
        "--log": study.log,
        SERIAL_SIGMOID: variant.sigmoid_shape and residuals == "ar1",
        "--detection-limit": study.detection_limit is not None,
        "--upper-limit": study.upper_limit is not None,
    }
    return [feature for feature, used in is_used.items() if used]
