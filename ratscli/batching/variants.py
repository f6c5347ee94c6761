"""Fit several variants to one study, and compare them."""

from collections.abc import Sequence
from typing import Unpack

from ratscli.api import fit_design, parse_fit_options, specify_design
from ratscli.backends.prepare import choose_program
from ratscli.common.arguments import require_type
from ratscli.common.errors import InputError
from ratscli.common.options import FitOptions
from ratscli.data.read import Source, read_study
from ratscli.model.specification.variants import expand_variant_options
from ratscli.results.comparison import Comparison, compare
from ratscli.results.fit import get_source_name
from ratscli.selection.select import select_data
from ratscli.toolchain.compilation import ensure_executables, get_program_path
from ratscli.toolchain.processes import count_available_cores

BIRATS_STUDY = ("birats-indep-centred", "birats-mvn-centred", "birats-indep", "birats-mvn")


def compare_variants(
    data: Source = None, variants: Sequence[str] = BIRATS_STUDY, **options: Unpack[FitOptions]
) -> Comparison:
    """Fit several variants to one study, and rank them as `compare` does.

    Args:
        data: A data frame, or the path of a file. Without it, the bundled rats are fitted.
        variants: The names of at least two variants. The default is the four of the Birats study.
        **options: The options of `rats fit`, as keywords. They apply to every variant.

    Returns:
        The comparison, with the best fit first.

    Raises:
        InputError: The data or the options cannot be used with one of the variants.
        ToolchainError: CmdStan could not be installed, compiled or run.
    """
    options = parse_fit_options(options)
    require_type("variants", variants, Sequence[str])
    if len(set(variants)) < 2:
        raise InputError("Give --variant at least twice, or not at all for the Birats study.")
    study, jobs = read_study(data, options), []
    for variant_options in expand_variant_options(variants, options):
        selection = select_data(study, variant_options, is_bundled=data is None)
        jobs.append((selection, specify_design(selection, variant_options), variant_options))
    # Every variant is validated before the first is sampled, and their programs compile together.
    programs = [choose_program(design, options.get("backend")) for _, design, _ in jobs]
    ensure_executables(
        map(get_program_path, programs), options.get("jobs") or count_available_cores()
    )
    return compare([fit_design(*job, get_source_name(data)) for job in jobs])
