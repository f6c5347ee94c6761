"""One module for each command. Each imports the numerical libraries only when it runs."""
