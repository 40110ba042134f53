"""Read a project's `[tool.gpuresolve]`, and tell whether its locks are up to date."""
