"""The set of packages that `check` judges: those installed, or those that a file would install."""
