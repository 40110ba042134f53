"""Parsers of requirement files, conda files, locks and Dockerfiles. They decide nothing."""
