"""A user's locked project: its `[tool.gpuresolve]`, and whether its locks are up to date."""
