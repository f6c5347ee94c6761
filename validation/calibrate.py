"""`python -m validation.calibrate [REPORT ...]`: print calibration tables, by default all.

The exit status is 1 if any row fails.
"""

import sys
from collections.abc import Callable

from validation.answers import report_answers
from validation.coverage import report_coverage
from validation.datasets import report_datasets
from validation.default import report_default
from validation.measures import report_measures
from validation.nulls import report_nulls
from validation.ranks import report_ranks

REPORTS: dict[str, Callable[[], bool]] = {
    "ranks": report_ranks,
    "nulls": report_nulls,
    "coverage": report_coverage,
    "default": report_default,
    "measures": report_measures,
    "datasets": report_datasets,
    "answers": report_answers,
}

if __name__ == "__main__":
    # A list, so that a failure does not skip the remaining reports.
    verdicts = [REPORTS[name]() for name in sys.argv[1:] or REPORTS]
    sys.exit(0 if all(verdicts) else 1)
