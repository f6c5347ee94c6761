"""The measures of `rats contrast`: their definitions, and the groups and times they apply to."""
