"""Write a model's explicit Stan program and its data, for use without rats."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from ratscli.api import parse_fit_options, specify_design
from ratscli.backends.linear.program import build_output_data
from ratscli.backends.prepare import prepare_stan_input
from ratscli.common.arguments import require_type
from ratscli.common.errors import InputError
from ratscli.common.files import StrPath, check_destination, replace_atomically
from ratscli.common.options import EXPLICIT, FILE_OPTIONS, MARGINAL, FitOptions
from ratscli.data.read import Source, read_study
from ratscli.model.basis import select_knots
from ratscli.model.design import Design
from ratscli.model.specification.build import vary_dropout_effect
from ratscli.sampling.retry import get_initial_settings
from ratscli.sampling.settings import SamplerSettings
from ratscli.sampling.workspace import write_stan_data
from ratscli.selection.select import Selection, select_data
from ratscli.toolchain.compilation import get_program_path, list_programs, read_expanded_source

PROGRAM_FILE, DATA_FILE = "model.stan", "data.json"
MAX_OUTPUT_TIMES = 50  # at which linear.stan generates the groups' curves


@dataclass(frozen=True)
class Export:
    """What was exported."""

    selection: Selection
    design: Design
    program: str  # the name of the file that model.stan is a copy of
    settings: SamplerSettings  # with which rats would sample it


def export(data: Source = None, *, out: StrPath, **options: Unpack[FitOptions]) -> None:
    """Write the Stan program and the data of a fit, for CmdStan to run without `rats`.

    Args:
        data: A data frame, or the path of a file. Without it, the bundled rats are used.
        out: The directory for `model.stan` and `data.json`. It is created if it does not exist.
        **options: The options of `rats fit`, as keywords.

    Raises:
        InputError: The data or the options cannot be used, or `out` has files that would be lost.
    """
    write_export(data, out, options)


def write_export(data: Source, out: StrPath, options: FitOptions) -> Export:
    """Write model.stan and data.json to the directory `out`, and return what they hold."""
    options = parse_fit_options(options)
    require_type("out", out, str, "the path of a directory")
    if str(out) in ("", "-"):
        raise InputError("--out takes the name of a directory, because there are two files.")
    if options.get("backend") == MARGINAL:
        raise InputError("Only the explicit program can be exported. Omit --backend.")
    directory = Path(out)
    _check_directory(directory, data, *map(options.get, FILE_OPTIONS))
    selection = select_data(read_study(data, options), options, is_bundled=data is None)
    design, *others = vary_dropout_effect(specify_design(selection, options), options)
    if others:
        raise InputError("An export holds one model. Give --dropout-effect a single value.")
    stan_input = prepare_stan_input(design, EXPLICIT)
    stan_data, settings = stan_input.data, get_initial_settings(stan_input, options)
    if stan_input.program == "linear":
        times = select_knots(design.study.distinct_times, MAX_OUTPUT_TIMES)
        stan_data = stan_data | build_output_data(design.model, times)

    program = get_program_path(stan_input.program)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the directory {out}: {error.strerror}.") from error
    with (
        replace_atomically(directory / DATA_FILE) as data_path,
        replace_atomically(directory / PROGRAM_FILE) as program_path,
    ):
        write_stan_data(data_path, stan_data)
        source = read_expanded_source(program) + _format_checksum_comment(data_path)
        program_path.write_text(source, encoding="utf-8")
    return Export(selection, design, program.name, settings)


def _format_checksum_comment(data_path: Path) -> str:
    """Return the last line of an exported program, which shows whether its data were edited."""
    return (
        f"// Exported with data of SHA-256 {hashlib.sha256(data_path.read_bytes()).hexdigest()}\n"
    )


def _check_directory(directory: Path, *inputs: object) -> None:
    """Raise InputError if exporting to `directory` would replace `inputs` or the user's own work.

    Files are replaced only if they are an earlier export, and neither has been edited.
    """
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file. Give --out the name of a directory.")
    program_path, data_path = directory / PROGRAM_FILE, directory / DATA_FILE
    existing = [path for path in (program_path, data_path) if path.exists()]
    for path in existing:
        check_destination(path, *inputs)
    if len(existing) == 2:
        text, comment = (
            program_path.read_text("utf-8", "replace"),
            _format_checksum_comment(data_path),
        )
        if any(text == read_expanded_source(program) + comment for program in list_programs()):
            return
    if existing:
        raise InputError(
            f"{directory} already has {' and '.join(path.name for path in existing)}, and not as "
            "rats exported it. Name another directory with --out."
        )
