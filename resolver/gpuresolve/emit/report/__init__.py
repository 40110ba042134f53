"""Describe a plan or a refusal, for a person or as JSON."""
