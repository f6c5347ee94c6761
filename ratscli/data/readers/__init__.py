"""Readers that convert a file or a DataFrame to a Table of text cells."""
