"""The command line: one file per command, and all terminal rendering."""
