"""The rules that decide whether a candidate runs on a target. Every command asks these."""
