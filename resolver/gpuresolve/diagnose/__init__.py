"""Find the likeliest causes of an error log, from known messages and the compatibility rules."""
