"""Tests of whole commands and of the Python API."""
