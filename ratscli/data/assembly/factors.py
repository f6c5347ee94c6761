"""Encoding of group, cluster and covariate columns as factors or numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_quoted_list, quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import normalize_name, to_distinct_list
from ratscli.data.limits import check_limit
from ratscli.data.parsing.doses import sort_labels
from ratscli.data.parsing.numbers import (
    NOT_MEASURED_WORDS,
    is_mostly_numeric,
    match_words,
    parse_numbers,
)
from ratscli.data.records import Records
from ratscli.data.study import Factor, Study, cross_factors
from ratscli.data.table import Cells, Column, Table


def encode_factor(
    cells: Cells, column: Column, limit_name: str, fitted_levels: Sequence[str] | None = None
) -> Factor:
    """Return `cells`, which come from `column`, as a factor.

    Its levels are `fitted_levels` if given; else the labels in the column's declared order; else
    the labels in natural order. Raise InputError if a label is not in `fitted_levels`, or if there
    are more labels than the input limit `limit_name`, such as 'groups', allows.
    """
    codes, distinct_cells = cells.deduplicate()
    column_text = f"Column {quote_text(column.name)}"
    check_limit(len(distinct_cells), limit_name, column_text, "Is it the right column?")
    labels = distinct_cells.text.to_pylist()
    if fitted_levels is not None:
        levels = tuple(fitted_levels)
    elif set(labels) <= set(column.level_order):
        levels = tuple(sorted(labels, key=column.level_order.index))
    else:
        levels = tuple(sort_labels(labels))
    level_indices = pd.Index(levels).get_indexer(labels)
    if (level_indices < 0).any():
        problem = f"is not in the fit, which has {format_quoted_list(levels, 20)}."
        raise distinct_cells.make_error(level_indices.argmin(), problem)
    return Factor(column.name, levels, level_indices[codes])


def read_groups(
    table: Table, columns: list[Column], first_rows: Ints, fitted: Study | None
) -> tuple[Ints, tuple[str, ...], tuple[Factor, ...]]:
    """Return each subject's group index, the groups' labels, and the factors coded per group.

    A group is a combination of levels of `columns`. `first_rows` holds each subject's first row
    in `table`. With `fitted`, the groups are those of that study.
    """
    if not columns or (fitted and not fitted.factors):
        return np.zeros(len(first_rows), dtype=int), (), ()
    fitted_levels = [f.levels for f in fitted.factors] if fitted else [None] * len(columns)
    factors = [
        encode_factor(table.get_cells([column]).take(first_rows), column, "groups", levels)
        for column, levels in zip(columns, fitted_levels, strict=True)
    ]
    subject_group = cross_factors(factors, len(first_rows))
    first_subjects = np.unique(subject_group, return_index=True)[1]
    name = quote_text(":".join(column.name for column in columns))
    check_limit(len(first_subjects), "groups", f"The cross {name}", "Use fewer --group columns.")
    labels = tuple(
        ":".join(factor.levels[factor.codes[subject]] for factor in factors)
        for subject in first_subjects
    )
    if len(set(labels)) < len(labels):
        raise InputError(f"Two cells of {name} get one label. Take the colons out of the levels.")
    if fitted is None:
        group_factors = (replace(factor, codes=factor.codes[first_subjects]) for factor in factors)
        return subject_group, labels, tuple(group_factors)
    if unknown_groups := [label for label in labels if label not in fitted.groups]:
        raise InputError(
            f"The fit has no subject in {format_quoted_list(unknown_groups)}, so no curve for it."
        )
    fitted_indices = pd.Index(fitted.groups).get_indexer(labels)
    return fitted_indices[subject_group], fitted.groups, fitted.factors


def read_covariates(
    records: Records,
    names: list[str],
    cell_indices: Ints,
    options: ReadOptions,
    fitted: Study | None,
) -> pd.DataFrame:
    """Return the covariates `names`, with a row for each response cell in `cell_indices`.

    Each is float or categorical. With `fitted`, it has the name, type and levels that it has
    there. Raise InputError if a value is missing.
    """

    def check_complete(name: str, is_missing: Bools) -> None:
        """Raise InputError if the covariate `name` is missing in any row."""
        if is_missing.any():
            raise InputError(
                f"The covariate {quote_text(name)} is missing in "
                f"{records.describe_cell_rows(cell_indices[is_missing])}. "
                "Fill it in, --exclude those subjects, or leave out that --covariate."
            )

    fitted_covariates = {}
    if fitted:
        fitted_covariates = {
            normalize_name(str(name)): series for name, series in fitted.covariates.items()
        }
    # --missing 0 is meant for the response: a covariate such as a dose can be zero.
    missing_markers = [
        marker for marker in to_distinct_list(options.get("missing")) if marker != "0"
    ]
    covariates: dict[str, object] = {}
    for requested_name in names:
        column, cells = _find_covariate(records, requested_name, cell_indices)
        fitted_series = fitted_covariates.get(normalize_name(requested_name))
        if fitted_series is None:
            name, is_numeric = column.name, _is_numeric_covariate(column, options)
        else:
            name, is_numeric = str(fitted_series.name), fitted_series.dtype.kind == "f"
        if is_numeric:
            covariates[name] = values = parse_numbers(cells, missing_markers)
            check_complete(name, np.isnan(values))
        else:
            check_complete(name, match_words(cells.text, NOT_MEASURED_WORDS))
            levels = None if fitted_series is None else list(fitted_series.cat.categories)
            factor = encode_factor(cells, column, "levels", levels)
            covariates[name] = pd.Categorical.from_codes(factor.codes, list(factor.levels))
    return pd.DataFrame(covariates, index=pd.RangeIndex(len(cell_indices)))


def _find_covariate(records: Records, name: str, cell_indices: Ints) -> tuple[Column, Cells]:
    """Return the column of covariate `name`, and its cell for each response in `cell_indices`."""
    if name in records.varying_covariates:
        cells = records.varying_covariates[name].take(cell_indices)
        return Column(name, cells.text), cells
    table = records.table
    column = table.require_column(name, "covariate")
    return column, table.get_cells([column]).take(cell_indices % len(table))


def _is_numeric_covariate(column: Column, options: ReadOptions) -> bool:
    """Return whether `column` holds mostly numbers, and is not declared categorical."""
    categorical_names = map(normalize_name, to_distinct_list(options.get("categorical")))
    is_categorical = (
        normalize_name(column.name) in categorical_names
        or column.is_categorical
        # In '0, 5, 10, none', the last is a level and not a missing value.
        or match_words(column.labels, ["none"]).any()
    )
    return is_mostly_numeric(column.sample_cells) and not is_categorical
