"""Turn a user's requirement files into a Request, and into the indexes to search."""
