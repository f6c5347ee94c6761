"""Saved fits: the schema, the netCDF file and migrations from earlier formats."""
