"""Run a solve for a set of files."""
