"""Utilities and option names that every other package may import."""
