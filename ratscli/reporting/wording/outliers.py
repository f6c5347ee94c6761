"""Single measurements, as a table and in words."""

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Ints
from ratscli.common.formatting import format_list
from ratscli.data.study import Study

MAX_LISTED = 10  # measurements or subjects that a sentence names


def build_outlier_table(study: Study, rows: Ints | Bools) -> pd.DataFrame:
    """Return the subject, time and response of these `rows` of `study`."""
    labels = study.subjects[study.subject[rows]]
    return pd.DataFrame(
        {"subject": labels, "time": study.time[rows], "response": study.response[rows]}
    )


def format_outliers(study: Study, outliers: pd.DataFrame) -> str:
    """Return text such as 'rat 9 at day 15 (2370)' for the rows of the table `outliers`."""
    entries = [
        f"{study.names.subject} {subject} at {study.names.time} {time:g} ({response:g})"
        for subject, time, response in outliers.head(MAX_LISTED).itertuples(index=False)
    ]
    if len(outliers) > MAX_LISTED:
        entries.append(f"and {len(outliers) - MAX_LISTED:,} more")
    return "; ".join(entries)


def format_excluded_subjects(study: Study, is_excluded: Bools) -> str:
    """Return text such as 'well A1 and B2', for the subjects of the rows in `is_excluded`."""
    labels = study.subjects[np.unique(study.subject[is_excluded])]
    return f"{study.names.subject} {format_list([*labels], MAX_LISTED)}"
