"""`fit`, as the stages that a study passes through once each.

    read -> select -> specify -> prepare -> sample -> summarize

Each stage is one function, which can also be called alone. docs/architecture.md describes them.
"""

from typing import Unpack

from ratscli.backends.prepare import prepare_stan_input
from ratscli.common.arguments import parse_options
from ratscli.common.options import FitOptions
from ratscli.data.read import Source, read_study
from ratscli.model.design import Design
from ratscli.model.specification.build import build_model, vary_dropout_effect
from ratscli.results.fit import Fit, get_source_name
from ratscli.results.summarize import summarize_fit
from ratscli.sampling.sample import check_sampler_options, sample_posterior
from ratscli.selection.select import Selection, select_data


def fit(data: Source = None, **options: Unpack[FitOptions]) -> Fit:
    """Fit a growth model to one study.

    Chains that do not converge raise nothing, so check `diagnostics.ok` on the result.

    Args:
        data: A data frame, or the path of a file. Without it, the bundled rats are fitted.
        **options: The options of `rats fit`, as keywords.

    Returns:
        The fit, with its tables, diagnostics and caveats.

    Raises:
        InputError: The data or the options cannot be used.
        ToolchainError: CmdStan could not be installed, compiled or run.
    """
    options = parse_fit_options(options)
    study = read_study(data, options)
    selection = select_data(study, options, is_bundled=data is None)
    design = specify_design(selection, options)
    return fit_design(selection, design, options, get_source_name(data))


def specify_design(selection: Selection, options: FitOptions) -> Design:
    """Return the model that `options` describe, applied to the measurements in `selection`."""
    study = selection.fitted_study
    return Design(build_model(study, options, selection.is_bundled, selection.use_log), study)


def fit_design(
    selection: Selection, design: Design, options: FitOptions, source: str | None
) -> Fit:
    """Run the last three stages on `design`. Sampling repeats for each further --dropout-effect."""
    results = []
    for variation in vary_dropout_effect(design, options):
        stan_input = prepare_stan_input(variation, options.get("backend"))
        results.append(sample_posterior(variation, stan_input, options))
    return summarize_fit(selection, results, options, source)


def parse_fit_options(options: FitOptions) -> FitOptions:
    """Return the `options` that are set, as plain values. Raise InputError for an invalid one."""
    options = parse_options(options, FitOptions)
    check_sampler_options(options)
    return options
