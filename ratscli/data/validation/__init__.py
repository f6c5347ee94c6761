"""Checks of the options, and of whether the values that were read are measurements."""
