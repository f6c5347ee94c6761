"""Tests of estimates against known truths and against other software."""
