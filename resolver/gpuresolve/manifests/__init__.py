"""Parse the files in which people list packages, keeping each entry's file and line."""
