"""Tests of reading a file into a `Study`."""
