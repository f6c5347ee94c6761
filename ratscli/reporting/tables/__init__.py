"""The documents that commands print, as a table, JSON, CSV or Markdown."""
