"""Simulated studies and power analysis."""
