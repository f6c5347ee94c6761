"""Detection of tables in which the measured unit is a cage or another cluster, not an animal."""

from ratscli.common.arrays import Ints
from ratscli.data.column_patterns import ANIMAL_PLURALS, is_cluster_name, split_words
from ratscli.data.table import Column, combine_codes


def find_housing_key(
    columns: list[Column], key_columns: list[Column], visit_codes: Ints
) -> list[Column]:
    """Return a cluster column as the subject key, if `key_columns` hold no animal IDs.

    The cluster column is the first of `columns` that has each label once per visit, where
    `visit_codes` has one element per row. If there is none, return `key_columns`. A plural header
    such as 'mice', over integers that repeat within a visit, is a count and not an ID.
    """

    def is_unique_per_visit(column: Column) -> bool:
        return int(combine_codes(column.codes, visit_codes).max()) + 1 == len(visit_codes)

    def is_animal_count(column: Column) -> bool:
        """Return whether `column` counts animals, as 'mice' may, and does not identify them."""
        is_plural = not ANIMAL_PLURALS.isdisjoint(split_words(column.name))
        return (
            is_plural
            and all(map(str.isdigit, column.sample_cells))
            and not is_unique_per_visit(column)
        )

    if not all(map(is_animal_count, key_columns)):
        return key_columns
    for column in columns:
        if (
            is_cluster_name(column.name)
            and not column.is_blank.any()
            and is_unique_per_visit(column)
        ):
            return [column]
    return key_columns
