"""Shortcuts for tests of the default variant, `auto`, on frames with columns id, t, y and arm."""

from typing import NamedTuple

import numpy as np

import ratscli
from ratscli.api import specify_design
from ratscli.data.read import read_study
from ratscli.model.design import Design
from ratscli.selection.select import Selection, select_data
from tests.helpers.studies import COLUMN_OPTIONS, simulate_lines
from validation.truths import TRUTHS, simulate_two_arm_study


class Specification(NamedTuple):
    """The results of the select and specify stages."""

    selection: Selection
    design: Design


def fit_by_arm(frame, **options):
    """Fit the columns id, t and y of `frame`, grouped by `arm`, by default with `auto`."""
    return ratscli.fit(frame, **COLUMN_OPTIONS, group="arm", **options)


def specify_study(data, **options):
    """Run the read, select and specify stages on `data`, without sampling."""
    selection = select_data(read_study(data, options), options)
    return Specification(selection, specify_design(selection, options))


def specify_by_arm(frame, **options):
    """Return the Specification for the columns id, t and y of `frame`, grouped by `arm`."""
    return specify_study(frame, **COLUMN_OPTIONS, group="arm", **options)


def simulate_from_truth(truth_name, group_size, seed):
    """Simulate two arms from TRUTHS[`truth_name`], with a treatment effect if `seed` is odd."""
    rng = np.random.default_rng([5, seed])
    frame = simulate_two_arm_study(TRUTHS[truth_name], group_size, seed % 2, rng).frame
    return frame.rename(columns={"time": "t", "response": "y", "group": "arm"})


def simulate_mouse_weights(seed):
    """Simulate weekly weights around 22 + 0.1 t up to day 28, for 8 mice in each of arms a and b.

    The mice of arm b are s1, s4, s7 and so on. The arms do not differ.
    """
    frame = simulate_lines(seed, 24, range(0, 29, 7), subject_sds=(1.5, 0.02), sigma=0.3)
    return frame.query("arm != 'c'").eval("y = y - 28 - 1.9 * t")


def to_percent_of_baseline(frame):
    """Return `frame` with y as a percentage of each subject's first value, to one decimal."""
    baseline = frame.groupby("id")["y"].transform("first")
    return frame.assign(y=(100 * frame["y"] / baseline).round(1))
