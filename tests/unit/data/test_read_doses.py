"""Group labels that are doses: their order, and their values for --trend."""

import numpy as np
import pytest

from ratscli.data.study import Factor
from ratscli.posterior.measures.group_weights import _get_doses


@pytest.mark.parametrize(
    "expected",
    [
        ("100 ug/kg", "300 ug/kg", "1 mg/kg", "3 mg/kg", "Vehicle"),
        ("0", "200 µg/kg", "0.5 mg/kg", "600 mcg/kg", "3 MG/KG", "10mg/kg", "1 g/kg"),
        ("0,25 mg", "0,5 mg", "2 mg", "2,5 mg", "10 mg"),
        ("0,625 mg", "1,250 mg", "5 mg"),
        ("300 mg", "1,000 mg", "2 g"),
        ("0", "5E-4", "1e-3", "0.01", ".5", "1"),
        ("500 pM", "100 nM", "1 uM", "1e-5 M", "0.1 mM"),
        ("500 ug/L", "1 ug/mL", "2 mg/L"),
        ("5-FU 500 ug/kg", "5-FU 1 mg/kg", "AZD1234 100 nM", "AZD1234 1 uM", "PBS"),
        ("500 ug drug", "1 mg drug"),
        ("Group.1", "Group.2", "Group.10"),
        ("2 high", "10 low", "chow", "diet 2", "diet 10"),
    ],
)
def test_groups_sort_by_converted_dose(read, expected):
    rows = (
        f"m{index}\t{label}\t{20 + index}\t{23 + 2 * index}\n"
        for index, label in enumerate(expected[::-1])
    )
    study = read("id\tarm\tD0\tD7\n" + "".join(rows), group="arm")
    assert study.groups == expected
    assert study.subject_group.tolist() == [*reversed(range(len(expected)))]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (("100 ug/kg", "300 ug/kg", "3 mg/kg", "Vehicle"), [0.1, 0.3, 3, 0]),
        (("0.1 uM", "500 nM"), [100, 500]),
        (("0", "Drug 2,5 mg", "Drug 10 mg"), [0, 2.5, 10]),
        (("1 mg/m2", "500 ug/m2"), [1, 0.5]),
        (("0", "5", "10"), [0, 5, 10]),
        (("1%", "2%"), [1, 2]),
        (("1 mg/kg", "1 uM"), None),
        (("1 mg", "2 mg/kg"), None),
        (("A 1 mg", "B 2 mg"), None),
        (("1 mg", "2 mg", "chow"), None),
        (("1 mg", "1000 ug"), None),
        (("0", "Vehicle"), None),
    ],
)
def test_trend_doses_are_in_the_unit_of_the_largest(levels, expected):
    assert _get_doses(Factor("arm", levels, np.arange(len(levels)))) == expected
