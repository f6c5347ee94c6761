"""The terms that a model is composed of, other than its curve. term.py has the base class."""
