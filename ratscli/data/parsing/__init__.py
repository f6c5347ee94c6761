"""Parsers that convert text cells to numbers, times, dates and doses."""
