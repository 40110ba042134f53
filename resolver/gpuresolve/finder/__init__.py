"""Find the candidates for a package name, in the catalog and on package indexes."""
