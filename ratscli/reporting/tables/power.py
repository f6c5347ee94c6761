"""The output of `rats power`.

`results` is the table that `ratscli.power` returns, with a row for each sample size.
"""

import pandas as pd

from ratscli.posterior.measures.definitions import MEASURES
from ratscli.reporting.tables.document import Document, Row, Table, to_records
from ratscli.reporting.wording.numbers import format_input_number, format_rounded
from ratscli.results.fit import Fit

MAX_UNCONVERGED_FRACTION = 0.05  # of the simulated fits; with more, the result is not ok
_SIZE_HEADERS = {"subjects": "subjects a group", "clusters": "clusters", "cluster_size": "of size"}


def _describe_required_size(results: pd.DataFrame) -> str:
    """Return a sentence on the smallest size with the target power, or '' without a target."""
    if "enough" not in results:
        return ""
    target = f"{results['wanted'].iloc[0]:.0%} power"
    if not results["enough"].any():
        return f"No size up to {results['subjects'].max():,} subjects a group has {target}."
    size = results["subjects"][results["enough"]].min()
    return (
        f"The smallest size with {target} is {size:,} subjects a group, within Monte Carlo error."
    )


def _describe_simulation(pilot: Fit, row: Row) -> str:
    """Return a paragraph that defines power and the simulated design, from a `row` of results."""
    null_value = MEASURES[row["measure"]].null_value
    criterion = "lies within the study" if null_value is None else f"excludes {null_value:g}"
    group_phrase = "" if row["group"] in (None, "treated") else f" for {row['group']}"
    text = (
        f"The chance that the 95% interval {criterion}, when {row['measure']} ({row['meaning']}) "
        f"is {row['effect']:.3g}{group_phrase}. {row['studies']:,} simulated studies of each size, "
        f"fitted with {pilot.model.variant}. Subjects have {row['visits']:.3g} visits on "
        f"average, with --dropout {format_input_number(row['dropout'])}."
    )
    if "within_clusters" not in row:
        return text
    if row["within_clusters"]:
        return f"{text} Both groups share each cluster."
    return f"{text} Whole clusters are treated."


def _build_power_table(results: pd.DataFrame) -> Table:
    """Return the power and the mean interval width at each sample size in `results`."""
    size_headers = {name: header for name, header in _SIZE_HEADERS.items() if name in results}
    rows = [
        [
            *(f"{row[name]:,}" for name in size_headers),
            f"{row['power']:.0%}",
            f"{row['power_mcse']:.1%}",
            format_rounded(row["width"], min(row["width_mcse"], row["width"] / 10)),
        ]
        for row in to_records(results)
    ]
    headers = [*size_headers.values(), "power", "Monte Carlo error", "interval width"]
    return Table(headers, rows, text_column_count=0)


def build_power_document(pilot: Fit, results: pd.DataFrame) -> Document:
    """Return the output for the `results` of a power simulation from the fit `pilot`."""
    unconverged_count, fit_count = int(results["unsound"].sum()), int(results["studies"].sum())
    notes = []
    if unconverged_count:
        notes.append(
            f"{unconverged_count} of {fit_count} fits failed their diagnostics, "
            "and are counted as they stand."
        )
    is_reliable = pilot.diagnostics.ok and unconverged_count <= MAX_UNCONVERGED_FRACTION * fit_count
    warning = (
        "Do not trust this table: the pilot's chains, or over "
        f"{MAX_UNCONVERGED_FRACTION:.0%} of the fits, failed."
    )
    return Document(
        build_parts=lambda: [
            _describe_required_size(results),
            _describe_simulation(pilot, to_records(results)[0]),
            _build_power_table(results),
        ],
        frame=results,
        build_record=lambda: {"power": to_records(results)},
        notes=notes,
        verdict="" if is_reliable else warning,
        is_ok=is_reliable,
    )
