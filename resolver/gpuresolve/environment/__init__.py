"""Work out what is installed, or what a file would install."""
