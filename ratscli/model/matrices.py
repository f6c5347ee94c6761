"""The design matrices of a set of rows."""

from dataclasses import dataclass
from typing import Any

from ratscli.common.arrays import Floats, Ints


@dataclass(frozen=True)
class DesignMatrices:
    """The rows may have any shape. Every attribute but `time` has a further, last axis of columns.

    `Model.column_names` labels the columns of X.
    """

    time: Floats  # in the user's units
    covariates: Floats  # centered and scaled
    X: Floats  # fixed effects: the columns of a group's curve, then those of the covariates
    Z: Floats  # subject effects; the first two columns, 1 and time, also serve cluster effects

    def __getitem__(self, rows: Any) -> DesignMatrices:
        return DesignMatrices(self.time[rows], self.covariates[rows], self.X[rows], self.Z[rows])

    def take(self, rows: Ints) -> DesignMatrices:
        """Return `self[rows]`, several times faster than indexing with an array."""
        return DesignMatrices(*(array.take(rows, axis=0) for array in vars(self).values()))
