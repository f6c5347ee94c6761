"""The prepare stage: choose the Stan program that fits a design, and build its input."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ratscli.backends import classic, marginal_line
from ratscli.backends.linear import program as linear
from ratscli.backends.marginal import program as marginal
from ratscli.backends.marginal.columns import ColumnLayout
from ratscli.backends.sigmoid import program as sigmoid
from ratscli.backends.stan_input import StanInput
from ratscli.common.arrays import Bools
from ratscli.common.errors import InputError
from ratscli.common.options import EXPLICIT, MARGINAL, FitOptions
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.specification.build import build_model

# Limits on the subjects, and their rows, that have parameters of their own in Stan.
MAX_LATENT_SUBJECTS = 5000
MAX_LATENT_ROWS = 100_000
MAX_SIGMOID_ROWS = 1_000_000
# From this share of subjects with a censored response, NUTS is faster in linear.stan than in
# marginal.stan. benchmarks/backends.py measures both sides of it.
MIN_CENSORED_SHARE_FOR_EXPLICIT = 0.1

_INPUT_BUILDERS: dict[str, Callable[[Design], StanInput]] = {
    "marginal_line": marginal_line.build_input,
    "marginal": marginal.build_input,
    "linear": linear.build_input,
    "sigmoid": sigmoid.build_input,
} | {name: partial(classic.build_input, name) for name in classic.VARIANT_PROGRAMS.values()}


def prepare_stan_input(design: Design, backend: str | None = None) -> StanInput:
    """Return the name, data and default sampler settings of the program that fits `design`."""
    program = choose_program(design, backend)
    nuts_program = choose_program(design, backend, allow_metropolis=False)
    stan_input = _INPUT_BUILDERS[program](design)
    if nuts_program == program:
        return stan_input
    return replace(stan_input, build_nuts_input=partial(_INPUT_BUILDERS[nuts_program], design))


def choose_program(
    design: Design, backend: str | None = None, *, allow_metropolis: bool = True
) -> str:
    """Return the name of the Stan program that fits `design`.

    `backend` is the value of --backend, or None for the faster one. Without `allow_metropolis`,
    that is the one that is faster under NUTS. Raise InputError as `_check_supported` does.
    """
    model = design.model
    _check_supported(design, backend)
    if not model.curve.is_linear:
        return "sigmoid"
    if backend == EXPLICIT or not marginal.supports_model(model):
        return classic.find_program(model) or "linear"
    if marginal_line.supports_model(model):
        return "marginal_line"
    if backend == MARGINAL or (allow_metropolis and marginal.can_use_metropolis(design)):
        return "marginal"
    return "linear" if _is_explicit_faster_under_nuts(design) else "marginal"


def _is_explicit_faster_under_nuts(design: Design) -> bool:
    """Return whether NUTS should sample `design` sooner in linear.stan than in marginal.stan."""
    study = design.study
    return (
        bool(study.has_censored_row.mean() >= MIN_CENSORED_SHARE_FOR_EXPLICIT)
        and not design.model.residuals.is_serial  # its coordinates assume independent residuals
        and _is_within_latent_limits(design, study.row_counts > 0)
    )


def _check_supported(design: Design, backend: str | None) -> None:
    """Raise InputError if `backend` cannot fit the model of `design`, or its study is too large."""
    model, study = design.model, design.study
    if backend == MARGINAL and not marginal.supports_model(model):
        raise InputError(
            "--backend marginal cannot fit an S-curve, --robust or --dropout-effect, whose effects "
            "cannot be integrated out exactly. Omit --backend."
        )
    if not (sigmoid.supports_model(model) or linear.supports_model(model)):
        raise InputError("No Stan program fits this combination of options.")
    if backend == EXPLICIT or not marginal.supports_model(model):
        _check_latent_size(design, study.row_counts > 0, "subjects")
    else:
        _check_latent_size(design, study.has_censored_row, "subjects with a censored value")
    if model.curve.is_linear:
        ColumnLayout.from_design(design)  # raises InputError for too many crossed clusters


def find_model_error(study: Study, options: FitOptions) -> InputError | None:
    """Return the error that fitting `study` with `options` would raise before sampling, if any."""
    try:
        choose_program(Design(build_model(study, options), study))
    except InputError as error:
        return error
    return None


def _get_max_latent_rows(design: Design) -> int:
    return MAX_LATENT_ROWS if design.model.curve.is_linear else MAX_SIGMOID_ROWS


def _is_within_latent_limits(design: Design, is_latent: Bools) -> bool:
    """Return whether the subjects that `is_latent` marks can have parameters of their own."""
    row_count = design.study.row_counts[is_latent].sum()
    return bool(
        is_latent.sum() <= MAX_LATENT_SUBJECTS and row_count <= _get_max_latent_rows(design)
    )


def _check_latent_size(design: Design, is_latent: Bools, description: str) -> None:
    """Raise InputError if too many subjects or rows need parameters of their own.

    `is_latent` marks those subjects, and `description` names them in the message.
    """
    if not _is_within_latent_limits(design, is_latent):
        max_rows = _get_max_latent_rows(design)
        raise InputError(
            f"This model has parameters for single subjects or measurements, and takes at most "
            f"{MAX_LATENT_SUBJECTS:,} {description} and {max_rows:,} measurements of them. "
            "birats-mvn without --robust, --detection-limit, --upper-limit, --dropout-effect or "
            "--backend takes any number."
        )
