"""The quantities that a fit reports, as functions of the parameter draws."""
