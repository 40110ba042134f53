"""Detect the local machine, and parse the output of programs that describe other machines."""
