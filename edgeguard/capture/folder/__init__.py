"""A watched folder: which files are finished, which are new, and what happens to them afterwards."""
