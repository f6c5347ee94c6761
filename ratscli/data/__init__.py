"""Reading of files and DataFrames into a validated `Study`."""
