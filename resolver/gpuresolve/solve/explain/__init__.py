"""Explain a solve: why candidates were rejected, and which changes would give a plan."""
