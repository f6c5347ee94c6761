"""Conversion of a `Table` to `Records`, with a reader for each layout: long, wide and columns."""
