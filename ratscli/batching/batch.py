"""`batch`: fit many files, or many responses of one file, into one table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import pandas as pd

from ratscli.api import fit_design, parse_fit_options, specify_design
from ratscli.backends.prepare import choose_program
from ratscli.batching.executor import open_worker_pool
from ratscli.batching.result_cache import ResultCache, Rows, compute_cache_key
from ratscli.common.arguments import require_type
from ratscli.common.errors import InputError, RatsError
from ratscli.common.options import FitOptions
from ratscli.common.progress import print_status
from ratscli.data.read import Source, read_study, split_studies
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.specification.build import get_dropout_effects
from ratscli.model.specification.variants import resolve_variant
from ratscli.reporting.wording.study_caveats import Caveat, join_codes
from ratscli.results.fit import get_source_name
from ratscli.selection.select import Selection, select_data

_COLUMNS = [
    "fit", "status", "kind", "name", "group", "versus", "meaning", "mean", "sd", "q2.5", "median",
    "q97.5", "mcse", "p_positive", "ess_bulk", "ess_tail", "r_hat", "rests_on_prior", "verdict",
    "notes", "time", "fits_data", "found", "left_out", "estimate", "leads", "caveat_messages",
    "caveats",
]  # fmt: skip


@dataclass(frozen=True)
class Job:
    """One fit, with all that a worker needs: it reads no file, and needs no shared disk."""

    label: str
    cache_key: str
    program: str
    selection: Selection
    design: Design
    options: FitOptions


def batch(
    sources: Sequence[Source],
    *,
    responses: Sequence[str] = (),
    by: str | None = None,
    scheduler: str | None = None,
    **options: Unpack[FitOptions],
) -> pd.DataFrame:
    """Fit many studies with the same options. One that fails does not stop the others.

    Results are cached, so a second call fits only what is new or has changed.

    Args:
        sources: A list of data frames, or of the paths of files.
        responses: Names of response columns. Each gets its own fit of each source.
        by: The name of a column. Each of its values gets its own fit.
        scheduler: The address of a Dask scheduler, whose workers then run the fits.
        **options: The options of `rats fit`, as keywords.

    Returns:
        A data frame with the table of every fit. Its column `fit` labels the fit, and `status` is
        "ok", "unsound" (the chains did not converge), "refused" (bad input) or "failed".

    Raises:
        InputError: The options are invalid for every source.
    """
    options = parse_fit_options(options)
    _check_arguments(sources, responses, by, options)
    readers = dict(_iter_readers(sources, responses, by, options))
    cache, results, reused_labels = ResultCache(), dict[str, Rows](), list[str]()
    response_names: dict[int, str] = {}
    with open_worker_pool(options.get("jobs"), scheduler) as pool:

        def iter_uncached_jobs() -> Iterator[Job]:
            """Yield each job that needs fitting, and record refused or cached ones in `results`."""
            for label, read in readers.items():
                try:
                    job = _build_job(label, read(), options)
                    if len(responses) > 1:
                        _require_distinct_response(job.selection.study, response_names)
                except InputError as error:
                    results[label] = _build_failure_rows(error)
                    continue
                if rows := cache.get(job.cache_key):
                    results[label] = rows
                    reused_labels.append(label)
                else:
                    pool.ensure_compiled(job.program)
                    yield job

        for _, (label, key, rows) in pool.map(
            _run_job, iter_uncached_jobs(), len(readers), "Fitting"
        ):
            results[label] = rows
            if rows[0]["status"] in ("ok", "unsound"):
                cache.store(key, rows)
    if reused_labels:
        print_status(
            f"Reused {len(reused_labels):,} of {len(readers):,} fits, which have not changed."
        )
    rows = [{"fit": label, **row} for label in readers for row in results[label]]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _check_arguments(
    sources: Sequence[Source], responses: Sequence[str], by: str | None, options: FitOptions
) -> None:
    """Raise InputError for arguments of `batch` that would make every fit fail."""
    require_type("batch", sources, Sequence[Any], "a list of paths or DataFrames")
    require_type("responses", responses, Sequence[str])
    require_type("by", by, str | None)
    resolve_variant(options)
    if len(get_dropout_effects(options)) > 1:
        raise InputError("A batch takes one --dropout-effect.")
    if len(responses) > 1 and any(isinstance(source, str) and source == "-" for source in sources):
        raise InputError("Standard input can be read for only one --response. Name a file.")


def _iter_readers(
    sources: Sequence[Source], responses: Sequence[str], by: str | None, options: FitOptions
) -> Iterator[tuple[str, Callable[[], Study]]]:
    """Yield the label of each fit, and a function that reads its study or raises InputError."""
    needs_source_name = len(sources) > 1 or not (by or responses)
    for number, source in enumerate(sources, 1):
        name = (
            f"table {number}" if isinstance(source, pd.DataFrame) else str(get_source_name(source))
        )
        for response in responses or [""]:
            read_options = options | {"response": response} if response else options
            label_parts = [name] if needs_source_name else []
            if responses:
                label_parts.append(response)
            if by is None:
                yield ": ".join(label_parts), partial(read_study, source, read_options)
                continue
            try:
                for level, read in split_studies(source, read_options, by):
                    yield ": ".join([*label_parts, f"{by} {level}"]), read
            except InputError as error:
                yield ": ".join(label_parts or [name]), partial(_raise_error, error)


def _raise_error(error: Exception) -> Study:
    raise error


def _build_job(label: str, study: Study, options: FitOptions) -> Job:
    """Return the job that fits `study`. Raise InputError if it cannot be fitted with `options`."""
    selection = select_data(study, options)
    design = specify_design(selection, options)
    program = choose_program(design, options.get("backend"))
    key = compute_cache_key(selection.study, design.model, options)
    return Job(label, key, program, selection, design, options)


def _require_distinct_response(study: Study, response_names: dict[int, str]) -> None:
    """Raise InputError if another response name gave the same values as those of `study`.

    That happens if wide headers name no quantity, so that any --response labels the same columns.
    `response_names` records the first name for each hash of values.
    """
    first_name = response_names.setdefault(hash(study.response.tobytes()), study.names.response)
    if first_name != study.names.response:
        raise InputError(
            f"--response {study.names.response} reads the same values as {first_name}."
        )


def _run_job(job: Job) -> tuple[str, str, Rows]:
    """Return the label and the cache key of `job`, and its rows of the batch's table."""
    try:
        fit = fit_design(job.selection, job.design, job.options | {"jobs": 1}, job.label)
    except (RatsError, ValueError, ArithmeticError) as error:
        return job.label, job.cache_key, _build_failure_rows(error)
    fit_columns = {
        "status": "ok" if fit.diagnostics.ok else "unsound",
        "verdict": fit.diagnostics.verdict,
        "notes": " ".join(fit.notes),
        "fits_data": fit.diagnostics.fits_data,
        "found": "; ".join(fit.findings),
        "left_out": fit.study.count_left_out(fit.is_outlier),
        **_format_caveats(fit.caveats),
    }
    rows = [row | fit_columns for row in fit.table_with_effects.to_dict("records")]
    return job.label, job.cache_key, rows


def _build_failure_rows(error: Exception) -> Rows:
    """Return the single row that stands for a fit that raised `error`."""
    status = "refused" if isinstance(error, InputError) else "failed"
    return [{"status": status, "verdict": str(error), "notes": "", **_format_caveats([])}]


def _format_caveats(caveats: Sequence[Caveat]) -> dict[str, str]:
    """Return two cells: a line of 'code: message' for each of `caveats`, and the distinct codes."""
    lines = (f"{caveat.code}: {' '.join(caveat.message.splitlines())}" for caveat in caveats)
    return {"caveat_messages": "\n".join(lines), "caveats": join_codes(caveats)}


def parse_caveats(caveat_messages: str) -> list[Caveat]:
    """Return the caveats in a cell of a batch's column `caveat_messages`."""
    return [Caveat(*line.split(": ", 1)) for line in caveat_messages.splitlines()]
