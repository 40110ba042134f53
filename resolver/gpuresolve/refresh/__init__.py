"""Build and update the catalog from indexes, wheels and documented facts."""
