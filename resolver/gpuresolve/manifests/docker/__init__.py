"""Work out what a Dockerfile installs, without running any of it."""
