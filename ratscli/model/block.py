"""The measurements of similar subjects, as rectangular arrays for vectorized algebra."""

from dataclasses import dataclass

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.model.matrices import DesignMatrices


@dataclass(frozen=True)
class Block:
    """Subjects of one group with equally many visits. Arrays are [subject, visit, ...]."""

    group: int
    subjects: Ints  # [subject]: indices into the study's subjects
    rows: Ints  # indices into the study's measurements
    matrices: DesignMatrices
    y: Floats  # standardized; the last axis is of draws, since a latent response has one for each
    censored_side: Ints  # as in Study
    is_dropout_row: Bools  # the first visit that a dropout missed, if the model gives it a row
    weight: Floats | None = None  # [subject, visit, draw]: each residual's relative precision

    @property
    def is_censored(self) -> Bools:
        return self.censored_side != 0

    @property
    def time(self) -> Floats:
        return self.matrices.time
