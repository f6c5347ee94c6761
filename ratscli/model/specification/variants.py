"""The variants: named presets of a model's terms, which options may override."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ratscli.common.errors import InputError
from ratscli.common.options import AUTO, FitOptions, ModelOptions

CLASSIC_DEFAULT = "birats-mvn"


@dataclass(frozen=True)
class Variant:
    name: str
    summary: str
    equation: str
    is_centered: bool = False
    is_correlated: bool = True
    sigmoid_shape: str | None = None
    residuals: str = "independent"
    is_robust: bool = False
    has_dropout: bool = False
    is_adaptive: bool = False  # whether the data choose what the user leaves unset
    is_classic: bool = False  # whether it is one of the published BUGS models
    published_precision: float = 1e-5  # of the BUGS prior on the population means

    def is_robust_with(self, options: ModelOptions) -> bool:
        """Return whether the model has Student-t residuals, once `options` are applied."""
        return options.get("robust", self.is_robust)

    def has_dropout_with(self, options: ModelOptions) -> bool:
        """Return whether the model has a dropout term, once `options` are applied."""
        return self.has_dropout or "dropout_effect" in options


_LINE = "y = a + b t + e"
_CENTRED = "y = a + b (t - mean t) + e"
_INDEPENDENT = "a, b independent normal"
_BIVARIATE = "(a, b) bivariate normal"
_NORMAL = "e ~ normal(0, sigma)"
_SIGMOID = f"(log A, log k, m) normal; {_NORMAL}"

VARIANTS = {
    variant.name: variant
    for variant in (
        Variant(
            AUTO,
            "the default for your data: contains the line, and departs from it as the data ask",
            "y or log y = a + b t + f(t) + w(t) + e; f is the group's smooth bend; "
            f"w is the subject's; {_BIVARIATE}; SDs may differ by group; cages are clusters",
            is_adaptive=True,
        ),
        Variant(
            "rats",
            "a line per subject, with independent intercept and slope; time centred",
            f"{_CENTRED}; {_INDEPENDENT}; {_NORMAL}",
            is_centered=True,
            is_correlated=False,
            is_classic=True,
            published_precision=1e-6,
        ),
        Variant(
            "birats-indep-centred",
            "a line per subject, with independent intercept and slope; time centred",
            f"{_CENTRED}; {_INDEPENDENT}; {_NORMAL}",
            is_centered=True,
            is_correlated=False,
            is_classic=True,
        ),
        Variant(
            "birats-indep",
            "a line per subject, with independent intercept and slope",
            f"{_LINE}; {_INDEPENDENT}; {_NORMAL}",
            is_correlated=False,
            is_classic=True,
        ),
        Variant(
            "birats-mvn-centred",
            "a line per subject, with correlated intercept and slope; time centred",
            f"{_CENTRED}; {_BIVARIATE}; {_NORMAL}",
            is_centered=True,
            is_classic=True,
        ),
        Variant(
            "birats-mvn",
            "a line per subject, with correlated intercept and slope",
            f"{_LINE}; {_BIVARIATE}; {_NORMAL}",
            is_classic=True,
        ),
        Variant(
            "birats-ar1",
            "a line per subject, with residuals correlated over time",
            f"{_LINE}; {_BIVARIATE}; corr(e(t), e(s)) = rho^|t - s|",
            residuals="ar1",
        ),
        Variant(
            "birats-unstructured",
            "a line per subject, with any covariance between visits",
            f"{_LINE}; {_BIVARIATE}; e ~ multi_normal(0, Omega)",
            residuals="unstructured",
        ),
        Variant(
            "birats-robust",
            "a line per subject, with heavy-tailed residuals",
            f"{_LINE}; {_BIVARIATE}; e ~ student_t(nu, 0, sigma)",
            is_robust=True,
        ),
        Variant(
            "gompertz",
            "a Gompertz curve per subject",
            f"y = A exp(-exp(-k (t - m))) + e; {_SIGMOID}",
            sigmoid_shape="gompertz",
        ),
        Variant(
            "logistic",
            "a logistic curve per subject",
            f"y = A / (1 + exp(-k (t - m))) + e; {_SIGMOID}",
            sigmoid_shape="logistic",
        ),
        Variant(
            "rats-dropout",
            "the rats model, where the unseen response drives dropout",
            f"{_CENTRED}; {_INDEPENDENT}; {_NORMAL}; logit P(drop out) = c + effect (y - mean y)",
            is_centered=True,
            is_correlated=False,
            has_dropout=True,
            published_precision=1e-6,
        ),
    )
}


def find_variant(name: str) -> Variant:
    """Return the variant called `name`, in any case and either spelling of 'centred'."""
    key = name.strip().lower().replace("-centered", "-centred")
    if key not in VARIANTS:
        raise InputError(f"Unknown variant {name!r}. The variants are: {', '.join(VARIANTS)}.")
    return VARIANTS[key]


def resolve_variant(options: ModelOptions, is_bundled: bool = False) -> Variant:
    """Return the variant that `options` name, or else the default.

    The default is `auto`, except for the bundled rats and for the priors published with them.
    """
    is_classic = is_bundled or options.get("priors") == "bugs"
    return find_variant(options.get("variant", CLASSIC_DEFAULT if is_classic else AUTO))


def get_choice(
    options: Mapping[str, object], name: str, default: str, choices: Sequence[str]
) -> str:
    """Return the option `name`, or `default`. Raise InputError unless it is one of `choices`."""
    value = options.get(name, default)
    if value not in choices:
        flag = name.replace("_", "-")
        raise InputError(f"Unknown --{flag} {value!r}. Choose from: {', '.join(choices)}.")
    return str(value)


def expand_variant_options(variants: Sequence[str], options: FitOptions) -> list[FitOptions]:
    """Return `options` once for each distinct name in `variants`, for a comparison.

    If some of the variants model dropout, --dropout-effect goes only to those.
    """
    expanded = [options | {"variant": name} for name in dict.fromkeys(variants)]
    has_dropout = [find_variant(each["variant"]).has_dropout for each in expanded]
    for variant_options, models_dropout in zip(expanded, has_dropout, strict=True):
        if any(has_dropout) and not models_dropout:
            variant_options.pop("dropout_effect", None)
    return expanded
