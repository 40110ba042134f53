"""Write the files that pip and uv install from."""
