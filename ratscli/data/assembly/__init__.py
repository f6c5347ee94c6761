"""Conversion of `Records` to a `Study`: row selection, subjects, factors, times and responses."""
