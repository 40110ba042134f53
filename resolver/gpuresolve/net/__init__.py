"""Read package indexes, conda channels and their files, over HTTP or from local folders."""
