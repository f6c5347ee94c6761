"""One module for each earlier format, which converts it to the next format."""
