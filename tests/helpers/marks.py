"""Mark single cases of a parametrized test. pyproject.toml defines the marks."""

import pytest


def mark_long(*values):
    """Return a case with the parameters `values` and the mark `long`, which `make test` omits."""
    return pytest.param(*values, marks=pytest.mark.long)


def mark_slow(*values):
    """Return a case with the parameters `values` and the mark `slow`, which `make test` omits."""
    return pytest.param(*values, marks=pytest.mark.slow)
