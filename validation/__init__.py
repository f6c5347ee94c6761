"""Checks against exact and known answers that are too slow or too verbose for the test suite."""
