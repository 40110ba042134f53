"""Make or change an environment: uv installs the wheels, and rattler the conda packages."""
