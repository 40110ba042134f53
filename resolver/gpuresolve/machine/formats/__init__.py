"""Parsers for the output of programs. Each takes text and returns a `MachineInfo` or None.

Each finds its output anywhere in a longer text, such as a log or a bug report, so no pattern is
anchored where a line prefix could break it. Every repetition is bounded, to keep the time linear.
"""
