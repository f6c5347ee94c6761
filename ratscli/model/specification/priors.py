"""Choose a model's priors: automatic, as published with BUGS, or from the user."""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ratscli.common.errors import InputError
from ratscli.data.study import Study
from ratscli.model.distributions import SD_FAMILIES, Prior, parse_prior
from ratscli.model.model import Model
from ratscli.model.priors import Priors

# The priors that an inverse-Wishart prior on Sigma replaces.
_COVARIANCE_PARTS = ("sigma_beta[1]", "sigma_beta[2]", "r")


def choose_priors(
    choice: str | PathLike[str] | Mapping[str, str],
    study: Study,
    model: Model,
    published_precision: float,
) -> Priors:
    """Return the default priors of `model`, overridden by those that `choice` states.

    `choice` is the value of --priors: auto, bugs, a TOML file or a mapping.
    `published_precision` is that of the BUGS prior on the population means.
    """
    mean_time = model.scales.mean_time
    source = choice if isinstance(choice, str) and choice in ("auto", "bugs") else "custom"
    defaults, overrides = _get_default_priors(study, model, mean_time), {}
    if source == "bugs":
        if "mu_beta[1]" not in defaults:
            raise InputError(f"BUGS published no priors for {model.variant}. Use --priors auto.")
        overrides = _get_published_priors(published_precision, defaults)
    elif source == "custom":
        texts = choice if isinstance(choice, Mapping) else _read_priors_file(choice)
        overrides = _parse_priors(texts, defaults)
    _check_alternatives(overrides)
    if overrides.get("r") == defaults.get("r"):  # restating it must not move the other priors
        overrides.pop("r", None)

    # By default the priors apply at the mean time, where the origin of time cannot matter. A prior
    # that the user states applies where the table reports its parameter.
    has_origin_prior = overrides.keys() & {"Sigma", "sigma_beta[1]", "r"}
    effect_time = (
        model.origin if has_origin_prior or not model.subjects.is_correlated else mean_time
    )
    if effect_time != mean_time:
        defaults = _get_default_priors(study, model, effect_time)
    unused = _find_unused_alternatives(overrides, model.curve.is_centered)
    priors = {name: prior for name, prior in (defaults | overrides).items() if name not in unused}
    return Priors(source, priors, effect_time)


def _get_default_priors(study: Study, model: Model, effect_time: float) -> dict[str, Prior]:
    """Return the default priors of every term, with subject intercepts at `effect_time`."""
    context = replace(model.prior_context, priors=Priors("auto", {}, effect_time))
    priors: dict[str, Prior] = {}
    for term in model.terms:
        priors |= term.get_default_priors(study, context)
    return priors


def _check_alternatives(overrides: Mapping[str, Prior]) -> None:
    """Raise InputError if `overrides` has two priors that are alternatives to each other."""
    for name, alternatives in (("alpha0", ("mu_beta[1]",)), ("Sigma", _COVARIANCE_PARTS)):
        if name in overrides and (conflicts := overrides.keys() & alternatives):
            raise InputError(f"Set a prior on {name} or on {min(conflicts)}, not on both.")


def _find_unused_alternatives(overrides: Mapping[str, Prior], is_centered: bool) -> set[str]:
    """Return the names of the priors that give way to their alternatives.

    A prior in `overrides` wins. Otherwise the level's prior is on whichever of alpha0 and
    mu_beta[1] is at the mean time, and the covariance has priors on its SDs and correlation.
    """
    uses_mu_beta = "mu_beta[1]" in overrides or ("alpha0" not in overrides and is_centered)
    unused_level = "alpha0" if uses_mu_beta else "mu_beta[1]"
    return {unused_level, *(_COVARIANCE_PARTS if "Sigma" in overrides else ["Sigma"])}


def _get_published_priors(mean_precision: float, defaults: Mapping[str, Prior]) -> dict[str, Prior]:
    """Return the priors of the BUGS examples, for those parameters that `defaults` has."""
    mean_prior = Prior("normal", (0, mean_precision**-0.5))
    sd_prior = Prior("gamma_precision", (0.001, 0.001))
    published = {"mu_beta[1]": mean_prior, "mu_beta[2]": mean_prior, "sigma": sd_prior}
    if "Sigma" in defaults:
        published["Sigma"] = defaults["Sigma"]
    else:
        published |= {"sigma_beta[1]": sd_prior, "sigma_beta[2]": sd_prior}
    return {name: prior for name, prior in published.items() if name in defaults}


def _read_priors_file(path: object) -> dict[str, object]:
    """Return the names and texts of the priors in the TOML file `path`, or raise InputError."""
    try:
        return tomllib.loads(Path(str(path)).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"--priors takes auto, bugs or a TOML file. Cannot read {path}: {error.strerror}."
        ) from None
    except ValueError as error:
        raise InputError(
            f"{path} is not TOML in UTF-8: {error}. Quote both sides of each line, as in "
            '"mu_beta[2]" = "normal(6, 1)".'
        ) from None


def _parse_priors(texts: Mapping[str, object], defaults: Mapping[str, Prior]) -> dict[str, Prior]:
    """Return the priors in `texts`. Each keeps its family in `defaults`, unless it is on an SD."""
    priors = {}
    for name, text in texts.items():
        if name not in defaults:
            raise InputError(f"Unknown prior {name!r}. This model has: {', '.join(defaults)}.")
        families = SD_FAMILIES if name.startswith("sigma") else (defaults[name].family,)
        priors[name] = parse_prior(name, text, families)
    return priors
