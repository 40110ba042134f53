"""Parse pyproject.toml: the standard tables, and those of uv and Poetry."""
