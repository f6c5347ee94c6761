"""Tests of single functions, which run no Stan program."""
