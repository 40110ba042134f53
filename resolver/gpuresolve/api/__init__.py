"""The use cases, as Python calls. The command line only translates to and from these."""
