"""Write the catalog, from package indexes, wheels and documented facts: `index update`."""
